//! New objects and triplets for a model that is already trained.
//!
//! No weight belongs to a class: W is a map of name vectors (Eq. 2), and a novel word borrows its
//! embedding. Weights do belong to relations, so those stay as they were.

use std::collections::BTreeSet;

use mcnoc_language::inflect;
use mcnoc_schemas::Result;
use mcnoc_schemas::table::{Class, ManualEntry};

use crate::Knowledge;

impl Knowledge {
    /// Makes `name` one of the only objects to be put into captions. If the class table lacks it,
    /// it is added with its `vector`, which must be as wide as the others.
    pub fn with_object(mut self, name: &str, vector: impl FnOnce() -> Vec<f32>) -> Result<Self> {
        match self.classes.find(name) {
            // The user's own word for it is the one to say.
            Some(class) if !self.facts.classes[class.0].plurals.iter().any(|plural| plural == name) => {
                let row = &mut self.facts.classes[class.0];
                let usual = std::mem::replace(&mut row.spoken, vec![name.to_owned()]);
                row.synonyms.extend(usual);
            }
            Some(_) => {}
            None => {
                let (spoken, plurals) = (vec![name.to_owned()], vec![inflect::plural(name)]);
                self.facts.classes.push(Class { name: name.to_owned(), spoken, plurals, ..Class::default() });
                self.facts.class_vectors.push(vector());
                self.facts.survey.mentions.push(0);
            }
        }
        let mut taught = self.indexed_anew()?;
        taught.wanted.push(taught.classes.require(name, "--object")?);
        Ok(taught)
    }

    /// Adds `entries` to the manual, and returns the relations that had to be left out.
    pub fn with_triplets(mut self, entries: Vec<ManualEntry>) -> Result<(Self, BTreeSet<String>)> {
        let is_known = |entry: &ManualEntry| self.manual.has_relation(&entry.relation);
        let (known, unknown): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_known);
        self.facts.manual.extend(known);
        Ok((self.indexed_anew()?, unknown.into_iter().map(|entry| entry.relation).collect()))
    }

    fn indexed_anew(self) -> Result<Self> {
        Ok(Self { wanted: self.wanted, ..Self::with_masked(self.config, self.facts, self.masked)? })
    }
}
