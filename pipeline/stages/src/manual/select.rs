//! Chooses among the counted triplets: by source, object, sense, relation and count.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use mcnoc_runner::{Counts, Run};
use mcnoc_schemas::config::{Definitions, ManualSettings, TextSource};
use mcnoc_schemas::table::manual_sheet::class_named;
use mcnoc_schemas::table::{self, ManualEntry, TripletCount, relations};
use mcnoc_schemas::{ClassTable, Config, Error, Layout};
use polars::prelude::*;

use super::count::{Numbering, numbers};
use super::junk::is_junk;
use crate::corpus::{DEFINITIONS, records};

/// Why a triplet between two classes is not in the manual.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Loss {
    Source,
    Place,
    Unlisted,
    Junk,
    RareRelation,
    RareTriplet,
}

impl Loss {
    /// It reads on from "mentions".
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Source => "from another source",
            Self::Place => "of a place",
            Self::Unlisted => "of an object outside the list",
            Self::Junk => "that make no sense",
            Self::RareRelation => "of a rare relation",
            Self::RareTriplet => "of a rare triplet",
        }
    }

    /// The setting that decides it.
    pub(super) fn setting(self) -> &'static str {
        match self {
            Self::Source => "manual.sources or recipe.definitions",
            Self::Place => "recipe.places",
            Self::Unlisted => "manual.objects",
            Self::Junk => "recipe.drop_junk",
            Self::RareRelation => "manual.relations or recipe.own_relations",
            Self::RareTriplet => "manual.min_count",
        }
    }
}

/// Every counted row, under the relation that the manual would write.
pub(super) struct Selection {
    /// In order of name.
    pub(super) kept: Vec<TripletCount>,
    pub(super) lost: Vec<(TripletCount, Loss)>,
}

/// `relation` as the manual writes it.
pub(super) fn written(config: &Config, relation: String) -> String {
    if config.recipe.fold_relations { relations::folded(&relation) } else { relation }
}

fn names(row: &TripletCount) -> [&String; 3] {
    [&row.subject, &row.relation, &row.object]
}

impl Selection {
    pub(super) fn new(run: &Run, classes: &ClassTable) -> Result<Self> {
        let Config { manual: settings, recipe, .. } = &run.config;
        let mut rows: Vec<TripletCount> = table::read(&run.out.path(Layout::TRIPLET_COUNTS))?;
        if let Some(absent) = settings.sources.iter().find(|source| rows.iter().all(|row| row.source != source.name()))
        {
            let problem = format!("the corpus has no triplet from `{}`", absent.name());
            let remedy = "add it to corpus.sources, and run `make manual`";
            return Err(Error::setting("manual.sources", problem, remedy).into());
        }
        rows.iter_mut().for_each(|row| row.relation = written(&run.config, std::mem::take(&mut row.relation)));
        rows.sort_by(|a, b| (names(a), &a.source).cmp(&(names(b), &b.source)));
        let mut all = Self { kept: rows, lost: Vec::new() };

        let is_own = |row: &TripletCount| row.source == TextSource::Domain.name();
        let ids = |row: &TripletCount| classes.find(&row.subject).zip(classes.find(&row.object));
        all.keep(Loss::Source, |row| is_wanted(&run.config, &row.source));
        all.keep(Loss::Place, |row| {
            recipe.places || ids(row).is_none_or(|(a, b)| !classes.is_place(a) && !classes.is_place(b))
        });
        let listed = listed_objects(settings, classes)?;
        all.keep(Loss::Unlisted, |row| {
            listed.is_empty() || (listed.contains(&row.subject) && listed.contains(&row.object))
        });
        all.keep(Loss::Junk, |row| {
            !recipe.drop_junk || is_own(row) || ids(row).is_none_or(|(a, b)| !is_junk(classes, a, &row.relation, b))
        });

        let usual = top_relations(all.kept.iter(), settings.relations, settings.min_relation_count)?;
        let others = all.kept.iter().filter(|row| is_own(row) && !usual.contains(&row.relation));
        let user_relations = top_relations(others, recipe.own_relations, 1)?;
        all.keep(Loss::RareRelation, |row| {
            usual.contains(&row.relation) || (is_own(row) && user_relations.contains(&row.relation))
        });

        let is_rare = |said: &&[TripletCount]| {
            said.iter().map(|row| row.count).sum::<u64>() < settings.min_count
                && !(recipe.own_relations > 0 && said.iter().any(is_own))
        };
        let rare = HashSet::<[String; 3]>::from_iter(
            all.triplets().filter(is_rare).map(|said| names(&said[0]).map(String::clone)),
        );
        all.keep(Loss::RareTriplet, |row| rare.is_empty() || !rare.contains(&names(row).map(String::clone)));
        Ok(all)
    }

    fn keep(&mut self, otherwise: Loss, holds: impl Fn(&TripletCount) -> bool) {
        self.lost.extend(self.kept.extract_if(.., |row| !holds(row)).map(|row| (row, otherwise)));
    }

    /// The rows of each triplet that is kept.
    fn triplets(&self) -> impl Iterator<Item = &[TripletCount]> {
        self.kept.chunk_by(|a, b| names(a) == names(b))
    }
}

/// The manual that the corpus gives under `manual.*` and `recipe.*`, before edits and sampling, in order of name.
pub(super) fn select(run: &Run, classes: &ClassTable, counts: &mut Counts) -> Result<Vec<ManualEntry>> {
    let selection = Selection::new(run, classes)?;
    let (rare, others): (Vec<_>, Vec<_>) = selection.lost.iter().partition(|(_, loss)| *loss == Loss::RareTriplet);
    if selection.kept.is_empty() && rare.is_empty() {
        let problem = format!("no relation between two classes is said {} times", run.config.manual.min_relation_count);
        let remedy = "lower it, bring more text, or add the classes that `mcnoc classes suggest` finds";
        return Err(Error::setting("manual.min_relation_count", problem, remedy).into());
    }
    others.iter().for_each(|(row, loss)| counts.discard(&format!("mentions {}", loss.reason()), row.count as usize));
    counts.discard("triplets said too rarely", rare.chunk_by(|a, b| names(&a.0) == names(&b.0)).count());
    let entry = |said: &[TripletCount]| {
        let TripletCount { subject, relation, object, .. } = said[0].clone();
        let count = said.iter().map(|row| row.count).sum();
        let mut sources = Vec::from_iter(said.iter().map(|row| row.source.clone()));
        sources.dedup();
        ManualEntry { subject, relation, object, count, sources }
    };
    Ok(selection.triplets().map(entry).collect())
}

fn is_wanted(config: &Config, source: &str) -> bool {
    let sources = &config.manual.sources;
    match (config.recipe.definitions, source == DEFINITIONS) {
        (Definitions::Alone, is_definition) => is_definition,
        (Definitions::None, true) => false,
        _ => sources.is_empty() || sources.iter().any(|wanted| wanted.name() == source),
    }
}

/// The most often said, and of those said equally often the first by name.
fn top_relations<'a>(
    rows: impl Iterator<Item = &'a TripletCount>,
    most: usize,
    least_count: u64,
) -> PolarsResult<HashSet<String>> {
    let mut texts = Numbering::default();
    let (relations, said): (Vec<u32>, Vec<i64>) =
        rows.map(|row| (texts.number(&row.relation), row.count as i64)).unzip();
    let totals = df!("number" => relations, "count" => said)?.lazy().group_by(["number"]).agg([col("count").sum()]);
    let mut totals = totals.filter(col("count").gt_eq(lit(least_count))).collect()?;
    let names: Vec<&str> = numbers(&totals, "number")?.into_iter().map(|number| texts.text(number)).collect();
    totals.with_column(Column::new("relation".into(), names))?;
    let ranked =
        totals.sort(["count", "relation"], SortMultipleOptions::new().with_order_descending_multi([true, false]))?;
    Ok(ranked.column("relation")?.str()?.iter().flatten().take(most).map(str::to_owned).collect())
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
