//! The objects that a text names and the class table lacks.

use std::collections::BTreeMap;

use mcnoc_language::{Mention, inflect};

use crate::{ClassId, ClassTable};

/// Common nouns that nothing in a photo is.
pub const ABSTRACT: &str = "afternoon amount area background case centre center cost day distance end evening example \
    foreground front hour image kind level middle minute moment month morning night number part percent photo picture \
    place problem purpose reason result second side speed thing time today top type use view way week work year";
const MOST_EXAMPLES: usize = 2;

/// A name that is no class.
#[derive(Clone, Debug, Default)]
pub struct UnknownObject {
    /// In the singular, and in lower case.
    pub name: String,
    /// The name with the capitals that a sentence gave it, as in "AGV".
    pub written: String,
    /// How many sentences have it.
    pub count: usize,
    /// The first of those.
    pub examples: Vec<String>,
    /// The class that its last words name, as "truck" does in "pallet truck".
    pub kind: Option<ClassId>,
}

/// Counts them, a sentence at a time.
pub struct UnknownObjects<'a> {
    classes: &'a ClassTable,
    by_name: BTreeMap<String, UnknownObject>,
}

impl<'a> UnknownObjects<'a> {
    /// Starts with none.
    pub fn new(classes: &'a ClassTable) -> Self {
        Self { classes, by_name: BTreeMap::new() }
    }

    /// `mentions` are those of `sentence`.
    pub fn add(&mut self, sentence: &str, mentions: impl IntoIterator<Item = Mention>) {
        let mut names = Vec::from_iter(mentions.into_iter().filter_map(|mention| self.unknown_name(&mention)));
        names.sort();
        names.dedup();
        for name in names {
            let kind = self.classes.fold(&name);
            let written = as_written(&name, sentence);
            let found =
                self.by_name.entry(name.clone()).or_insert(UnknownObject { name, written, kind, ..Default::default() });
            found.count += 1;
            found.examples.extend((found.count <= MOST_EXAMPLES).then(|| sentence.to_owned()));
        }
    }

    fn unknown_name(&self, Mention { name, phrase }: &Mention) -> Option<String> {
        let phrase = phrase.to_lowercase();
        // In "charging pile" and "washing machine", the participle is a part of the name.
        let participle = phrase.rsplit(' ').nth(name.split(' ').count()).filter(|word| word.ends_with("ing"));
        let name = participle.map_or_else(|| name.clone(), |word| format!("{word} {name}"));
        let known_words = self.classes.fold(&phrase).map(|class| self.classes[class].name.split(' ').count());
        let is_known = self.classes.find(&name).is_some() || known_words >= Some(name.split(' ').count());
        let is_abstract = ABSTRACT.split(' ').any(|word| word == name);
        (!is_known && !is_abstract && name.contains(char::is_alphabetic)).then_some(name)
    }

    /// The commonest first, and then by name.
    pub fn finish(mut self) -> Vec<UnknownObject> {
        // The parser cannot know the singular of every product's name.
        for name in Vec::from_iter(self.by_name.keys().cloned()) {
            let plural = Some(inflect::plural(&name)).filter(|plural| *plural != name);
            let more = plural.and_then(|plural| self.by_name.remove(&plural)).map_or(0, |plural| plural.count);
            self.by_name.entry(name).and_modify(|found| found.count += more);
        }
        let mut found = Vec::from_iter(self.by_name.into_values());
        found.sort_by_key(|object| std::cmp::Reverse(object.count));
        found
    }
}

/// A first capital alone may only start the sentence, and in a sentence of capitals none says anything.
fn as_written(name: &str, sentence: &str) -> String {
    let words = sentence.split(|mark: char| !mark.is_alphanumeric() && mark != '-');
    let marked =
        words.filter(|word| sentence.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase));
    let as_written = |word| marked.clone().find(|marked| marked.to_lowercase() == word).unwrap_or(word);
    Vec::from_iter(name.split(' ').map(as_written)).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compounds_and_participles_stay_whole_and_classes_and_abstract_nouns_are_passed_over() {
        let classes = ClassTable::coco().unwrap();
        let mut unknown = UnknownObjects::new(&classes);
        for (name, phrase) in [
            ("pile", "new charging piles"),
            ("agv", "AGV"),
            ("agvs", "AGVs"),
            ("pallet truck", "red pallet truck"),
            ("dog", "hot dogs"),
            ("car", "small cars"),
            ("night", "night"),
        ] {
            unknown.add("", [Mention { name: name.into(), phrase: phrase.into() }]);
        }
        let found = Vec::from_iter(unknown.finish().into_iter().map(|found| (found.name, found.count, found.kind)));
        let expected = [("agv", 2, None), ("charging pile", 1, None), ("pallet truck", 1, classes.find("truck"))];
        assert_eq!(found, expected.map(|(name, count, kind)| (name.to_owned(), count, kind)));
    }
}
