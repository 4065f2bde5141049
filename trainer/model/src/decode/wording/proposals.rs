//! The user's own triplets, as statements that a caption could make.

use std::collections::{HashMap, HashSet};

use mcnoc_language::phrases::{noun_phrases, relation_forms};
use mcnoc_language::tokenise;
use mcnoc_schemas::table::FeatureMatrix;
use mcnoc_schemas::{ClassId, ClassTable};

/// What a decoder needs to word captions as a manual does.
pub struct Proposals {
    by_class: HashMap<ClassId, Vec<Proposal>>,
    /// The photo tokens of a plain grey picture, against which a photo's are weighed.
    pub(super) blank_tokens: FeatureMatrix,
}

/// A triplet, seen from one of its two names.
pub(super) struct Proposal {
    pub(super) triplet: [String; 3],
    /// Whether that name is its subject.
    pub(super) is_of_subject: bool,
}

/// One way to say a proposal, without the name that it is seen from.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Phrase {
    pub(super) relation: Vec<String>,
    /// The triplet's other name, with any article.
    pub(super) other: Vec<String>,
    pub(super) follows_name: bool,
}

impl Proposals {
    /// `triplets` are in the user's own words. One name of each must be among `classes` for it to be proposed.
    pub fn new(triplets: &[[String; 3]], classes: &ClassTable, blank_tokens: FeatureMatrix) -> Self {
        let mut by_class = HashMap::<_, Vec<_>>::new();
        let mut seen = HashSet::new();
        for triplet @ [subject, _, object] in triplets.iter().filter(|&triplet| seen.insert(triplet)) {
            for (name, is_of_subject) in [(subject, true), (object, false)] {
                if let Some(class) = classes.find(name).filter(|&class| !classes.is_place(class)) {
                    by_class.entry(class).or_default().push(Proposal { triplet: triplet.clone(), is_of_subject });
                }
            }
        }
        Self { by_class, blank_tokens }
    }

    /// Every word that saying `triplet` may need.
    pub fn words_of(triplet: &[String; 3]) -> Vec<String> {
        let phrases = [true, false].map(|is_of_subject| Proposal { triplet: triplet.clone(), is_of_subject }.phrases());
        phrases.into_iter().flatten().flat_map(|phrase| [phrase.relation, phrase.other]).flatten().collect()
    }

    pub(super) fn of(&self, class: ClassId) -> &[Proposal] {
        self.by_class.get(&class).map_or(&[], Vec::as_slice)
    }
}

impl Proposal {
    pub(super) fn other(&self) -> &str {
        &self.triplet[if self.is_of_subject { 2 } else { 0 }]
    }

    pub(super) fn phrases(&self) -> Vec<Phrase> {
        let with = |relation: String| {
            noun_phrases(self.other()).into_iter().map(move |other| Phrase {
                relation: tokenise(&relation),
                other: tokenise(&other),
                follows_name: self.is_of_subject,
            })
        };
        relation_forms(&self.triplet[1]).into_iter().flat_map(with).collect()
    }
}

impl Phrase {
    /// Whether one caption cannot have both: they would stand before the name, say one noun twice, or put it in two places.
    pub(super) fn competes_with(&self, other: &Self) -> bool {
        let is_a_place = self.relation.last().is_some_and(|word| ["in", "on"].contains(&word.as_str()));
        !(self.follows_name || other.follows_name)
            || self.other.last() == other.other.last()
            || (is_a_place && self.follows_name && other.follows_name && self.relation == other.relation)
    }

    /// With `name`, which is a noun phrase, in its place.
    pub(super) fn about(&self, name: &[String]) -> Vec<String> {
        let parts =
            if self.follows_name { [name, &self.relation, &self.other] } else { [&self.other, &self.relation, name] };
        parts.concat()
    }
}

/// The ways to say all of `phrases` of `name`: in each order, and with or without an "and" before the last. At most one
/// may stand before the name.
pub(super) fn arrangements(name: &[String], phrases: &[&Phrase]) -> Vec<Vec<String>> {
    let (after, before): (Vec<&Phrase>, Vec<&Phrase>) = phrases.iter().partition(|phrase| phrase.follows_name);
    let start = before.first().map_or_else(|| name.to_vec(), |phrase| phrase.about(name));
    let mut sentences = Vec::new();
    arrange(start, None, &after, &mut sentences);
    sentences
}

fn arrange(start: Vec<String>, last: Option<&Phrase>, rest: &[&Phrase], sentences: &mut Vec<Vec<String>>) {
    let and = ["and".to_owned()];
    for (index, &phrase) in rest.iter().enumerate() {
        let others = [&rest[..index], &rest[index + 1..]].concat();
        let joints = match last {
            Some(last) if last.relation == phrase.relation => vec![and.to_vec()],
            Some(_) if others.is_empty() => vec![phrase.relation.clone(), [&and, &phrase.relation[..]].concat()],
            _ => vec![phrase.relation.clone()],
        };
        for joint in joints {
            arrange([&start[..], &joint, &phrase.other].concat(), Some(phrase), &others, sentences);
        }
    }
    if rest.is_empty() {
        sentences.push(start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phrases_are_tried_in_each_order_and_share_a_relation() {
        let phrase = |relation, other, follows_name| Phrase {
            relation: tokenise(relation),
            other: tokenise(other),
            follows_name,
        };
        let [oars, sail] = ["oars", "a sail"].map(|other| phrase("with", other, true));
        let [moored, towed] = [phrase("moored at", "a pier", true), phrase("towing", "a tug", false)];
        let said = |phrases: &[&Phrase]| {
            Vec::from_iter(arrangements(&tokenise("a dory"), phrases).iter().map(|words| words.join(" ")))
        };
        assert_eq!(said(&[&oars, &sail]), ["a dory with oars and a sail", "a dory with a sail and oars"]);
        assert_eq!(said(&[&oars, &towed]), ["a tug towing a dory with oars"]);
        assert!(
            !oars.competes_with(&sail) && phrase("on", "a lake", true).competes_with(&phrase("on", "a beach", true))
        );
        let both = said(&[&oars, &moored]);
        assert!(both.len() == 4 && both.contains(&"a dory with oars moored at a pier".to_owned()), "{both:?}");
    }
}
