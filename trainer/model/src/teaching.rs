//! New objects and triplets for a model that is already trained.
//!
//! No weight belongs to a class: W is a map of name vectors (Eq. 2), and a novel word borrows its
//! embedding. Weights do belong to relations, which go by name.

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

    /// With `entries` added to the manual, or in its place. It also returns the relations that the
    /// model was not trained on, whose triplets have no effect.
    pub fn with_manual(&self, entries: Vec<ManualEntry>, keeps_its_own: bool) -> Result<(Self, BTreeSet<String>)> {
        let relations = entries.iter().map(|entry| &entry.relation);
        let unknown = relations.filter(|relation| !self.manual.relations().contains(relation)).cloned().collect();
        let mut facts = self.facts.clone();
        facts.manual.retain(|_| keeps_its_own);
        facts.manual.extend(entries);
        Ok((
            Self { wanted: self.wanted.clone(), ..Self::with_masked(self.config.clone(), facts, self.masked.clone())? },
            unknown,
        ))
    }

    fn indexed_anew(self) -> Result<Self> {
        Ok(Self { wanted: self.wanted, ..Self::with_masked(self.config, self.facts, self.masked)? })
    }
}
