//! Folds names to classes, and counts how often each source says each triplet, with polars.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_runner::{Counts, Run, Stage};
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::{self, Reader, Triplet, TripletCount};
use mcnoc_schemas::{ClassId, ClassTable, Layout};
use polars::prelude::*;

use crate::triplets;

const KEYS: [&str; 4] = ["subject", "relation", "object", "source"];

/// Writes `triplet-counts.parquet`, in order of name.
pub(super) fn run(run: &Run, classes: &ClassTable) -> Result<()> {
    let parts = tables(run)?;
    let stage = Stage::new(run.out.root(), "triplet-counts", 2).input("classes", &run.out.path(Layout::CLASSES));
    let stage = (0..).zip(&parts).fold(stage, |stage, (n, part)| stage.input(Layout::part(Layout::TRIPLETS, n), part));
    stage.output(Layout::TRIPLET_COUNTS).run(|staging, counts| -> Result<()> {
        let mut texts = Numbering::default();
        let frames =
            parts.iter().map(|part| count_part(part, classes, &mut texts, counts)).collect::<Result<Vec<_>>>()?;
        let totals = concat(frames, UnionArgs::default())?.group_by(KEYS).agg([col("count").sum()]).collect()?;

        let [subjects, relations, objects, sources] = KEYS.map(|name| numbers(&totals, name));
        let names = subjects?.into_iter().zip(relations?).zip(objects?).zip(sources?);
        let name = |class: u32| classes[ClassId(class as usize)].name.clone();
        let row = |((((subject, relation), object), source), count): (_, u32)| TripletCount {
            subject: name(subject),
            relation: texts.text(relation).to_owned(),
            object: name(object),
            source: texts.text(source).to_owned(),
            count: count.into(),
        };
        let mut rows: Vec<TripletCount> = names.zip(numbers(&totals, "count")?).map(row).collect();
        rows.sort_unstable_by(|a, b| {
            [&a.subject, &a.relation, &a.object, &a.source].cmp(&[&b.subject, &b.relation, &b.object, &b.source])
        });
        counts.keep("rows", rows.len());
        Ok(table::write(&staging.join(Layout::TRIPLET_COUNTS), rows)?)
    })?;
    Ok(())
}

/// The tables of parsed triplets. A stored corpus may have no definitions.
pub(super) fn tables(run: &Run) -> mcnoc_schemas::Result<Vec<PathBuf>> {
    let definitions = Some(run.out.path(Layout::DEFINITION_TRIPLETS)).filter(|path| path.exists());
    Ok(triplets::tables(run)?.into_iter().chain(definitions).collect())
}

/// The classes of a parsed triplet's subject and object, if both have one.
pub(super) fn fold(classes: &ClassTable, triplet: &Triplet) -> Option<[ClassId; 2]> {
    let [subject, object] = fold_each(classes, triplet);
    Some([subject?, object?])
}

/// In the user's own text a capital is more often that of a product, such as an AGV, than of a country.
pub(super) fn fold_each(classes: &ClassTable, triplet: &Triplet) -> [Option<ClassId>; 2] {
    let is_own = triplet.source == TextSource::Domain.name();
    [&triplet.subject_phrase, &triplet.object_phrase]
        .map(|phrase| if is_own { classes.fold(&phrase.to_lowercase()) } else { classes.fold(phrase) })
}

/// The manifest's count of all that was parsed from `source`.
pub(super) fn parsed_key(source: &str) -> String {
    format!("parsed from {source}")
}

fn count_part(part: &Path, classes: &ClassTable, texts: &mut Numbering, counts: &mut Counts) -> Result<LazyFrame> {
    let reader = Reader::<Triplet>::open(part)?;
    let mut columns = <[Vec<u32>; 4]>::default();
    let mut parsed = BTreeMap::<u32, usize>::new();
    for triplet in reader.rows() {
        let triplet = triplet?;
        let source = texts.number(&triplet.source);
        *parsed.entry(source).or_default() += 1;
        if let Some([subject, object]) = fold(classes, &triplet) {
            let row = [subject.0 as u32, texts.number(&triplet.relation), object.0 as u32, source];
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
    }
    parsed.into_iter().for_each(|(source, count)| counts.keep(&parsed_key(texts.text(source)), count));
    let mentions = columns[0].len();
    counts.keep("mentions", mentions);
    counts.discard("mentions with a name outside the class table", reader.row_count() - mentions);
    let frame = DataFrame::new(
        mentions,
        KEYS.into_iter().zip(columns).map(|(name, values)| Column::new(name.into(), values)).collect(),
    )?;
    Ok(frame.lazy().group_by(KEYS).agg([len().alias("count")]).collect()?.lazy())
}

pub(super) fn numbers(frame: &DataFrame, column: &str) -> PolarsResult<Vec<u32>> {
    Ok(frame.column(column)?.u32()?.iter().flatten().collect())
}

/// Numbers for texts, since polars groups numbers much faster.
#[derive(Default)]
pub(super) struct Numbering {
    numbers: foldhash::HashMap<String, u32>,
    texts: Vec<String>,
}

impl Numbering {
    pub(super) fn number(&mut self, text: &str) -> u32 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.texts.push(text.to_owned());
            *self.numbers.entry(text.to_owned()).or_insert(self.texts.len() as u32 - 1)
        })
    }

    pub(super) fn text(&self, number: u32) -> &str {
        &self.texts[number as usize]
    }
}
