//! Writes scores for people and for programs.

mod sections;
mod systems;
mod table;

use std::collections::BTreeMap;

use mcnoc_schemas::io::output::{Delimiter, sheet};
use serde::{Deserialize, Serialize};

pub use systems::Systems;
pub use table::Table;

use crate::{Comparison, Interval, Measured, MeteorData, Metric, Scorer, Scores, Statistic};
use sections::{Section, sections};

/// With fewer images, too few n-grams are told apart as common or rare.
const FEW_IMAGES: usize = 50;
const CSV_COLUMNS: [&str; 12] = [
    "table",
    "group",
    "images",
    "metric",
    "score",
    "low",
    "high",
    "other",
    "difference",
    "difference_low",
    "difference_high",
    "p",
];

/// A way to write a [`Report`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// The keys of coco-caption, and more
    Json,
    /// One row a figure
    Csv,
    /// Tables as GitHub renders them
    Markdown,
    /// One tabular a table
    Latex,
}

impl Format {
    /// How it writes a table, unless it is a format for programs.
    pub fn table_writer(self) -> Option<fn(&Table) -> String> {
        match self {
            Self::Json | Self::Csv => None,
            Self::Table => Some(Table::plain),
            Self::Markdown => Some(Table::markdown),
            Self::Latex => Some(Table::latex),
        }
    }
}

/// Scores, and what a reader must know about them.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Report {
    /// The scores.
    #[serde(flatten)]
    pub scores: Scores,
    /// The 95% interval of each.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intervals: Option<Scores<Interval>>,
    /// Each beside another system's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Scores<Comparison>>,
    /// The figures that could not be had, each with its remedy.
    #[serde(default)]
    pub unavailable: BTreeMap<String, String>,
    /// What makes a figure doubtful.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// All that is known of one figure.
struct Figure<'a> {
    score: f64,
    interval: Option<&'a Interval>,
    against: Option<&'a Comparison>,
}

impl Report {
    /// `scores` come from `scorer`.
    pub fn new(scores: Scores, scorer: &Scorer) -> Self {
        let mut unavailable = BTreeMap::new();
        for metric in [Metric::Meteor, Metric::SpiceNative].into_iter().filter(|_| scorer.meteor.is_none()) {
            unavailable.insert(metric.key().to_owned(), MeteorData::REMEDY.to_owned());
        }
        let by_object = scores
            .held_out_f1
            .iter()
            .flat_map(|held_out| &held_out.objects)
            .map(|(name, score)| (name.as_str(), score.images));
        let mut groups = vec![("all images", scores.images), ("novel images", scores.novel_images)];
        groups.extend(scores.domain_images.iter().map(|(name, &images)| (name.as_str(), images)).chain(by_object));
        if let Some(corpus) = &scorer.cider_corpus {
            groups = vec![("the outside corpus", corpus.len())];
        }
        let small = groups.iter().filter(|(_, images)| (1..FEW_IMAGES).contains(images));
        let small = Vec::from_iter(small.map(|(name, images)| format!("{name} ({images})")));
        let warnings = Vec::from_iter((!small.is_empty()).then(|| {
            format!(
                "CIDEr means little on fewer than {FEW_IMAGES} images, and is 0 on one, since it weighs words by how \
                many images have them: {}. `mcnoc score --cider-corpus FILE` takes the weights from a larger set",
                small.join(", ")
            )
        }));
        Self { scores, intervals: None, against: None, unavailable, warnings }
    }

    /// The report of captions that had no references.
    pub fn without_references(scores: Scores) -> Self {
        Self { scores, intervals: None, against: None, unavailable: BTreeMap::new(), warnings: Vec::new() }
    }

    /// The warnings and what is unavailable, a line each.
    pub fn notes(&self) -> Vec<String> {
        let mut by_remedy: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
        self.unavailable.iter().for_each(|(name, remedy)| by_remedy.entry(remedy).or_default().push(name));
        let missing = by_remedy.iter().map(|(remedy, names)| format!("unavailable: {}: {remedy}", names.join(" and ")));
        self.warnings.iter().map(|warning| format!("warning: {warning}")).chain(missing).collect()
    }

    /// The figures. Only JSON has the [`notes`](Self::notes) in it.
    pub fn render(&self, format: Format) -> String {
        match format.table_writer() {
            Some(write) => Vec::from_iter(self.tables().iter().map(write)).join("\n\n"),
            None if format == Format::Json => serde_json::to_string_pretty(self).unwrap_or_default(),
            None => csv(&CSV_COLUMNS, csv_rows(&sections(&self.figures()))),
        }
    }

    /// A table each for the captions, the held-out objects, all objects, and faults.
    pub fn tables(&self) -> Vec<Table> {
        sections(&self.figures()).iter().map(table).collect()
    }

    fn figures(&self) -> Scores<Figure<'_>> {
        let mut intervals = self.intervals.iter().flat_map(Scores::figures);
        let mut against = self.against.iter().flat_map(Scores::figures);
        self.scores.map(|&score| Figure { score, interval: intervals.next(), against: against.next() })
    }
}

pub(crate) fn named<T>(scores: &Scores<T>) -> Vec<(String, &T)> {
    let mut figures = Vec::new();
    for Section { names: [table, _], lines } in sections(scores) {
        for line in lines {
            figures.extend(
                line.figures.iter().map(|(metric, &figure)| (format!("{table}.{}.{}", line.key, metric.key()), figure)),
            );
        }
    }
    figures
}

/// A row for each group's scores, and under it one for each other thing that is known of them.
fn table(section: &Section<Figure>) -> Table {
    type Cell = fn(&Figure) -> Option<String>;
    let kinds: [(&str, Cell); 6] = [
        ("", |figure| Some(format!("{:.1}", figure.score))),
        ("  95% interval", |figure| figure.interval.map(|[low, high]| format!("{low:.1} to {high:.1}"))),
        ("  other system", |figure| figure.against.map(|theirs| format!("{:.1}", theirs.other))),
        ("  difference", |figure| figure.against.map(|theirs| format!("{:+.1}", theirs.difference))),
        ("  its 95% interval", |figure| {
            figure.against.map(|theirs| format!("{:+.1} to {:+.1}", theirs.interval[0], theirs.interval[1]))
        }),
        ("  p", |figure| figure.against.map(|theirs| format!("{:.3}", theirs.p))),
    ];
    let metrics = Vec::from_iter(section.lines.iter().take(1).flat_map(|line| line.figures.keys()));
    let titles = [section.names[1], "images"].into_iter().chain(metrics.iter().map(|metric| metric.title()));
    let mut rows = vec![Vec::from_iter(titles.map(str::to_owned))];
    for line in &section.lines {
        for (label, cell) in kinds.iter().filter(|(_, cell)| line.figures.values().any(|figure| cell(figure).is_some()))
        {
            let start = match *label {
                "" => [line.label.clone(), line.images.to_string()],
                label => [label.to_owned(), String::new()],
            };
            let cells =
                metrics.iter().map(|metric| line.figures.get(metric).and_then(|of| cell(of)).unwrap_or_default());
            rows.push(start.into_iter().chain(cells).collect());
        }
    }
    Table::new(rows)
}

fn csv(header: &[&str], rows: Vec<Vec<String>>) -> String {
    sheet(header, rows.into_iter(), Delimiter::Csv).trim_end().to_owned()
}

/// A row for each figure, under [`CSV_COLUMNS`].
fn csv_rows(sections: &[Section<Figure>]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (section, line) in sections.iter().flat_map(|section| section.lines.iter().map(move |line| (section, line))) {
        for (metric, Figure { score, interval, against }) in &line.figures {
            let mut row =
                [section.names[0], line.key, &line.images.to_string(), metric.key()].map(str::to_owned).to_vec();
            row.push(score.to_string());
            row.extend(interval.map(|ends| ends.map(|end| end.to_string())).unwrap_or_default());
            let paired = against.map(|of| [of.other, of.difference, of.interval[0], of.interval[1], of.p]);
            row.extend(paired.map(|figures| figures.map(|figure| figure.to_string())).unwrap_or_default());
            rows.push(row);
        }
    }
    rows
}

impl Measured {
    /// Each figure under its name in CSV: the table, the group and the metric, joined by dots.
    pub fn statistics(&self) -> Vec<(String, Statistic)> {
        named(&self.0).into_iter().map(|(name, statistic)| (name, statistic.clone())).collect()
    }
}
