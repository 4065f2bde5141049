//! Runs the sweeps of the paper's six tables, and sets the paper's figures beside their results.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use mcnoc_runner::note_written;
use mcnoc_schemas::io::{output, parse_toml};
use mcnoc_schemas::table::{self, SweepResult};
use mcnoc_schemas::{Error, Layout};
use serde::Deserialize;
use tracing::info;

use super::document::{Document, Section};
use super::plan::SweepPlan;
use super::results::{PARQUET, asked_columns};
use super::{Scheduler, SweepOptions, SweepOutcome, sweep};
use crate::figures::{self, BARE_DETECTOR, heading, official_spice_of};
use crate::page::SYNTHETIC;

const PUBLISHED: &str = include_str!("../../../../data/paper.toml");
const TEMPLATE: &str = include_str!("paper.html");
const TITLE: &str = "The paper's tables, and ours";
const SOURCE: &str = "Rows that begin “Paper” are as printed in “Reasoning Guided by a Manual: Context-Aware Image \
    Captioning with Novel Objects”, by Hua, Sun, Hao, Liu, Wang, Qi and Liao. They come from other features and another \
    manual, so they compare with each other, and not with ours.";
const METHOD: &str = "Ours are means over seeds. Bold marks the best of ours, and says nothing of chance: each sweep's \
    own page has the intervals and the paired differences. An empty cell was not measured, or not printed.";

#[derive(Deserialize)]
struct Published {
    tables: Vec<PublishedTable>,
}

#[derive(Deserialize)]
struct PublishedTable {
    /// The shipped sweep that measures the same.
    sweep: String,
    /// The images that the paper measured it on.
    data: String,
    figures: Vec<String>,
    /// Each name, and its value of each of `figures`.
    rows: Vec<(String, Vec<f64>)>,
}

/// The options of each table's sweep.
fn sweeps(options: &SweepOptions) -> Result<Vec<(PublishedTable, SweepOptions)>> {
    let Published { tables } = parse_toml(Path::new("paper.toml"), PUBLISHED)?;
    let with_options = |table: PublishedTable| {
        let options = SweepOptions { sweep: table.sweep.clone(), ..options.clone() };
        (table, options)
    };
    Ok(tables.into_iter().map(with_options).collect())
}

/// The jobs that [`paper`] would run. Work that two tables share is listed under both, and done once.
pub fn describe_paper(options: &SweepOptions) -> Result<String> {
    let describe =
        |(_, options): (_, SweepOptions)| Ok(format!("{}: {}", options.sweep, SweepPlan::new(&options)?.describe()));
    Ok(sweeps(options)?.into_iter().map(describe).collect::<Result<Vec<_>>>()?.join("\n"))
}

/// Runs the six sweeps in turn, in place of the one that `options` name, and writes the page of all into `OUT/sweeps/paper`.
pub fn paper(options: &SweepOptions) -> Result<SweepOutcome> {
    if matches!(options.scheduler, Scheduler::Slurm { detach: true, .. }) {
        let problem = "each table waits for the models of the one before it";
        return Err(Error::setting("DETACH", problem, "leave it out, and run this under tmux or nohup").into());
    }
    let sweeps = sweeps(options)?;
    let plans = sweeps.iter().map(|(_, options)| SweepPlan::new(options)).collect::<Result<Vec<_>, _>>()?;
    let mut sections = Vec::new();
    let mut failures = Vec::new();
    for ((published, options), plan) in sweeps.iter().zip(&plans) {
        info!("paper: {}", plan.title);
        failures.extend(sweep(options)?.failures);
        sections.push(section(published, plan)?);
    }
    let run = options.run.resolve()?;
    let mut notes = Vec::from_iter(plans[0].basis.clone());
    notes.extend(
        [METHOD, SOURCE].into_iter().chain(run.config.dataset.synthetic.then_some(SYNTHETIC)).map(str::to_owned),
    );
    let document = Document { title: TITLE, sections, notes: &notes };
    let folder = run.out.path(Layout::SWEEPS).join("paper");
    note_written(&folder, document.write(&folder.join("tables.md"))?)?;
    output::write(&folder.join(Layout::REPORT), html(&document, &plans)?)?;
    Ok(SweepOutcome { folder, tables: Some(document.markdown()), failures })
}

/// The plain table of a sweep that has run, with the paper's rows under ours.
fn section(published: &PublishedTable, plan: &SweepPlan) -> Result<Section> {
    let results: Vec<SweepResult> = table::read(&plan.folder.join(PARQUET))?;
    let mut names = Vec::from_iter(plan.rows.iter().map(|row| &*row.name));
    names.extend(results.iter().any(|result| result.row == BARE_DETECTOR).then_some(BARE_DETECTOR));

    let mut columns = Vec::new();
    let asked = asked_columns(plan);
    // The paper's SPICE is the official one, so it never stands under `SPICE_native`.
    let with_official =
        asked.iter().flat_map(|[_, figure]| [Some(figure.clone()), official_spice_of(figure)]).flatten();
    for figure in with_official.chain(published.figures.iter().cloned()) {
        let is_known = published.figures.contains(&figure) || results.iter().any(|result| result.figure == figure);
        if is_known && columns.iter().all(|[_, earlier]: &[String; 2]| *earlier != figure) {
            columns.push([heading(&figure), figure]);
        }
    }
    let mut table = figures::plain(&results, &names, &columns);
    for (name, values) in &published.rows {
        let cell = |[_, figure]: &[String; 2]| {
            let value = values.get(published.figures.iter().position(|printed| printed == figure)?)?;
            Some(format!("{value:.*}", usize::from(!figure.starts_with("manual."))))
        };
        let cells = columns.iter().map(|column| cell(column).unwrap_or_default());
        table.rows.push([format!("Paper: {name}")].into_iter().chain(cells).collect());
    }
    let seeds = BTreeSet::from_iter(results.iter().map(|result| result.seeds.len()));
    let seeds = Vec::from_iter(seeds.iter().map(usize::to_string)).join(" or ");
    let split = if plan.manual_only { String::new() } else { format!(", on {}", plan.split) };
    let note = format!("Seeds of each of our rows: {seeds}{split}. The paper's rows are of {}.", published.data);
    Ok(Section { heading: plan.title.clone(), table, note: Some(note) })
}

fn html(document: &Document, plans: &[SweepPlan]) -> Result<String> {
    let section = |(Section { heading, table, note }, plan): (&Section, &SweepPlan)| {
        let sweep = plan.folder.file_name().unwrap_or_default().to_string_lossy();
        minijinja::context! { heading, note, sweep, rows => table.rows, bold => table.bold }
    };
    let sections = Vec::from_iter(document.sections.iter().zip(plans).map(section));
    let page = minijinja::context! { title => document.title, notes => document.notes, sections };
    Ok(minijinja::Environment::new().render_named_str(Layout::REPORT, TEMPLATE, page)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SHIPPED_SWEEPS;
    use crate::figures::check_figure;

    #[test]
    fn each_published_row_has_a_value_for_each_figure_of_a_shipped_sweep() {
        let Published { tables } = parse_toml(Path::new("paper.toml"), PUBLISHED).unwrap();
        assert_eq!(tables.len(), 6);
        for PublishedTable { sweep, figures, rows, .. } in tables {
            assert!(SHIPPED_SWEEPS.iter().any(|(name, _)| *name == sweep));
            figures.iter().for_each(|figure| check_figure(figure, &[]).unwrap());
            assert!(rows.iter().all(|(_, values)| values.len() == figures.len()), "{sweep}");
        }
    }
}
