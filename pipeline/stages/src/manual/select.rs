//! Chooses among the counted triplets: by source, object, relation and count.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use mcnoc_schemas::config::ManualSettings;
use mcnoc_schemas::table::manual_sheet::class_named;
use mcnoc_schemas::table::{self, ManualEntry, TripletCount};
use mcnoc_schemas::{ClassTable, Counts, Error, Layout, Run};
use polars::prelude::*;

use super::count::{Numbering, numbers};
use crate::corpus::records;

/// The manual that the corpus gives under `manual.*`, before edits and sampling, in order of name.
pub(super) fn select(run: &Run, classes: &ClassTable, counts: &mut Counts) -> Result<Vec<ManualEntry>> {
    let settings = &run.config.manual;
    let mut rows: Vec<TripletCount> = table::read(&run.out.path(Layout::TRIPLET_COUNTS))?;
    if let Some(absent) = settings.sources.iter().find(|source| rows.iter().all(|row| row.source != source.name())) {
        let problem = format!("the corpus has no triplet from `{}`", absent.name());
        return Err(Error::setting("manual.sources", problem, "add it to corpus.sources, and run `make manual`").into());
    }
    let mut keep = |rows: &mut Vec<TripletCount>, reason: &str, holds: &dyn Fn(&TripletCount) -> bool| {
        counts.discard(reason, rows.extract_if(.., |row| !holds(row)).map(|row| row.count as usize).sum());
    };
    keep(&mut rows, "mentions from another source", &|row| is_wanted(settings, &row.source));
    let listed = listed_objects(settings, classes)?;
    let is_listed =
        |row: &TripletCount| listed.is_empty() || (listed.contains(&row.subject) && listed.contains(&row.object));
    keep(&mut rows, "mentions of an object outside the list", &is_listed);
    let relations = top_relations(&rows, settings)?;
    keep(&mut rows, "mentions of a rare relation", &|row| relations.contains(&row.relation));
    if rows.is_empty() {
        let problem = format!("no relation between two classes is said {} times", settings.min_relation_count);
        return Err(Error::setting("manual.min_relation_count", problem, "lower it, or bring more text").into());
    }

    let entry = |said: &[TripletCount]| {
        let TripletCount { subject, relation, object, .. } = said[0].clone();
        let count = said.iter().map(|row| row.count).sum();
        let sources = said.iter().map(|row| row.source.clone()).collect();
        ManualEntry { subject, relation, object, count, sources }
    };
    let triplets = rows.chunk_by(|a, b| [&a.subject, &a.relation, &a.object] == [&b.subject, &b.relation, &b.object]);
    let (manual, rare): (Vec<_>, Vec<_>) = triplets.map(entry).partition(|entry| entry.count >= settings.min_count);
    counts.discard("triplets said too rarely", rare.len());
    Ok(manual)
}

fn is_wanted(settings: &ManualSettings, source: &str) -> bool {
    settings.sources.is_empty() || settings.sources.iter().any(|wanted| wanted.name() == source)
}

/// The most often said, and of those said equally often the first by name.
fn top_relations(rows: &[TripletCount], settings: &ManualSettings) -> PolarsResult<HashSet<String>> {
    let mut texts = Numbering::default();
    let (relations, said): (Vec<u32>, Vec<i64>) =
        rows.iter().map(|row| (texts.number(&row.relation), row.count as i64)).unzip();
    let totals = df!("number" => relations, "count" => said)?.lazy().group_by(["number"]).agg([col("count").sum()]);
    let mut totals = totals.filter(col("count").gt_eq(lit(settings.min_relation_count))).collect()?;
    let names: Vec<&str> = numbers(&totals, "number")?.into_iter().map(|number| texts.text(number)).collect();
    totals.with_column(Column::new("relation".into(), names))?;
    let ranked =
        totals.sort(["count", "relation"], SortMultipleOptions::new().with_order_descending_multi([true, false]))?;
    Ok(ranked.column("relation")?.str()?.iter().flatten().take(settings.relations).map(str::to_owned).collect())
}

/// The class names of `manual.objects` and `manual.objects_file`.
fn listed_objects(settings: &ManualSettings, classes: &ClassTable) -> mcnoc_schemas::Result<HashSet<String>> {
    let named = settings.objects.iter().map(|name| Ok(classes[classes.require(name, "manual.objects")?].name.clone()));
    let mut objects = named.collect::<mcnoc_schemas::Result<HashSet<_>>>()?;
    if settings.objects_file.is_empty() {
        return Ok(objects);
    }
    let path = Path::new(&settings.objects_file);
    for (number, name) in records::names(path)? {
        objects.insert(class_named(classes, &name, path).map_err(|error| error.at(format!("line {number}")))?);
    }
    Ok(objects)
}
