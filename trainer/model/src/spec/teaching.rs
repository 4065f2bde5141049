//! New objects and triplets for a model that is already trained.
//!
//! No weight belongs to a class: W is a map of name vectors (Eq. 2), and a novel word borrows its
//! embedding. Weights do belong to relations, which go by name.

use std::collections::{BTreeMap, BTreeSet};

use mcnoc_language::tokenise;
use mcnoc_schemas::table::{Class, ManualEntry, UserObject, Word, join, relations};
use mcnoc_schemas::{ClassId, ImageId, Result};

use super::manual::Manual;
use super::model_spec::{ModelSpec, Tables};
use super::roles::AddedObject;

impl Tables {
    fn add_class(&mut self, class: Class, vector: Vec<f32>) -> ClassId {
        self.classes.push(class);
        self.class_vectors.push(vector);
        self.stats.mentions.push(0);
        if let Some(mentions) = &mut self.mentions {
            mentions.add_class();
        }
        ClassId(self.classes.len() - 1)
    }

    /// The user's own word for it is the one to say.
    fn respell(&mut self, class: ClassId, spoken: Vec<String>) {
        let row = &mut self.classes[class.0];
        let usual = std::mem::replace(&mut row.spoken, spoken);
        row.synonyms.extend(usual.into_iter().filter(|name| !row.spoken.contains(name)));
    }
}

impl ModelSpec {
    /// With `tables` in place of its own. They must have its classes first.
    fn with_tables(&self, tables: Tables) -> Result<Self> {
        let mut spec = Self::new(self.architecture.clone(), self.protocol.clone(), tables)?;
        spec.roles.masked.clone_from(&self.roles.masked);
        spec.roles.wanted.clone_from(&self.roles.wanted);
        spec.roles.added.clone_from(&self.roles.added);
        spec.roles.kinds.clone_from(&self.roles.kinds);
        Ok(spec)
    }

    /// Makes `name` one of the only objects to be put into captions. If the class table lacks it,
    /// it is added with its `vector`, which must be as wide as the others.
    pub fn with_object(&self, name: &str, vector: impl FnOnce() -> Vec<f32>) -> Result<Self> {
        let mut tables = self.tables();
        match self.classes.table.find(name) {
            Some(class) if !tables.classes[class.0].plurals.iter().any(|plural| plural == name) => {
                tables.respell(class, vec![name.to_owned()]);
            }
            Some(_) => {}
            None => _ = tables.add_class(join::new_class(&UserObject::named(name)), vector()),
        }
        let mut taught = self.with_tables(tables)?;
        taught.roles.wanted.push(taught.classes.table.require(name, "--object")?);
        Ok(taught)
    }

    /// The class that an added object of this name would be. One that is only a synonym is a class of its own, since
    /// not every tie is a bow tie.
    pub fn class_of_added(&self, name: &str) -> Option<ClassId> {
        let is_its_own = |class: &Class| {
            let singulars = || [&class.name].into_iter().chain(&class.spoken);
            singulars().any(|singular| singular == name || mcnoc_language::inflect::plural(singular) == name)
        };
        self.classes().find(name).filter(|&class| is_its_own(&self.classes()[class]))
    }

    /// With `objects` among those that may be put into captions, and any places among them as context. One that is
    /// [no class yet](Self::class_of_added) takes its `vector`.
    pub fn with_added_objects(
        &self,
        objects: &[UserObject],
        mut vector: impl FnMut(&UserObject) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let mut tables = self.tables();
        let mut added = self.roles.added.clone();
        for object in objects {
            let new = join::new_class(object);
            let class = match self.class_of_added(&new.name) {
                Some(class) => {
                    let is_plural = tables.classes[class.0].plurals.contains(&new.name);
                    if !is_plural {
                        tables.respell(class, new.spoken);
                    }
                    tables.classes[class.0].synonyms.extend(new.synonyms);
                    tables.classes[class.0].plurals.extend(new.plurals);
                    class
                }
                None => {
                    let kind = self.classes().find(&new.name).filter(|&kind| !self.classes().is_place(kind));
                    let parent = new.parent.clone().or(kind.map(|kind| self.classes()[kind].name.clone()));
                    tables.add_class(Class { parent, ..new }, vector(object)?)
                }
            };
            added.push(AddedObject { class, threshold: object.threshold.map(|threshold| threshold as f32) });
        }
        // The last word on a class holds.
        let mut seen = BTreeSet::new();
        added.reverse();
        added.retain(|object| seen.insert(object.class) && !tables.classes[object.class.0].spoken.is_empty());
        added.reverse();
        let mut taught = self.with_tables(tables)?;
        taught.roles.added = added;
        Ok(taught)
    }

    /// With `kinds`, each a class and a word that a generator would use in place of its name. Only those of added
    /// objects count.
    #[must_use]
    pub fn with_kinds(mut self, kinds: impl IntoIterator<Item = (ClassId, String)>) -> Self {
        let added = BTreeSet::from_iter(self.roles.added.iter().map(|added| added.class));
        for (class, kind) in kinds.into_iter().filter(|(class, _)| added.contains(class)) {
            let known = self.roles.kinds.entry(class).or_default();
            known.extend((!known.contains(&kind)).then_some(kind));
        }
        self
    }

    /// Able to write `words`, if its generator is a pretrained one.
    pub fn with_vocabulary(&self, words: impl IntoIterator<Item = String>) -> Result<Self> {
        let missing = BTreeSet::from_iter(words.into_iter().filter(|word| self.tokeniser.spell(word).is_none()));
        if missing.is_empty() || !self.tokeniser.knows_unseen_words() {
            return Ok(self.clone());
        }
        let mut tables = self.tables();
        tables.words.retain(|row| !missing.contains(&row.word));
        tables.words.extend(missing.into_iter().map(|word| Word { word, count: self.architecture.least_count }));
        self.with_tables(tables)
    }

    /// Ready to be fine-tuned on `captions`: it can write their words and their length, and no longer holds out what they
    /// name. No class becomes known by so few captions, so each is still put in by its score.
    pub fn with_words_of(&self, captions: &[String]) -> Result<Self> {
        let mut tables = self.tables();
        let least_count = self.architecture.least_count;
        let first_count = if self.tokeniser.knows_unseen_words() { least_count } else { 0 };
        let mut protocol = self.protocol.clone();
        let mut architecture = self.architecture.clone();
        for words in captions.iter().map(|caption| tokenise(caption)) {
            // A sample that reaches the limit counts as cut short.
            architecture.longest_caption = architecture.longest_caption.max(words.len() + 1);
            for (class, _) in self.classes().mentions(&words) {
                let mentions = &mut tables.stats.mentions[class.0];
                *mentions = (*mentions).max(u64::from(least_count > 1));
                protocol.held_out_objects.retain(|name| self.classes().find(name) != Some(class));
            }
            for word in words {
                match tables.words.iter_mut().find(|row| row.word == word) {
                    Some(row) => row.count = first_count.max(row.count + 1),
                    None => tables.words.push(Word { word, count: first_count.max(1) }),
                }
            }
        }
        protocol.word_forms.retain(|name, _| protocol.held_out_objects.contains(name));
        Self { architecture, protocol, ..self.clone() }.with_tables(tables)
    }

    /// This spec, which evaluation will also refuse to judge on `images`.
    pub fn with_described_images(&self, images: impl IntoIterator<Item = ImageId>) -> Result<Self> {
        let mut tables = self.tables();
        tables.stats.described_images.extend(images);
        self.with_tables(tables)
    }

    /// With `entries` in place of the manual.
    pub fn with_manual(&self, entries: Vec<ManualEntry>) -> Result<Self> {
        Ok(Self {
            manual: Manual::new(entries, &self.classes.table, self.architecture.weighs_by_count)?,
            ..self.clone()
        })
    }

    /// The relations that training could learn. One that only the user says, and never of two seen classes, was at most
    /// told that it does not hold.
    pub(crate) fn trained_relations(&self) -> Vec<&str> {
        let is_seen = |name: &str| self.classes().find(name).is_some_and(|class| self.roles.is_seen(class));
        let is_trained = |entry: &&ManualEntry| {
            let is_own =
                !entry.sources.is_empty() && entry.sources.iter().all(|source| ManualEntry::is_own_source(source));
            !is_own || (is_seen(&entry.subject) && is_seen(&entry.object))
        };
        BTreeSet::from_iter(self.manual().iter().filter(is_trained).map(|entry| &*entry.relation)).into_iter().collect()
    }

    /// Each relation of `manual` that it was not trained on, with the one whose weights that takes, if any is near.
    pub fn stand_in_relations<'a>(&self, manual: &'a [ManualEntry]) -> BTreeMap<&'a str, Option<&str>> {
        let trained = self.trained_relations();
        let untrained = manual.iter().map(|entry| &*entry.relation).filter(|relation| !trained.contains(relation));
        BTreeSet::from_iter(untrained)
            .into_iter()
            .map(|relation| (relation, relations::nearest(relation, &trained)))
            .collect()
    }
}
