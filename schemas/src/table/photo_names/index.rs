//! Finds the photos that a name may mean, in a time that does not grow with their number.

use std::collections::{HashMap, HashSet};

use super::PhotoName;

/// Some names, by each ending of their paths.
pub struct NameIndex<'a> {
    names: &'a [PhotoName],
    /// The names whose folders end with these.
    by_tail: HashMap<(Stem<'a>, &'a [String]), Vec<usize>>,
    /// The outermost folder of each name that has one.
    top_folders: HashSet<&'a str>,
}

/// What two names must share besides their folders. A tool that adds a hash also rewrites spaces and dots, so beside
/// such a name only letters and digits count.
#[derive(Clone, Eq, Hash, PartialEq)]
enum Stem<'a> {
    Plain(&'a str),
    PlainLetters(String),
    Hashed(&'a str, String),
    AnyHashed(String),
}

fn letters(name: &PhotoName) -> String {
    name.loose_stem.replace(|character: char| !character.is_alphanumeric(), "")
}

impl<'a> NameIndex<'a> {
    /// Indexes `names`.
    pub fn new(names: &'a [PhotoName]) -> Self {
        let mut by_tail = HashMap::<_, Vec<usize>>::new();
        for (index, name) in names.iter().enumerate() {
            let stems = match &name.tool_hash {
                Some(hash) => [Stem::Hashed(hash, letters(name)), Stem::AnyHashed(letters(name))],
                None => [Stem::Plain(&name.loose_stem), Stem::PlainLetters(letters(name))],
            };
            for stem in stems {
                for start in 0..=name.folders.len() {
                    by_tail.entry((stem.clone(), &name.folders[start..])).or_default().push(index);
                }
            }
        }
        let top_folders = names.iter().filter_map(|name| Some(name.folders.first()?.as_str())).collect();
        Self { names, by_tail, top_folders }
    }

    /// The places of the names that `wanted` fits best. One path must end with the other.
    pub fn candidates(&self, wanted: &PhotoName) -> Vec<usize> {
        let stems = match &wanted.tool_hash {
            Some(hash) => [Stem::Hashed(hash, letters(wanted)), Stem::PlainLetters(letters(wanted))],
            None => [Stem::Plain(&wanted.loose_stem), Stem::AnyHashed(letters(wanted))],
        };
        let mut found = stems.iter().find_map(|stem| self.with_most_folders(stem, wanted)).unwrap_or_default();
        let preferences: [&dyn Fn(&PhotoName) -> bool; 4] = [
            &|name| name.spelling == wanted.spelling,
            &|name| name.stem == wanted.stem,
            &|name| name.ending == wanted.ending,
            // A name without folders may have been cut from any path, but that is no reason to pass over its equal.
            &|name| name.folders.len() == wanted.folders.len() && wanted.tool_hash.is_none(),
        ];
        for is_preferred in preferences {
            if found.len() > 1 && found.iter().any(|&index| is_preferred(&self.names[index])) {
                found.retain(|&index| is_preferred(&self.names[index]));
            }
        }
        found
    }

    fn with_most_folders(&self, stem: &Stem, wanted: &PhotoName) -> Option<Vec<usize>> {
        let ending_with = |start: usize| self.by_tail.get(&(stem.clone(), &wanted.folders[start..]));
        let shorter = |start: usize| {
            // Where there is a folder `dogs`, `dogs/1.jpg` is in it or nowhere.
            let tail = ending_with(start).filter(|_| !self.top_folders.contains(&*wanted.folders[start - 1]))?;
            let is_whole = |&index: &usize| self.names[index].folders.len() == wanted.folders.len() - start;
            Some(Vec::from_iter(tail.iter().copied().filter(is_whole))).filter(|whole| !whole.is_empty())
        };
        ending_with(0).cloned().or_else(|| (1..=wanted.folders.len()).find_map(shorter))
    }
}
