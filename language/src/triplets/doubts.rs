//! Links that are too often wrong in running text, where no scorer checks the rules.

use super::links::{Link, Reading};
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::Tree;

/// After these verbs a phrase says where the object is. After "tear", as in "he tore his coat on a nail", it does not.
const PLACING: &[&str] = &[
    "add", "arrange", "balance", "bake", "carry", "cook", "dip", "drape", "drop", "find", "grow", "hang", "have",
    "hide", "hold", "insert", "keep", "lay", "lean", "leave", "load", "mount", "pack", "park", "pile", "place",
    "plant", "pour", "put", "rest", "see", "serve", "set", "slip", "spread", "sprinkle", "stack", "stick", "store",
    "stuff", "throw", "tie", "toss", "tuck", "wear", "wrap",
];
/// "A picture of a whale" is no part of the whale.
const LIKENESSES: &[&str] = &[
    "drawing",
    "figure",
    "image",
    "model",
    "painting",
    "photo",
    "photograph",
    "picture",
    "poster",
    "sculpture",
    "statue",
];

pub(crate) fn is_doubtful(tree: &Tree, link: &Link) -> bool {
    let verb_above = |noun: usize| tree.ancestry(noun).find(|&word| tree[word].tag.is_verb());
    let is_an_object = tree[link.subject].label == Label::Obj;
    let is_placed = verb_above(link.subject).is_some_and(|verb| tree[verb].is(PLACING));
    let is_determined = tree.child(link.object, &[Label::Det, Label::NmodPoss]).is_some();
    let has_unit =
        |noun: usize| tree.child(noun, &[Label::Nummod]).is_some_and(|n| tree[n].form.starts_with(char::is_numeric));
    let is_measure = [link.subject, link.object].into_iter().any(|noun| tree[noun].tag == Tag::Noun && has_unit(noun));
    is_measure
        || match (link.reading, link.preposition.as_str()) {
            (Reading::ObjectPlace, _) => !is_placed,
            // In "he shot the deer with his gun", the phrase may belong to the verb, wherever it was attached.
            (Reading::Modifier, "with") => is_an_object && is_determined,
            (Reading::Modifier | Reading::Predicate, words) => matches!(words, "to" | "for" | "about" | "of"),
            (Reading::Of, _) => tree[link.object].is(LIKENESSES),
            _ => false,
        }
}
