//! Base forms, by the longest ending for which an edit was learned.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::tags::Tag;

/// Stands before a word, so that a rule can hold for the whole word alone.
const START: char = '^';
/// An ending shorter than a whole word needs this many words to make a rule.
const LEAST_WORDS: usize = 2;

/// How many bytes to take off the end, and what to put there.
type Edit = (usize, String);

/// For each inflection, the edit of each ending that differs from the next shorter ending's.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Lemmatiser([BTreeMap<String, Edit>; 5]);

fn inflection(tag: Tag) -> Option<usize> {
    match tag {
        Tag::Nouns => Some(0),
        Tag::ThirdPerson => Some(1),
        Tag::Gerund => Some(2),
        Tag::Past | Tag::Participle => Some(3),
        Tag::Present | Tag::Verb => Some(4),
        _ => None,
    }
}

/// From longest to shortest.
fn endings(word: &str) -> impl Iterator<Item = &str> {
    word.char_indices().map(|(start, _)| &word[start..])
}

fn edit_of<'r>(rules: &'r BTreeMap<String, Edit>, word: &str) -> Option<&'r Edit> {
    endings(word).find_map(|ending| rules.get(ending))
}

fn most_frequent<T: Clone>(counts: &BTreeMap<T, usize>) -> Option<(T, usize)> {
    counts.iter().rev().max_by_key(|(_, count)| **count).map(|(item, count)| (item.clone(), *count))
}

impl Lemmatiser {
    /// Learns from forms with their tags and lemmas.
    pub(crate) fn fit<'a>(examples: impl Iterator<Item = (&'a str, Tag, &'a str)>) -> Self {
        let mut seen: [BTreeMap<String, BTreeMap<Edit, usize>>; 5] = Default::default();
        for (form, tag, lemma) in examples {
            let (Some(kind), form) = (inflection(tag), form.to_lowercase()) else { continue };
            let shared: usize =
                form.chars().zip(lemma.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
            let edit = (form.len() - shared, lemma[shared..].to_owned());
            *seen[kind].entry(format!("{START}{form}")).or_default().entry(edit).or_default() += 1;
        }
        Self(seen.each_ref().map(Self::rules))
    }

    fn rules(words: &BTreeMap<String, BTreeMap<Edit, usize>>) -> BTreeMap<String, Edit> {
        let mut votes: BTreeMap<&str, BTreeMap<Edit, usize>> = BTreeMap::new();
        for (word, (edit, _)) in words.iter().filter_map(|(word, edits)| Some((word, most_frequent(edits)?))) {
            for ending in endings(word) {
                *votes.entry(ending).or_default().entry(edit.clone()).or_default() += 1;
            }
        }
        let mut rules = BTreeMap::new();
        for (length, ending) in votes.keys().map(|&ending| (ending.len(), ending)).collect::<BTreeSet<_>>() {
            let Some((edit, count)) = most_frequent(&votes[ending]) else { continue };
            let inherited = edit_of(&rules, ending).cloned().unwrap_or_default();
            let beats_it = count > votes[ending].get(&inherited).copied().unwrap_or(0);
            if beats_it && edit.0 <= length && (count >= LEAST_WORDS || ending.starts_with(START)) {
                rules.insert(ending.to_owned(), edit);
            }
        }
        rules
    }

    /// The base form of a noun or a verb, and any other word as it is, in lower case.
    pub(crate) fn lemma(&self, form: &str, tag: Tag) -> String {
        let word = form.to_lowercase();
        let edited = inflection(if tag == Tag::Names { Tag::Nouns } else { tag }).and_then(|kind| {
            let (cut, added) = edit_of(&self.0[kind], &format!("{START}{word}"))?;
            Some(word.get(..word.len().checked_sub(*cut)?)?.to_owned() + added)
        });
        edited.filter(|lemma| !lemma.is_empty()).unwrap_or(word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endings_carry_over_to_new_words_and_exceptions_do_not() {
        let known = "cats:cat dogs:dog cups:cup ties:tie bees:bee cities:city ponies:pony geese:goose";
        let pairs = known.split(' ').filter_map(|pair| pair.split_once(':'));
        let lemmatiser = Lemmatiser::fit(pairs.map(|(form, lemma)| (form, Tag::Nouns, lemma)));
        let lemmas =
            ["Orcas", "puppies", "ties", "geese", "cheese", "s"].map(|form| lemmatiser.lemma(form, Tag::Nouns));
        assert_eq!(lemmas, ["orca", "puppy", "tie", "goose", "cheese", "s"]);
        assert_eq!(lemmatiser.lemma("bus", Tag::Noun), "bus");
    }
}
