//! Folds names to classes, and counts how often each source says each triplet, with polars.

use std::path::Path;

use anyhow::Result;
use mcnoc_schemas::table::{self, Reader, Triplet, TripletCount};
use mcnoc_schemas::{ClassId, ClassTable, Counts, Layout, Run, Stage};
use polars::prelude::*;

use crate::triplets;

const KEYS: [&str; 4] = ["subject", "relation", "object", "source"];

/// Writes `triplet-counts.parquet`, in order of name.
pub(super) fn run(run: &Run, classes: &ClassTable) -> Result<()> {
    let parts = triplets::tables(run)?;
    let stage = Stage::new(run.out.root(), "triplet-counts", 1).input("classes", &run.out.path(Layout::CLASSES));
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

/// The classes of a parsed triplet's subject and object, if both have one.
pub(super) fn fold(classes: &ClassTable, triplet: &Triplet) -> Option<[ClassId; 2]> {
    Some([classes.fold(&triplet.subject_phrase)?, classes.fold(&triplet.object_phrase)?])
}

fn count_part(part: &Path, classes: &ClassTable, texts: &mut Numbering, counts: &mut Counts) -> Result<LazyFrame> {
    let reader = Reader::<Triplet>::open(part)?;
    let mut columns = <[Vec<u32>; 4]>::default();
    for triplet in reader.rows() {
        let triplet = triplet?;
        if let Some([subject, object]) = fold(classes, &triplet) {
            let row =
                [subject.0 as u32, texts.number(&triplet.relation), object.0 as u32, texts.number(&triplet.source)];
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
    }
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
