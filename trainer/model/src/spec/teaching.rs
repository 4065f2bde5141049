//! New objects and triplets for a model that is already trained.
//!
//! No weight belongs to a class: W is a map of name vectors (Eq. 2), and a novel word borrows its
//! embedding. Weights do belong to relations, which go by name.

use std::collections::BTreeSet;

use mcnoc_language::inflect;
use mcnoc_schemas::Result;
use mcnoc_schemas::table::{Class, ManualEntry};

use super::manual::Manual;
use super::model_spec::ModelSpec;

impl ModelSpec {
    /// Makes `name` one of the only objects to be put into captions. If the class table lacks it,
    /// it is added with its `vector`, which must be as wide as the others.
    pub fn with_object(&self, name: &str, vector: impl FnOnce() -> Vec<f32>) -> Result<Self> {
        let mut tables = self.tables();
        match self.classes.table.find(name) {
            // The user's own word for it is the one to say.
            Some(class) if !tables.classes[class.0].plurals.iter().any(|plural| plural == name) => {
                let row = &mut tables.classes[class.0];
                let usual = std::mem::replace(&mut row.spoken, vec![name.to_owned()]);
                row.synonyms.extend(usual);
            }
            Some(_) => {}
            None => {
                let plurals = vec![inflect::plural(name)];
                tables.classes.push(Class {
                    name: name.to_owned(),
                    spoken: vec![name.to_owned()],
                    plurals,
                    ..Class::default()
                });
                tables.class_vectors.push(vector());
                tables.stats.mentions.push(0);
                if let Some(mentions) = &mut tables.mentions {
                    mentions.add_class();
                }
            }
        }
        let mut taught = Self::new(self.architecture.clone(), self.protocol.clone(), tables)?;
        taught.roles.masked.clone_from(&self.roles.masked);
        taught.roles.wanted = [&self.roles.wanted[..], &[taught.classes.table.require(name, "--object")?]].concat();
        Ok(taught)
    }

    /// With `entries` in place of the manual.
    pub fn with_manual(&self, entries: Vec<ManualEntry>) -> Result<Self> {
        Ok(Self {
            manual: Manual::new(entries, &self.classes.table, self.architecture.weighs_by_count)?,
            ..self.clone()
        })
    }

    /// The relations among `entries` that the model has no weights for. Until it is trained on them, their triplets
    /// have no effect.
    pub fn unknown_relations(&self, entries: &[ManualEntry]) -> BTreeSet<String> {
        let relations = entries.iter().map(|entry| &entry.relation);
        relations.filter(|relation| !self.manual.relations().contains(relation)).cloned().collect()
    }
}
