//! The manual as the sparse indicator δ of Eq. 5.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use mcnoc_compute::kernels::crf::{Links, Triplet};
use mcnoc_schemas::table::ManualEntry;
use mcnoc_schemas::{ClassId, ClassTable, Error, RelationId, Result};

#[derive(Clone)]
pub(crate) struct Manual {
    entries: Arc<[ManualEntry]>,
    relations: Vec<String>,
    /// Classes are its labels, and δ its strengths.
    pub(crate) links: Arc<Links>,
    /// For each subject and object, the relation that is said most often, and how often.
    commonest: HashMap<(ClassId, ClassId), (u64, RelationId)>,
}

impl Manual {
    /// δ is 1, or if it `weighs_by_count`, log₂(1 + n) for a triplet that is said n times.
    pub(crate) fn new(entries: Vec<ManualEntry>, classes: &ClassTable, weighs_by_count: bool) -> Result<Self> {
        let relations: BTreeSet<&String> = entries.iter().map(|entry| &entry.relation).collect();
        let ids: HashMap<&String, RelationId> = relations.iter().copied().zip((0..).map(RelationId)).collect();
        let class = |name: &str| {
            classes.find(name).ok_or_else(|| {
                let problem = format!("the manual names `{name}`, which is not in the class table");
                Error::setting("manual", problem, "run `make manual` again")
            })
        };
        let triplets =
            entries.iter().map(|entry| Ok((class(&entry.subject)?, ids[&entry.relation], class(&entry.object)?)));

        let triplets = triplets.collect::<Result<Vec<_>>>()?;

        let mut commonest = HashMap::new();
        let mut counts = BTreeMap::<_, f32>::new();
        for (&(subject, relation, object), entry) in triplets.iter().zip(&entries) {
            let best = commonest.entry((subject, object)).or_insert((entry.count, relation));
            *best = (entry.count, relation).max(*best);
            *counts.entry((subject, relation, object)).or_default() += entry.count.max(1) as f32;
        }
        let triplets = counts.into_iter().map(|((subject, relation, object), count)| Triplet {
            subject: subject.0,
            relation: relation.0,
            object: object.0,
            strength: if weighs_by_count { (1.0 + count).log2() } else { 1.0 },
        });
        let links = Arc::new(Links::new(classes.rows().len(), relations.len().max(1), triplets));
        Ok(Self { relations: relations.into_iter().cloned().collect(), links, commonest, entries: entries.into() })
    }

    pub(crate) fn entries(&self) -> &[ManualEntry] {
        &self.entries
    }

    /// At least 1, so that an empty manual still gives tensors a shape.
    pub(crate) fn relation_count(&self) -> usize {
        self.relations.len().max(1)
    }

    pub(crate) fn relations(&self) -> &[String] {
        &self.relations
    }

    pub(crate) fn relation(&self, id: RelationId) -> &str {
        &self.relations[id.0]
    }

    /// The subject, relation and object that are said most often, of two of `classes`.
    pub(crate) fn commonest_among(&self, classes: &[ClassId]) -> Option<(ClassId, RelationId, ClassId)> {
        let pairs = classes.iter().flat_map(|&a| classes.iter().filter(move |&&b| b != a).map(move |&b| (a, b)));
        let (&(_, relation), (subject, object)) =
            pairs.filter_map(|pair| Some((self.commonest.get(&pair)?, pair))).max()?;
        Some((subject, relation, object))
    }
}
