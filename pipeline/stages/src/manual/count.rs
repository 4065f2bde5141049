//! Counts triplets and ranks relations, with polars.

use mcnoc_schemas::config::ManualSettings;
use mcnoc_schemas::table::ManualEntry;
use polars::prelude::*;

/// One row for each time that the corpus says a triplet.
#[derive(Default)]
pub(super) struct Mentions<'a> {
    subjects: Vec<&'a str>,
    relations: Vec<String>,
    objects: Vec<&'a str>,
    sources: Vec<String>,
}

impl<'a> Mentions<'a> {
    pub(super) fn push(&mut self, subject: &'a str, relation: String, object: &'a str, source: String) {
        self.subjects.push(subject);
        self.relations.push(relation);
        self.objects.push(object);
        self.sources.push(source);
    }

    pub(super) fn len(&self) -> usize {
        self.subjects.len()
    }

    /// The distinct triplets under the most frequent relations, in order of name.
    pub(super) fn rank(self, settings: &ManualSettings) -> PolarsResult<Vec<ManualEntry>> {
        let mentions = df!(
            "subject" => self.subjects, "relation" => self.relations, "object" => self.objects, "source" => self.sources,
        )?;
        let keys = ["subject", "relation", "object", "source"];
        let counted = mentions.lazy().group_by(keys).agg([len().cast(DataType::Int64).alias("count")]);
        let relations = counted
            .clone()
            .group_by(["relation"])
            .agg([col("count").sum().alias("total")])
            .filter(col("total").gt_eq(lit(settings.min_relation_count)))
            .sort(["total", "relation"], SortMultipleOptions::new().with_order_descending_multi([true, false]))
            .limit(settings.relations as IdxSize);
        let kept = counted
            .inner_join(relations, col("relation"), col("relation"))
            .sort(keys, SortMultipleOptions::new())
            .collect()?;

        let text = |name: &str| Ok::<_, PolarsError>(kept.column(name)?.str()?.iter().flatten().collect::<Vec<_>>());
        let (subjects, relations, objects, sources) =
            (text("subject")?, text("relation")?, text("object")?, text("source")?);
        let mut manual: Vec<ManualEntry> = Vec::new();
        for (row, count) in kept.column("count")?.i64()?.iter().flatten().enumerate() {
            let key = (subjects[row], relations[row], objects[row]);
            if manual.last().is_none_or(|last| (&*last.subject, &*last.relation, &*last.object) != key) {
                let (subject, relation, object) = (key.0.into(), key.1.into(), key.2.into());
                manual.push(ManualEntry { subject, relation, object, ..ManualEntry::default() });
            }
            if let Some(entry) = manual.last_mut() {
                entry.count += count as u64;
                entry.sources.push(sources[row].to_owned());
            }
        }
        Ok(manual)
    }
}
