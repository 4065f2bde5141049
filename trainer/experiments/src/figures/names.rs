//! The name of every figure, and its one heading.

use mcnoc_metrics::Metric::{self, *};
use mcnoc_schemas::nearest;
use serde::{Deserialize, Serialize};

/// For a sweep that names none, and for a comparison.
pub(crate) const DEFAULT_COLUMNS: [&str; 7] = [
    "held_out_f1.mean.f1",
    "captions.novel.CIDEr",
    "captions.out-domain.CIDEr",
    "captions.overall.CIDEr",
    "regions.all.after_reasoning",
    "regions.held_out.after_reasoning",
    "manual.size.triplets",
];
const OF_CAPTIONS: [Metric; 9] = [Bleu1, Bleu2, Bleu3, Bleu4, Meteor, RougeL, Cider, SpiceNative, Spice];
const OF_OBJECTS: [Metric; 3] = [Precision, Recall, F1];
const FAULTS: [Metric; 4] = [ChairSentences, ChairInstances, DanglingEnd, RepeatedObject];
const IMAGE_GROUPS: [[&str; 2]; 7] = [
    ["overall", "all"],
    ["novel", "novel"],
    ["novel_by_object", "novel by object"],
    ["familiar", "other"],
    ["in-domain", "in-domain"],
    ["near-domain", "near-domain"],
    ["out-domain", "out-domain"],
];
const OTHERS: [[&str; 2]; 11] = [
    ["held_out_f1.mean.f1", "Mean F1"],
    ["regions.all.after_reasoning", "Region accuracy"],
    ["regions.all.before_reasoning", "Region accuracy, before reasoning"],
    ["regions.all.detector", "Region accuracy, bare detector"],
    ["regions.held_out.after_reasoning", "Region accuracy, held out"],
    ["regions.held_out.before_reasoning", "Region accuracy, held out, before reasoning"],
    ["regions.held_out.detector", "Region accuracy, held out, bare detector"],
    ["manual.size.objects", "Objects"],
    ["manual.size.relations", "Relations"],
    ["manual.size.triplets", "Triplets"],
    ["manual.covered.held_out", "Held-out objects covered"],
];

/// A column of a sweep's file.
#[derive(Clone, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a figure's name, or a heading and a name in brackets")]
pub(crate) enum Column {
    /// Under its usual heading.
    Figure(String),
    /// The user's heading, and the figure.
    Headed([String; 2]),
}

impl Column {
    /// The heading and the figure.
    pub(crate) fn pair(self) -> [String; 2] {
        match self {
            Self::Figure(figure) => [heading(&figure), figure],
            Self::Headed(pair) => pair,
        }
    }
}

/// Each figure's name and heading, where the objects `held_out` are.
fn catalogue(held_out: &[&str]) -> Vec<[String; 2]> {
    let mut figures = OTHERS.map(|pair| pair.map(str::to_owned)).to_vec();
    let mut add = |table: &str, [group, label]: [&str; 2], metrics: &[Metric]| {
        for metric in metrics {
            let (first, rest) = metric.title().split_at(1);
            figures.push([
                format!("{table}.{group}.{}", metric.key()),
                format!("{}{rest}, {label}", first.to_uppercase()),
            ]);
        }
    };
    IMAGE_GROUPS.into_iter().for_each(|group| add("captions", group, &OF_CAPTIONS));
    held_out.iter().for_each(|&object| add("held_out_f1", [object; 2], &OF_OBJECTS));
    add("objects", ["overall", "all"], &OF_OBJECTS);
    add("objects", ["out-domain"; 2], &OF_OBJECTS);
    add("faults", ["overall", "all"], &FAULTS);
    figures
}

/// A name that is no figure's stands for itself.
pub(crate) fn heading(figure: &str) -> String {
    let found = catalogue(&Vec::from_iter(figure.split('.').nth(1))).into_iter().find(|[name, _]| name == figure);
    found.map_or_else(|| figure.to_owned(), |[_, heading]| heading)
}

/// Fails with the nearest name, unless a run that holds out `held_out` may have `figure`.
pub(crate) fn check_figure(figure: &str, held_out: &[&str]) -> Result<(), String> {
    let figures = catalogue(held_out);
    match nearest(figure, figures.iter().map(|[name, _]| &**name)) {
        Some(name) if name == figure => Ok(()),
        other => Err(other.unwrap_or_default().to_owned()),
    }
}

/// The official SPICE of the same images as `figure`, if that is a `SPICE_native`.
pub(crate) fn official_spice_of(figure: &str) -> Option<String> {
    Some(format!("{}{}", figure.strip_suffix(SpiceNative.key())?, Spice.key()))
}

/// `columns`, with the official SPICE after each `SPICE_native`, or if they have neither, that of all images at the end.
pub(crate) fn with_official_spice(columns: &[[String; 2]]) -> Vec<[String; 2]> {
    let is_new = |official: &String| columns.iter().all(|[_, figure]| figure != official);
    let column = |figure: String| [heading(&figure), figure];
    let with_next = |pair: &[String; 2]| [Some(pair.clone()), official_spice_of(&pair[1]).filter(is_new).map(column)];
    let mut all = Vec::from_iter(columns.iter().flat_map(with_next).flatten());
    if !all.iter().any(|[_, figure]| figure.ends_with(Spice.key())) {
        all.push(column(format!("captions.overall.{}", Spice.key())));
    }
    all
}
