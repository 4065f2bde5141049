//! The part that each class plays: seen, masked, held out, added or asked for.

use std::collections::HashMap;

use mcnoc_schemas::{ClassId, ClassTable, Error, HeldOut, Result, seeded_rank};

use super::architecture::Architecture;
use super::stats::DatasetStats;

/// A class that more of the captions name, such as "man", is no stand-in for a novel object.
const MOST_MASKED_SHARE: f64 = 0.1;
/// One that fewer name would give the position attention too little to learn from.
const LEAST_MASKED_SHARE: f64 = 0.005;

#[derive(Clone)]
pub(crate) struct ClassRoles {
    /// What training may not see.
    pub(crate) held_out: HeldOut,
    /// The classes that play the novel object in training.
    pub(crate) masked: Vec<ClassId>,
    /// If not empty, the only classes that may be put into a caption.
    pub(crate) wanted: Vec<ClassId>,
    /// The user's own, which may be put into a caption beside the others.
    pub(crate) added: Vec<AddedObject>,
    /// For some of those, the words that a generator would use in place of the name.
    pub(crate) kinds: HashMap<ClassId, Vec<String>>,
    seen: Vec<bool>,
    has_stand_ins: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct AddedObject {
    pub(crate) class: ClassId,
    /// In place of the one that all others have.
    pub(crate) threshold: Option<f32>,
}

impl ClassRoles {
    pub(super) fn new(held_out: HeldOut, architecture: &Architecture, stats: &DatasetStats) -> Self {
        let is_seen =
            |(class, &mentions): (usize, &u64)| mentions >= architecture.least_count && !held_out.hides(ClassId(class));
        Self {
            seen: stats.mentions.iter().enumerate().map(is_seen).collect(),
            held_out,
            masked: Vec::new(),
            wanted: Vec::new(),
            added: Vec::new(),
            kinds: HashMap::new(),
            has_stand_ins: architecture.has_stand_ins,
        }
    }

    pub(crate) fn added(&self, class: ClassId) -> Option<&AddedObject> {
        self.added.iter().find(|added| added.class == class)
    }

    /// Whether training captions name `class` often enough to learn it.
    pub(crate) fn is_seen(&self, class: ClassId) -> bool {
        self.seen[class.0]
    }

    /// Whether the trained template generator can name `class` by itself.
    pub(crate) fn is_known(&self, class: ClassId) -> bool {
        self.is_seen(class) && !(self.has_stand_ins && self.masked.contains(&class))
    }

    pub(super) fn draw_masked(
        &mut self,
        count: usize,
        seed: u64,
        classes: &ClassTable,
        stats: &DatasetStats,
    ) -> Result<()> {
        let fits = |&class: &ClassId| {
            self.is_seen(class)
                && classes[class].boxed
                && (LEAST_MASKED_SHARE..=MOST_MASKED_SHARE).contains(&stats.mention_share(class))
        };
        let mut candidates: Vec<ClassId> = classes.ids().filter(fits).collect();
        if candidates.len() < count {
            let problem = format!(
                "only {} classes have boxes and are named by {}% to {}% of the training captions",
                candidates.len(),
                100.0 * LEAST_MASKED_SHARE,
                100.0 * MOST_MASKED_SHARE,
            );
            return Err(Error::setting("model.masked_classes", problem, "lower it"));
        }
        candidates.sort_by_cached_key(|&class| seeded_rank(seed, &classes[class].name));
        candidates.truncate(count);
        candidates.sort();
        self.masked = candidates;
        Ok(())
    }
}
