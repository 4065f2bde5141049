//! The words of a relation: a verb, a preposition, or one after the other.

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
