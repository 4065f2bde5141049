//! `report.html`: one file about a run or a sweep, which loads nothing from anywhere else.

mod chart;
mod gallery;
mod provenance;

use std::path::Path;

use anyhow::Result;
use mcnoc_metrics::Table;
use mcnoc_model::Phase;
use mcnoc_model::checkpoint::Stored;
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Run, Split, Stage, json, output};
use serde::Serialize;

use crate::evaluate::Metrics;
use crate::report::SYNTHETIC;
use crate::sweep::Plan;
use crate::sweep::results::Results;
use crate::train::Logged;
use chart::{Chart, Series};
use gallery::Group;
use provenance::Provenance;

const TEMPLATE: &str = include_str!("report.html");
/// A larger manual is cut to its most frequent triplets, which keeps the page under about 10 MB.
const MOST_TRIPLETS: usize = 100_000;
/// A loss curve has at most this many points, each the mean of its steps.
const CURVE_POINTS: usize = 80;

#[derive(Default, Serialize)]
struct Page {
    title: String,
    /// For a sweep, the cell that the gallery, the manual and the provenance are of.
    cell: Option<String>,
    tables: Vec<(String, Vec<Vec<String>>)>,
    notes: Vec<String>,
    by_size: Vec<Chart>,
    losses: Vec<Chart>,
    gallery: Vec<Group>,
    /// A line for each triplet, with tabs between its cells.
    manual: String,
    triplets: [usize; 2],
    provenance: Provenance,
}

/// Brings the page of a run up to date.
pub(crate) fn of_run(run: &Run, split: Split) -> Result<()> {
    let out = &run.out;
    let provenance = Provenance::read(run)?;
    let mut stage = Stage::new(out.root(), "report", 1).built_in("page", TEMPLATE).setting("provenance", &provenance);
    for name in [&Layout::metrics(split), &Layout::explanations(split), Layout::LOSSES, Layout::MANUAL] {
        stage = stage.input(name, &out.existing(name, "evaluate")?);
    }
    stage.output(Layout::REPORT).run(|staging, counts| {
        let Metrics { synthetic, report, region_accuracy, .. } =
            json::read(&out.path(&Layout::metrics(split)), "a metrics file")?;
        let tables = report.tables().into_iter().chain(region_accuracy.table());
        let page = Page {
            title: format!("The run in {}, on {split}", out.root().display()),
            tables: tables.map(|Table { rows }| (String::new(), rows)).collect(),
            notes: if synthetic { vec![SYNTHETIC.to_owned()] } else { report.notes() },
            losses: losses(&[("", run)])?,
            ..Page::about(run, Some(split))?
        };
        counts.keep("images shown", page.gallery.iter().map(|group| group.pictures.len()).sum());
        page.write(staging)
    })?;
    Ok(())
}

/// Writes the page of a sweep.
pub(crate) fn of_sweep(plan: &Plan, Results { all, columns, tables, notes }: &Results) -> Result<()> {
    let mut runs = Vec::new();
    for (index, row) in plan.rows.iter().enumerate() {
        let first = plan.cells.iter().find(|cell| cell.row == index && plan.has_finished(cell));
        runs.extend(first.map(|cell| cell.run.resolve()).transpose()?.map(|run| (&*row.name, run)));
    }
    let size =
        |row: &str| all.iter().find(|own| own.row == row && own.figure == "manual.size.triplets").map(|own| own.mean);
    let by_size = |[heading, figure]: &[String; 2]| {
        let point = |own: &&table::SweepResult| {
            let points = vec![[size(&own.row)?, own.mean]];
            Some(Series { name: own.row.clone(), points, interval: Some([own.low?, own.high?]) })
        };
        let series = Vec::from_iter(all.iter().filter(|own| own.figure == *figure).filter_map(|own| point(&own)));
        let sizes_differ = series.iter().any(|own| own.points[0][0] != series[0].points[0][0]);
        Chart::new(heading, "triplets in the manual", series).filter(|_| sizes_differ)
    };
    let split = Some(plan.split).filter(|_| !plan.manual_only);
    let trained = Vec::from_iter(runs.iter().filter(|_| split.is_some()).map(|(name, run)| (*name, run)));
    let page = Page {
        title: plan.title.clone(),
        cell: runs.first().map(|(name, _)| (*name).to_owned()),
        tables: tables.iter().map(|(heading, table)| (heading.clone(), table.rows.clone())).collect(),
        notes: notes.clone(),
        by_size: columns.iter().filter_map(by_size).collect(),
        losses: losses(&trained)?,
        ..runs.first().map(|(_, run)| Page::about(run, split)).transpose()?.unwrap_or_default()
    };
    page.write(&plan.folder)
}

impl Page {
    /// The gallery, the manual and the provenance.
    fn about(run: &Run, split: Option<Split>) -> Result<Self> {
        let mut manual: Vec<ManualEntry> = table::read(&run.out.path(Layout::MANUAL))?;
        manual.sort_by_key(|entry| std::cmp::Reverse(entry.count));
        let line = |ManualEntry { subject, relation, object, count, sources }: &ManualEntry| {
            let cells = [subject, relation, object, &count.to_string(), &sources.join(", ")];
            cells.map(|cell| cell.replace(char::is_control, " ")).join("\t") + "\n"
        };
        let gallery = |split| gallery::groups(run, split, &Stored::read(&run.out.path(Layout::CHECKPOINT))?.knowledge);
        Ok(Self {
            gallery: split.map(gallery).transpose()?.unwrap_or_default(),
            manual: manual.iter().take(MOST_TRIPLETS).map(line).collect(),
            triplets: [manual.len().min(MOST_TRIPLETS), manual.len()],
            provenance: Provenance::read(run)?,
            ..Self::default()
        })
    }

    fn write(&self, folder: &Path) -> Result<()> {
        // The name's ending turns escaping on.
        let html = minijinja::Environment::new().render_named_str(Layout::REPORT, TEMPLATE, self)?;
        Ok(output::write(&folder.join(Layout::REPORT), html)?)
    }
}

/// A chart for each loss, with a curve for each run. Runs that share a curve show it once.
fn losses(runs: &[(&str, &Run)]) -> Result<Vec<Chart>> {
    type Pick = fn(&Logged) -> Option<f32>;
    let kinds: [(&str, Pick); 5] = [
        ("Template loss", |line| line.losses.template.filter(|_| line.phase != Some(Phase::Critic))),
        ("Template loss on val", |line| line.val),
        ("Self-critical reward", |line| line.losses.reward),
        ("Reasoning loss", |line| line.losses.reasoning),
        ("Position loss", |line| line.losses.position),
    ];
    let mut curves = kinds.map(|_| Vec::<Series>::new());
    for (name, run) in runs {
        let log: Vec<Logged> = json::read_lines(&run.out.path(Layout::LOSSES), "a loss")?;
        for ((_, pick), curves) in kinds.iter().zip(&mut curves) {
            let all = Vec::from_iter(log.iter().filter_map(|line| Some([line.step as f64, pick(line)?.into()])));
            let mean = |own: &[[f64; 2]]| {
                [0, 1].map(|axis| own.iter().map(|point| point[axis]).sum::<f64>() / own.len() as f64)
            };
            let points = Vec::from_iter(all.chunks(all.len().div_ceil(CURVE_POINTS).max(1)).map(mean));
            if !points.is_empty() && curves.iter().all(|other| other.points != points) {
                curves.push(Series { name: (*name).to_owned(), points, interval: None });
            }
        }
    }
    Ok(kinds.into_iter().zip(curves).filter_map(|((title, _), series)| Chart::new(title, "step", series)).collect())
}
