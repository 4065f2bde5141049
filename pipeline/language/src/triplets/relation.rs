//! The words of a relation: a verb, a preposition, or one after the other.

use crate::syntax::tags::Tag;
use crate::{Mention, Parser, Triplet};

/// A relation that starts with one of these has no verb.
const PREPOSITIONS: &[&str] = &[
    "about",
    "above",
    "across",
    "after",
    "against",
    "ahead",
    "along",
    "alongside",
    "among",
    "around",
    "at",
    "atop",
    "away",
    "before",
    "behind",
    "below",
    "beneath",
    "beside",
    "between",
    "beyond",
    "by",
    "close",
    "down",
    "for",
    "from",
    "in",
    "inside",
    "into",
    "near",
    "next",
    "of",
    "off",
    "on",
    "onto",
    "opposite",
    "out",
    "outside",
    "over",
    "past",
    "through",
    "to",
    "toward",
    "towards",
    "under",
    "underneath",
    "up",
    "upon",
    "with",
    "within",
];
/// Words that add nothing to a relation.
pub(crate) const FILLERS: &[&str] = &["a", "an", "the", "is", "are", "was", "were", "be"];

pub(crate) fn is_preposition(word: &str) -> bool {
    PREPOSITIONS.contains(&word)
}

/// A relation's verb and its preposition, either of which may be empty.
pub(crate) fn split_relation(relation: &str) -> (&str, &str) {
    let (first, rest) = relation.split_once(' ').unwrap_or((relation, ""));
    if is_preposition(first) { ("", relation) } else { (first, rest) }
}

pub(crate) fn join(first: &str, second: &str) -> String {
    [first, if first.is_empty() || second.is_empty() { "" } else { " " }, second].concat()
}

impl Parser {
    /// A triplet that a person wrote, such as ⟨Hats, are WORN BY, men⟩, in the words that parsing
    /// gives: ⟨man, wear, hat⟩. Nothing if it is negated, or a part of it is empty.
    pub fn normalise(&self, parts: [&str; 3]) -> Option<Triplet> {
        let words = |text: &str| {
            let words = text.split_whitespace().map(str::to_lowercase).filter(|word| !FILLERS.contains(&&**word));
            Some(words.collect::<Vec<_>>().join(" ")).filter(|words| !words.is_empty())
        };
        let subject = words(parts[0])?;
        let predicate = words(parts[1])?;
        let object = words(parts[2])?;
        if predicate.split(' ').any(|word| super::negation::NEGATIONS.contains(&word) || word.ends_with("n't")) {
            return None;
        }
        let lemmatiser = &self.syntax.lemmatiser;
        let (verb, preposition) = split_relation(&predicate);
        let tag = match verb {
            _ if verb.ends_with("ing") => Tag::Gerund,
            _ if verb.ends_with('s') => Tag::ThirdPerson,
            _ => Tag::Participle,
        };
        let lemma = lemmatiser.lemma(verb, tag);
        let (relation, is_reversed) = match preposition {
            "of" if verb.is_empty() => ("have".to_owned(), true),
            "by" if tag == Tag::Participle && lemma != verb => (lemma, true),
            _ => (self.wording.relation(&lemma, preposition), false),
        };
        let mention = |phrase: String| {
            let mut trees = self.trees(&format!("the {phrase}"));
            let last = trees.pop().and_then(|mut tree| tree.tokens.pop()).filter(|last| last.tag.is_noun());
            let singular = last.and_then(|last| Some(phrase.strip_suffix(&last.form)?.to_owned() + &last.lemma));
            Mention { name: singular.unwrap_or_else(|| phrase.clone()), phrase }
        };
        let (subject, object) = if is_reversed { (object, subject) } else { (subject, object) };
        Some(Triplet { subject: mention(subject), relation, object: mention(object) })
    }
}
