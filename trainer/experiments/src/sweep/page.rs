//! The `report.html` of a sweep, and the charts of its curve.

use anyhow::Result;
use mcnoc_runner::note_written;
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::SweepResult;

use super::plan::SweepPlan;
use super::results::Results;
use crate::figures::BARE_DETECTOR;
use crate::page::{Chart, Page, Series, losses};

pub(super) fn write(plan: &SweepPlan, results: &Results) -> Result<()> {
    let mut runs = Vec::new();
    for (index, row) in plan.rows.iter().enumerate() {
        let first = plan.cells.iter().find(|cell| cell.row == index && plan.has_finished(cell));
        if let Some(cell) = first {
            runs.push((index, &*row.name, cell.run.resolve()?));
        }
    }
    let mut curves = Vec::new();
    for [heading, figure] in results.columns.iter().filter(|_| plan.curve.is_some()) {
        let key = plan.curve.as_deref().unwrap_or_default();
        let scores = results.curves(figure, |result| {
            Some([result.mean, result.low.unwrap_or(result.mean), result.high.unwrap_or(result.mean)])
        });
        let mut gains = results
            .curves(figure, |result| Some([result.difference?, result.difference_low?, result.difference_high?]));
        gains.retain(|series| series.name != BARE_DETECTOR);
        let baseline = plan.rows[0].point.as_ref().map_or("", |point| &point.series);
        let charts = [
            (figure.clone(), Chart::new(heading, key, scores)),
            (format!("{figure}-gain"), Chart::new(&format!("{heading}: gain over “{baseline}”"), key, gains)),
        ];
        for (name, chart) in charts.into_iter().filter_map(|(name, chart)| Some((name, chart?))) {
            let name = name.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_");
            let path = plan.folder.join("curves").join(name + ".svg");
            note_written(&plan.folder, [path.clone()])?;
            output::write(&path, chart.svg()?)?;
            curves.push(chart);
        }
    }
    let split = Some(plan.split).filter(|_| !plan.manual_only);
    let trained = runs.iter().filter(|_| split.is_some());
    let trained = Vec::from_iter(trained.map(|(index, name, run)| (results.colour(*index), *name, run)));
    let page = Page {
        title: plan.title.clone(),
        cell: runs.first().map(|(_, name, _)| (*name).to_owned()),
        tables: results.tables.iter().map(|(heading, table)| (heading.clone(), table.rows.clone())).collect(),
        notes: results.notes.clone(),
        by_size: results
            .columns
            .iter()
            .filter(|_| plan.curve.is_none())
            .filter_map(|column| results.by_size(column))
            .collect(),
        curves,
        losses: losses(&trained)?,
        ..runs.first().map(|(.., run)| Page::about(run, split)).transpose()?.unwrap_or_default()
    };
    page.write(&plan.folder)
}

impl Results {
    fn result(&self, row: usize, figure: &str) -> Option<&SweepResult> {
        self.all.iter().find(|result| result.row == self.rows[row].name && result.figure == figure)
    }

    /// The colour of a row in every chart. On a curve, a row has one colour at all its points.
    fn colour(&self, row: usize) -> usize {
        let series = |row: usize| self.rows[row].point.as_ref().map_or(&self.rows[row].name, |point| &point.series);
        let mut names = Vec::new();
        for name in (0..=row).map(series) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.iter().position(|&name| name == series(row)).unwrap_or(0)
    }

    /// A point for each row, if their manuals differ in size.
    fn by_size(&self, [heading, figure]: &[String; 2]) -> Option<Chart> {
        let point = |row: usize| {
            let result = self.result(row, figure)?;
            let size = self.result(row, "manual.size.triplets")?.mean;
            Some(Series {
                name: result.row.clone(),
                colour: self.colour(row),
                points: vec![[size, result.mean]],
                intervals: vec![[result.low?, result.high?]],
            })
        };
        let series = Vec::from_iter((0..self.rows.len()).filter_map(point));
        let sizes_differ = series.iter().any(|line| line.points[0][0] != series[0].points[0][0]);
        Chart::new(heading, "triplets in the manual", series).filter(|_| sizes_differ)
    }

    /// A line for each listed row. `pick` gives a value and the ends of its interval.
    fn curves(&self, figure: &str, pick: fn(&SweepResult) -> Option<[f64; 3]>) -> Vec<Series> {
        let mut placed = Vec::from_iter(self.rows.iter().enumerate().filter_map(|(row, described)| {
            Some((self.colour(row), described.point.as_ref()?, pick(self.result(row, figure)?)?))
        }));
        placed.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.value.total_cmp(&b.1.value)));
        let lines = placed.chunk_by(|a, b| a.0 == b.0).map(|of_series| Series {
            name: of_series[0].1.series.clone(),
            colour: of_series[0].0,
            points: of_series.iter().map(|(_, point, [value, ..])| [point.value, *value]).collect(),
            intervals: of_series.iter().map(|&(.., [_, low, high])| [low, high]).collect(),
        });
        lines.collect()
    }
}
