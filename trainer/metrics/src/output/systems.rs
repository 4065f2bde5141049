//! The scores of several systems, side by side.

use super::sections::{Line, Section, sections};
use super::{CSV_COLUMNS, Figure, Format, Report, Table, csv, csv_rows, table};
use crate::Metric;

/// Each system's name and report. One scorer has measured them all, on the same images.
pub struct Systems(pub Vec<(String, Report)>);

impl Systems {
    /// Every figure. JSON has each report under its name, and CSV a further column `system`. One system is written as
    /// its report alone.
    pub fn render(&self, format: Format) -> String {
        if let [(_, report)] = &self.0[..] {
            return report.render(format);
        }
        if format == Format::Json {
            let entry = |(name, report): &(String, Report)| (name.clone(), serde_json::json!(report));
            return format!("{:#}", serde_json::Value::from_iter(self.0.iter().map(entry)));
        }
        let figures = Vec::from_iter(self.0.iter().map(|(_, report)| report.figures()));
        let by_system = self.names().zip(figures.iter().map(sections));
        let Some(write) = format.table_writer() else {
            let rows = by_system.flat_map(|(name, sections)| {
                csv_rows(&sections).into_iter().map(move |row| [vec![name.to_owned()], row].concat())
            });
            return csv(&[&["system"][..], &CSV_COLUMNS].concat(), rows.collect());
        };
        Vec::from_iter(interleaved(by_system).iter().map(|section| write(&table(section)))).join("\n\n")
    }

    /// Tables for a paper, with a row for each system, its scores alone, and the best of each column in bold.
    pub fn plain_tables(&self) -> Vec<Table> {
        let by_system = Vec::from_iter(self.0.iter().map(|(_, report)| sections(&report.scores)));
        let mut tables = Vec::new();
        for (place, Section { names: [key, title], lines }) in by_system.iter().take(1).flatten().enumerate() {
            // Each column is a heading, a line of the section, and a metric.
            let mut add = |corner: String, columns: Vec<(&str, usize, Metric)>| {
                let header = [corner].into_iter().chain(columns.iter().map(|&(heading, ..)| heading.to_owned()));
                let row = |(name, sections): (&str, &Vec<Section<f64>>)| {
                    let score = |&(_, line, metric): &(&str, usize, Metric)| {
                        format!("{:.1}", sections[place].lines[line].figures[&metric])
                    };
                    [name.to_owned()].into_iter().chain(columns.iter().map(score)).collect()
                };
                let mut table =
                    Table::new([header.collect()].into_iter().chain(self.names().zip(&by_system).map(row)).collect());
                (1..).zip(&columns).for_each(|(column, (.., metric))| table.embolden_best(column, metric.is_a_fault()));
                tables.push(table);
            };
            if *key == "held_out_f1" {
                let columns = lines.iter().enumerate().map(|(index, line)| (&*line.label, index, Metric::F1));
                add(format!("{title}, F1"), columns.collect());
                continue;
            }
            for (index, line) in lines.iter().enumerate() {
                let columns = line.figures.keys().map(|&metric| (metric.title(), index, metric));
                add(format!("{title}, {}", line.label), columns.collect());
            }
        }
        tables
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }
}

/// One set of sections, in which each group of images has a line for each system.
fn interleaved<'a, 'b>(
    by_system: impl Iterator<Item = (&'a str, Vec<Section<'a, Figure<'b>>>)>,
) -> Vec<Section<'a, Figure<'b>>> {
    let mut merged: Vec<Section<Figure>> = Vec::new();
    for (system, (name, sections)) in by_system.enumerate() {
        for (place, Section { names, lines }) in sections.into_iter().enumerate() {
            if place == merged.len() {
                merged.push(Section { names, lines: Vec::new() });
            }
            for (group, line) in lines.into_iter().enumerate() {
                let line = Line { label: format!("{}: {name}", line.label), ..line };
                merged[place].lines.insert(group * (system + 1) + system, line);
            }
        }
    }
    merged
}
