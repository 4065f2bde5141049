//! The class table in memory: looks names up, finds them in text, and follows parents.

pub mod join;
mod objects_file;
pub mod unknown;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

pub use objects_file::UserObject;

use crate::error::mistyped;
use crate::table::{self, Class};
use crate::{ClassId, Error, Result};

/// The parent of every place and surface. It is no class itself.
const PLACE: &str = "place";

/// Every class that any stage knows, with the names that fold to it.
#[derive(Clone, Debug)]
pub struct ClassTable {
    classes: Vec<Class>,
    by_form: HashMap<String, ClassId>,
    /// The most words of the forms that start with each word.
    most_words: HashMap<String, usize>,
}

impl ClassTable {
    /// Indexes `classes`. Where two share a form, a name beats a synonym, which beats a plural.
    pub fn new(classes: Vec<Class>) -> Self {
        let mut by_form = HashMap::new();
        let kinds: [fn(&Class) -> &[String]; 4] = [
            |class| std::slice::from_ref(&class.name),
            |class| &class.spoken,
            |class| &class.synonyms,
            |class| &class.plurals,
        ];
        for forms in kinds {
            for (index, class) in classes.iter().enumerate() {
                for form in forms(class) {
                    by_form.entry(form.clone()).or_insert(ClassId(index));
                }
            }
        }
        let mut most_words: HashMap<String, usize> = HashMap::new();
        for words in by_form.keys().map(|form| Vec::from_iter(form.split(' '))) {
            let most = most_words.entry(words[0].to_owned()).or_default();
            *most = words.len().max(*most);
        }
        Self { classes, by_form, most_words }
    }

    /// Reads `classes.parquet`.
    pub fn read(path: &Path) -> Result<Self> {
        table::read(path).map(Self::new)
    }

    /// COCO's 80 classes, with their synonyms and the kinds of person.
    pub fn coco() -> Result<Self> {
        let person = |name: &str| join::Listed { name: name.to_owned(), parent: Some("person".to_owned()) };
        join::join(&join::coco_names(), &["man", "woman", "boy", "girl"].map(person), join::Entries::built_in()?, None)
            .map(Self::new)
    }

    /// The rows, in the order of their ids.
    pub fn rows(&self) -> &[Class] {
        &self.classes
    }

    /// Every id.
    pub fn ids(&self) -> impl Iterator<Item = ClassId> + use<> {
        (0..self.classes.len()).map(ClassId)
    }

    /// The class that `name` means, as a name, a spoken form, a synonym or a plural.
    /// Letter case, underscores and a bracket such as that of `Bat (Animal)` do not count.
    pub fn find(&self, name: &str) -> Option<ClassId> {
        self.by_form.get(name).or_else(|| self.by_form.get(&Self::normalise(name))).copied()
    }

    /// Like [`find`](Self::find), for a name that the user gave in the setting `key`.
    pub fn require(&self, name: &str, key: &str) -> Result<ClassId> {
        self.find(name)
            .ok_or_else(|| Error::setting(key, format!("`{name}` is not in the class table"), self.remedy(&[name])))
    }

    /// What to do about `unknown` names.
    pub(crate) fn remedy(&self, unknown: &[&str]) -> String {
        let near = |name: &&str| mistyped(&Self::normalise(name), self.classes.iter().map(|class| class.name.as_str()));
        match &Vec::from_iter(unknown.iter().filter_map(near))[..] {
            [] => "add each new class to the source `extra_classes`".to_owned(),
            near => format!("did you mean `{}`? A new class goes in the source `extra_classes`", near.join("`, `")),
        }
    }

    /// A name as the table writes it.
    pub fn normalise(name: &str) -> String {
        let name = name.split('(').next().unwrap_or(name).replace('_', " ").to_lowercase();
        name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
    }

    /// The class of a noun phrase: that of its longest ending in the table.
    pub fn fold(&self, mut phrase: &str) -> Option<ClassId> {
        loop {
            if let Some(&class) = self.by_form.get(phrase) {
                return Some(class);
            }
            phrase = phrase.split_once(' ')?.1;
        }
    }

    /// The last word of each form. A phrase that [folds](Self::fold) ends in one.
    pub fn last_words(&self) -> std::collections::BTreeSet<&str> {
        self.by_form.keys().filter_map(|form| form.rsplit(' ').next()).collect()
    }

    /// Whether `class` is a place or a surface, which is context for objects and no object itself.
    pub fn is_place(&self, class: ClassId) -> bool {
        self[class].parent.as_deref() == Some(PLACE) && self[class].spoken.is_empty()
    }

    /// The ids of all but the places.
    pub fn objects(&self) -> impl Iterator<Item = ClassId> {
        self.ids().filter(|&class| !self.is_place(class))
    }

    /// The objects that `tokens` name, from left to right. The longest name wins, so that
    /// "hot dog" is no dog.
    pub fn mentions(&self, tokens: &[String]) -> Vec<(ClassId, Range<usize>)> {
        let mut mentions = Vec::new();
        let mut start = 0;
        while start < tokens.len() {
            let most_words = self.most_words.get(&tokens[start]).map_or(0, |&most| most);
            let mut spans = (start + 1..=tokens.len().min(start + most_words)).rev().map(|end| start..end);
            let object = |form: String| self.by_form.get(&form).copied().filter(|&class| !self.is_place(class));
            let found = spans.find_map(|span| Some((object(tokens[span.clone()].join(" "))?, span)));
            start = found.as_ref().map_or(start + 1, |(_, span)| span.end);
            mentions.extend(found);
        }
        mentions
    }

    /// `class`, then its parent, and so on up.
    pub fn lineage(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        let parent = |&class: &ClassId| self.find(self[class].parent.as_deref()?);
        std::iter::successors(Some(class), parent).take(self.classes.len())
    }
}

impl std::ops::Index<ClassId> for ClassTable {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        &self.classes[id.0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> ClassTable {
        let class = |name: &str, synonyms: &[&str], parent: Option<&str>| Class {
            name: name.into(),
            synonyms: synonyms.iter().map(|&s| s.into()).collect(),
            plurals: vec![format!("{name}s")],
            parent: parent.map(Into::into),
            ..Class::default()
        };
        ClassTable::new(vec![
            class("dog", &["puppy"], None),
            class("hot dog", &[], None),
            class("couch", &["sofa"], None),
            class("sofa bed", &[], Some("couch")),
        ])
    }

    #[test]
    fn the_longest_name_wins() {
        let tokens: Vec<String> = "a puppy eats hot dogs on a sofa bed".split(' ').map(Into::into).collect();
        assert_eq!(table().mentions(&tokens), [(ClassId(0), 1..2), (ClassId(1), 3..5), (ClassId(3), 7..9)]);
        assert_eq!(table().fold("big hot dog"), Some(ClassId(1)));
        assert_eq!(table().fold("dog leash"), None);
    }

    #[test]
    fn names_fold_and_parents_follow() {
        let table = table();
        assert_eq!(table.find("Sofa_Bed (Furniture)"), Some(ClassId(3)));
        assert_eq!(table.lineage(ClassId(3)).collect::<Vec<_>>(), [ClassId(3), ClassId(2)]);
        assert!(table.require("cuoch", "key").unwrap_err().to_string().contains("`couch`"));
        assert!(!table.require("hot tub", "--key").unwrap_err().to_string().contains("mean"));
        assert!(table.require("x", "--key").unwrap_err().to_string().starts_with("`--key`: "));
    }
}
