//! `report.html`: one file about a run or a sweep, which loads nothing from anywhere else.

mod chart;
mod gallery;
mod provenance;

use std::path::Path;

use anyhow::Result;
use mcnoc_captioner::read_checkpoint;
use mcnoc_model::Phase;
use mcnoc_runner::Run;
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Split};
use mcnoc_train::{ConfidenceGroup, LoggedStep};
use serde::Serialize;

use gallery::Group;

pub(crate) use chart::{Chart, Series};
pub(crate) use provenance::Provenance;

pub(crate) const SYNTHETIC: &str =
    "This run's data is synthetic. It shows the pipeline at work, and its scores are not results.";
pub(crate) const TEMPLATES: [&str; 2] = [TEMPLATE, chart::TEMPLATE];
const TEMPLATE: &str = include_str!("report.html");
/// A larger manual is cut to its most frequent triplets, which keeps the page under about 10 MB.
const MOST_TRIPLETS: usize = 100_000;
/// A loss curve has at most this many points, each the mean of its steps.
const CURVE_POINTS: usize = 80;

#[derive(Default, Serialize)]
pub(crate) struct Page {
    pub(crate) title: String,
    /// For a sweep, the cell that the gallery, the manual and the provenance are of.
    pub(crate) cell: Option<String>,
    pub(crate) tables: Vec<(String, Vec<Vec<String>>)>,
    pub(crate) notes: Vec<String>,
    pub(crate) curves: Vec<Chart>,
    pub(crate) by_size: Vec<Chart>,
    pub(crate) reliability: Vec<Chart>,
    pub(crate) losses: Vec<Chart>,
    pub(crate) gallery: Vec<Group>,
    /// A line for each triplet, with tabs between its cells.
    pub(crate) manual: String,
    pub(crate) triplets: [usize; 2],
    pub(crate) provenance: Provenance,
}

impl Page {
    /// The gallery, the manual and the provenance.
    pub(crate) fn about(run: &Run, split: Option<Split>) -> Result<Self> {
        let mut manual: Vec<ManualEntry> = table::read(&run.out.path(Layout::MANUAL))?;
        manual.sort_by_key(|entry| std::cmp::Reverse(entry.count));
        let line = |ManualEntry { subject, relation, object, count, sources }: &ManualEntry| {
            let cells = [subject, relation, object, &count.to_string(), &sources.join(", ")];
            cells.map(|cell| cell.replace(char::is_control, " ")).join("\t") + "\n"
        };
        let gallery = |split| {
            gallery::groups(
                run,
                split,
                read_checkpoint(&run.out.path(Layout::CHECKPOINT), &run.config.fetch)?.model.spec(),
            )
        };
        Ok(Self {
            gallery: split.map(gallery).transpose()?.unwrap_or_default(),
            manual: manual.iter().take(MOST_TRIPLETS).map(line).collect(),
            triplets: [manual.len().min(MOST_TRIPLETS), manual.len()],
            provenance: Provenance::read(run)?,
            ..Self::default()
        })
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let html = templates()?.render_named_str(Layout::REPORT, TEMPLATE, self)?;
        Ok(output::write(&folder.join(Layout::REPORT), html)?)
    }
}

/// A name that ends in `.html` turns escaping on.
fn templates() -> Result<minijinja::Environment<'static>, minijinja::Error> {
    let mut templates = minijinja::Environment::new();
    templates.add_template("chart.html", chart::TEMPLATE).map(|()| templates)
}

/// The share of the captions' content words that the references bear out, against their confidence.
pub(crate) fn reliability_chart(groups: &[ConfidenceGroup]) -> Option<Chart> {
    groups.first()?;
    let line = |colour: usize, name: &str, height: fn(&ConfidenceGroup) -> f64| {
        let points = groups.iter().map(|group| [group.confidence, height(group)]).collect();
        Series { name: name.to_owned(), colour, points, intervals: Vec::new() }
    };
    let lines = vec![line(0, "Measured", |group| group.borne_out), line(1, "As predicted", |group| group.confidence)];
    Chart::new("Content words that a reference has", "confidence", lines)
}

/// A chart for each loss and each score on val, with a curve for each run, which comes with its colour and its name.
/// Runs that share a curve show it once.
pub(crate) fn losses(runs: &[(usize, &str, &Run)]) -> Result<Vec<Chart>> {
    type Pick = fn(&LoggedStep) -> Option<f32>;
    let kinds: [(&str, Pick); 8] = [
        ("Template loss", |line| line.losses.template.filter(|_| line.phase != Some(Phase::Critic))),
        ("Template loss on val", |line| line.validation.map(|scores| scores.loss)),
        ("Template loss on all of val, for early stopping", |line| line.val),
        ("CIDEr-D on val, by beam search", |line| line.validation.map(|scores| scores.cider)),
        ("F1 of novel objects on val", |line| line.validation?.f1),
        ("Self-critical reward", |line| line.losses.reward),
        ("Reasoning loss", |line| line.losses.reasoning),
        ("Position loss", |line| line.losses.position),
    ];
    let mut curves = kinds.map(|_| Vec::<Series>::new());
    for &(colour, name, run) in runs {
        let log: Vec<LoggedStep> = json::read_lines(&run.out.path(Layout::LOSSES), "a loss")?;
        for ((_, pick), curves) in kinds.iter().zip(&mut curves) {
            let all = Vec::from_iter(log.iter().filter_map(|line| Some([line.step as f64, pick(line)?.into()])));
            let mean = |window: &[[f64; 2]]| {
                [0, 1].map(|axis| window.iter().map(|point| point[axis]).sum::<f64>() / window.len() as f64)
            };
            let points = Vec::from_iter(all.chunks(all.len().div_ceil(CURVE_POINTS).max(1)).map(mean));
            if !points.is_empty() && curves.iter().all(|other| other.points != points) {
                curves.push(Series { name: name.to_owned(), colour, points, intervals: Vec::new() });
            }
        }
    }
    Ok(kinds.into_iter().zip(curves).filter_map(|((title, _), series)| Chart::new(title, "step", series)).collect())
}
