//! Joins class lists by their names and synonyms.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{PLACE, UserObject};
use crate::table::Class;
use crate::{ClassTable, Error, Result};
use mcnoc_language::inflect;

/// How the two public lists join.
pub const BUILT_IN: &str = include_str!("../../../../data/classes.toml");
/// The places and surfaces.
pub const PLACES: &str = include_str!("../../../../data/places.toml");
/// COCO's 80 classes, one a line, which stand in where a run has no instance boxes.
pub const COCO: &str = include_str!("../../../../data/coco-classes.txt");

/// The names in [`COCO`].
pub fn coco_names() -> Vec<String> {
    COCO.lines().map(str::to_owned).collect()
}

/// A class of a list that has no boxes.
pub struct Listed {
    /// As the list writes it.
    pub name: String,
    /// The name of the class that it is a kind of.
    pub parent: Option<String>,
}

/// A file in the layout of `data/classes.toml`.
pub struct Entries {
    path: PathBuf,
    by_name: BTreeMap<String, Entry>,
}

#[derive(Clone, Default)]
struct Entry {
    spoken: Option<Vec<String>>,
    synonyms: Vec<String>,
    parent: Option<String>,
}

impl Entries {
    /// The objects of `data/classes.toml`.
    pub fn built_in() -> Result<Self> {
        Self::parse("classes.toml".as_ref(), BUILT_IN)
    }

    /// Reads `text`, the content of `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let entry = |object: &UserObject| (ClassTable::normalise(&object.name), Entry::from(object));
        let by_name = UserObject::parse(path, text)?.iter().map(entry).collect();
        Ok(Self { path: path.to_owned(), by_name })
    }

    /// The name of the entry that lists `name`, or else `name` itself.
    fn canonical(&self, name: &str) -> String {
        let name = ClassTable::normalise(name);
        let lists_it = |entry: &Entry| entry.spoken.iter().flatten().chain(&entry.synonyms).any(|form| *form == name);
        let owner =
            self.by_name.iter().find(|(_, entry)| lists_it(entry)).filter(|_| !self.by_name.contains_key(&name));
        owner.map_or(name.clone(), |(owner, _)| owner.clone())
    }
}

/// The classes in order of name. `boxed` are the categories of the instance annotations.
pub fn join(boxed: &[String], listed: &[Listed], mut entries: Entries, extra: Option<Entries>) -> Result<Vec<Class>> {
    let mut names = BTreeSet::new();
    for (name, addition) in extra.iter().flat_map(|extra| extra.by_name.clone()) {
        let name = entries.canonical(&name);
        let entry = entries.by_name.entry(name.clone()).or_default();
        if addition.spoken.is_some() {
            entry.synonyms.extend(std::mem::replace(&mut entry.spoken, addition.spoken).into_iter().flatten());
        }
        entry.synonyms.extend(addition.synonyms);
        entry.parent = addition.parent.or(entry.parent.take());
        names.insert(name);
    }
    let boxed: BTreeSet<String> = boxed.iter().map(|name| entries.canonical(name)).collect();
    let mut parents = BTreeMap::new();
    for Listed { name, parent } in listed {
        let name = entries.canonical(name);
        if let Some(parent) = parent.as_deref().map(|parent| entries.canonical(parent)).filter(|parent| *parent != name)
        {
            parents.entry(name.clone()).or_insert(parent);
        }
        names.insert(name);
    }
    names.extend(boxed.iter().cloned());

    if let Some(extra) = &extra {
        for (name, parent) in extra.by_name.iter().filter_map(|(name, entry)| Some((name, entry.parent.as_ref()?))) {
            if parent != PLACE && !names.contains(&entries.canonical(parent)) {
                let problem = format!("the parent `{parent}` is no class");
                return Err(
                    Error::input(&extra.path, problem, "correct it, or give it an entry").at(format!("`{name}`"))
                );
            }
        }
    }
    let class = |name: &String| {
        let entry = entries.by_name.get(name).cloned().unwrap_or_default();
        if entry.parent.as_deref() == Some(PLACE) && !names.contains(PLACE) {
            return entry.into_place(name);
        }
        let parent =
            entry.parent.as_ref().map(|parent| entries.canonical(parent)).or_else(|| parents.get(name).cloned());
        let parent = parent.filter(|parent| names.contains(parent));
        Class { parent, boxed: boxed.contains(name), ..entry.into_class(name) }
    };
    Ok(names.iter().map(class).collect())
}

/// The built-in places, less each of their names that `classes` has a use for.
pub fn places(classes: &ClassTable) -> Result<Vec<Class>> {
    let is_free = |name: &String| classes.find(name).is_none();
    let place = |(name, mut entry): (String, Entry)| {
        entry.synonyms.retain(is_free);
        is_free(&name).then(|| entry.into_place(&name))
    };
    Ok(Entries::parse("places.toml".as_ref(), PLACES)?.by_name.into_iter().filter_map(place).collect())
}

/// The class of one object by itself, with its plurals.
pub fn new_class(object: &UserObject) -> Class {
    let name = ClassTable::normalise(&object.name);
    let entry = Entry::from(object);
    if object.is_place() {
        entry.into_place(&name)
    } else {
        Class { parent: entry.parent.clone(), ..entry.into_class(&name) }
    }
}

impl From<&UserObject> for Entry {
    fn from(object: &UserObject) -> Self {
        let normalised = |names: &Vec<String>| names.iter().map(|name| ClassTable::normalise(name)).collect();
        Self {
            spoken: object.spoken.as_ref().map(normalised),
            synonyms: normalised(&object.synonyms),
            parent: object.parent.as_deref().map(ClassTable::normalise),
        }
    }
}

impl Entry {
    fn into_class(self, name: &str) -> Class {
        let name = name.to_owned();
        let spoken = self.spoken.unwrap_or_else(|| vec![name.clone()]);
        let forms: BTreeSet<&String> = spoken.iter().chain(&self.synonyms).chain([&name]).collect();
        let plurals = forms.iter().map(|form| inflect::plural(form)).filter(|plural| !forms.contains(plural)).collect();
        Class { name, spoken, synonyms: self.synonyms, plurals, parent: None, boxed: false }
    }

    fn into_place(mut self, name: &str) -> Class {
        self.synonyms.extend(self.spoken.replace(Vec::new()).into_iter().flatten());
        Class { parent: Some(PLACE.to_owned()), ..self.into_class(name) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(extra: &str) -> Result<ClassTable> {
        let parse = |text| Entries::parse(Path::new("extra.toml"), text);
        let listed = [
            ("Couch", None),
            ("Sofa bed", Some("Couch")),
            ("Luggage and bags", None),
            ("Suitcase", Some("Luggage and bags")),
        ];
        let listed = listed.map(|(name, parent)| Listed { name: name.into(), parent: parent.map(Into::into) });
        join(&["suitcase".into(), "couch".into()], &listed, parse(BUILT_IN)?, Some(parse(extra)?)).map(ClassTable::new)
    }

    #[test]
    fn the_lists_join_and_unused_entries_stay_out() {
        let table = joined("").unwrap();
        let summary: Vec<_> = table.rows().iter().map(|c| (c.name.as_str(), c.parent.as_deref(), c.boxed)).collect();
        assert_eq!(summary, [("couch", None, true), ("sofa bed", Some("couch"), false), ("suitcase", None, true)]);
        assert_eq!(table.find("sofas"), table.find("couch"));
    }

    #[test]
    fn users_add_classes_and_synonyms() {
        let table = joined("Sofa = { synonyms = [\"Divan\"] }\nfuton = { parent = \"sofa\" }").unwrap();
        assert_eq!(table.find("divans"), table.find("couch"));
        assert_eq!(table[table.find("futon").unwrap()].parent.as_deref(), Some("couch"));
        let message = joined("futon = { parent = \"sopha\" }").unwrap_err().to_string();
        assert!(message.starts_with("extra.toml, `futon`: the parent `sopha`"), "{message}");
    }

    #[test]
    fn a_place_folds_and_is_no_mention_and_gives_way_to_a_class_of_its_name() {
        let users = joined("fence = {}\naisle = { parent = \"place\" }").unwrap();
        let table = ClassTable::new([users.rows(), &places(&users).unwrap()].concat());
        let is_place = |name| table.is_place(table.fold(name).unwrap());
        assert_eq!(["tiled floors", "ocean", "aisle", "fence"].map(is_place), [true, true, true, false]);
        let mentions = table.mentions(&mcnoc_language::tokenise("a couch on the floor by a fence"));
        assert_eq!(Vec::from_iter(mentions.iter().map(|(class, _)| &*table[*class].name)), ["couch", "fence"]);
    }

    #[test]
    fn no_built_in_name_belongs_to_two_classes() {
        let mut owners = BTreeMap::new();
        for (name, entry) in Entries::parse(Path::new(""), BUILT_IN).unwrap().by_name {
            for form in entry.spoken.into_iter().flatten().chain(entry.synonyms).chain([name.clone()]) {
                assert_eq!(*owners.entry(form).or_insert(name.clone()), name);
            }
        }
    }
}
