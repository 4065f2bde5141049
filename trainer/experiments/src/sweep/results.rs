//! Gathers the figures of a sweep's cells, and writes its tables.

use anyhow::Result;
use mcnoc_metrics::Table;
use mcnoc_runner::note_written;
use mcnoc_schemas::Layout;
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{self, SweepResult};
use rayon::prelude::*;

use super::document::{Document, Section};
use super::file::Row;
use super::plan::{Cell, SweepPlan};
use crate::figures::{self, BARE_DETECTOR, DEFAULT_COLUMNS, Figures, Seeds, heading, summarise, with_official_spice};
use crate::page::SYNTHETIC;

pub(super) const MARKDOWN: &str = "results.md";
pub(super) const PARQUET: &str = "results.parquet";
const METHOD: &str = "Each figure is the mean over the row's seeds, ± their standard deviation. Parentheses hold 95% \
    intervals from 1,000 resamples of the images and the seeds. Differences are paired by image, and by seed where two \
    rows share any.";
const ONE_SEED: &str =
    "An interval from one seed covers only the images, and so is too narrow for a claim about a method.";

/// What a sweep found, laid out.
pub(crate) struct Results {
    /// The plan's, and then those of the bare detector.
    pub(super) rows: Vec<Row>,
    pub(super) all: Vec<SweepResult>,
    /// The headings and figures that were asked for and measured.
    pub(super) columns: Vec<[String; 2]>,
    /// Each with its heading.
    pub(super) tables: Vec<(String, Table)>,
    pub(super) notes: Vec<String>,
}

/// Writes the tables, from the cells that have finished.
pub(super) fn write(plan: &SweepPlan) -> Result<Results> {
    let results = Results::gather(plan)?;
    let parquet = plan.folder.join(Layout::STATE).join(PARQUET);
    table::write(&parquet, results.all.iter().cloned())?;
    output::write(&plan.folder.join(PARQUET), std::fs::read(&parquet)?)?;
    output::write(&plan.folder.join("results.csv"), figures::csv(&results.all))?;
    let document = Document { title: &plan.title, sections: Section::bare(&results.tables), notes: &results.notes };
    document.write(&plan.folder.join(MARKDOWN))?;

    let names = Vec::from_iter(results.rows.iter().map(|row| &*row.name));
    let plain = [(results.tables[0].0.clone(), figures::plain(&results.all, &names, &results.columns))];
    let notes = Vec::from_iter(results.notes.iter().filter(|note| ![METHOD, ONE_SEED].contains(&&***note)).cloned());
    let document = Document { title: &plan.title, sections: Section::bare(&plain), notes: &notes };
    note_written(&plan.folder, document.write(&plan.folder.join("plain.md"))?)?;
    Ok(results)
}

/// The headings and figures that the plan asks for, whether its data has them or not.
pub(super) fn asked_columns(plan: &SweepPlan) -> Vec<[String; 2]> {
    let asked = match &plan.columns[..] {
        [] => DEFAULT_COLUMNS.map(|figure| [heading(figure), figure.to_owned()]).to_vec(),
        columns => columns.to_vec(),
    };
    if plan.spice.is_some() { with_official_spice(&asked) } else { asked }
}

/// The figures of each row's finished cells.
fn read_rows(plan: &SweepPlan) -> Result<Vec<Seeds>> {
    let split = Some(plan.split).filter(|_| !plan.manual_only);
    let cells = Vec::from_iter(plan.cells.iter().filter(|cell| plan.has_finished(cell)));
    let read = |cell: &&Cell| Figures::read(&cell.run.resolve()?, split, plan.spice.as_ref());
    let mut rows = Vec::from_iter(plan.rows.iter().map(|_| Seeds::new()));
    // Each holds a checkpoint and METEOR's tables while it is read.
    for cells in cells.chunks(rayon::current_num_threads().min(4)) {
        for (cell, figures) in cells.iter().zip(cells.par_iter().map(read).collect::<Vec<_>>()) {
            rows[cell.row].insert(cell.seed, figures?);
        }
    }
    Ok(rows)
}

impl Results {
    fn gather(plan: &SweepPlan) -> Result<Self> {
        let asked = asked_columns(plan);
        let mut rows = plan.rows.clone();
        let mut runs = read_rows(plan)?;
        if asked.iter().any(|[_, figure]| figure.starts_with("regions.")) {
            add_bare_detectors(&mut rows, &mut runs);
        }
        let summary = |(index, row): (usize, &Row)| {
            summarise(&row.name, &runs[index], (row.baseline != index).then(|| &runs[row.baseline]))
        };
        let all = Vec::from_iter(rows.iter().enumerate().flat_map(summary));
        let (columns, absent): (Vec<_>, Vec<_>) =
            asked.into_iter().partition(|[_, figure]| all.iter().any(|result| result.figure == *figure));

        let names = Vec::from_iter(rows.iter().map(|row| &*row.name));
        let title = if plan.manual_only { "Manuals".to_owned() } else { format!("Scores on {}", plan.split) };
        let mut tables = vec![(title, figures::scores(&all, &names, &columns))];
        let at_same_point = plan.curve.as_ref().map(|key| format!(" with the same {key}")).unwrap_or_default();
        let title = format!("Differences from the first row{at_same_point}");
        tables.extend(figures::differences(&all, &names, &columns).map(|table| (title, table)));

        let mut notes = Vec::from_iter(plan.basis.clone());
        notes.extend((!plan.manual_only).then(|| METHOD.to_owned()));
        if all.iter().any(|result| result.low.is_some() && result.seeds.len() == 1) {
            notes.push(ONE_SEED.to_owned());
        }
        if !absent.is_empty() && !plan.columns.is_empty() {
            let names = Vec::from_iter(absent.iter().map(|[_, figure]| &**figure)).join(", ");
            notes.push(format!("Not measured on this data: {names}. results.csv names every figure that was."));
        }
        if plan.cells.iter().any(|cell| cell.run.resolve().is_ok_and(|run| run.config.dataset.synthetic)) {
            notes.push(SYNTHETIC.to_owned());
        }
        Ok(Self { rows, all, columns, tables, notes })
    }
}

/// A row for the detector of each row that others are compared with.
fn add_bare_detectors(rows: &mut Vec<Row>, runs: &mut Vec<Seeds>) {
    for index in 0..rows.len() {
        let baseline = &rows[index];
        let seeds = runs[index].iter().filter_map(|(&seed, figures)| Some((seed, figures.of_bare_detector()?)));
        let seeds = Seeds::from_iter(seeds);
        let row = baseline.in_series(BARE_DETECTOR);
        if baseline.baseline == index && !seeds.is_empty() && rows.iter().all(|other| other.name != row.name) {
            rows.push(row);
            runs.push(seeds);
        }
    }
}
