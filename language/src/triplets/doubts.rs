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

/// Whether the clause at `index` is not said of the noun above it, as in "the time to feed the cat" and "a ban on
/// feeding cats", or is prevented, as in "stop the dog from chasing cats".
fn is_unasserted(tree: &Tree, index: usize) -> bool {
    let is_marked = |words| tree.labelled(index, &[Label::Mark]).any(|mark| tree[mark].is(words));
    let has_subject = tree.child(index, &[Label::Nsubj, Label::NsubjPass]).is_some();
    tree[index].tag.is_verb()
        && !has_subject
        && match tree[index].label {
            Label::Acl => is_marked(&["to", "of", "on", "about"]),
            _ => is_marked(&["from"]),
        }
}

pub(crate) fn is_doubtful(tree: &Tree, link: &Link) -> bool {
    let verb_above = |noun: usize| tree.ancestry(noun).find(|&word| tree[word].tag.is_verb());
    let determiner_is = |noun: usize, words| tree.child(noun, &[Label::Det]).is_some_and(|word| tree[word].is(words));
    let is_placed = verb_above(link.subject).is_some_and(|verb| tree[verb].is(PLACING));
    let is_vague =
        [link.subject, link.object].into_iter().any(|noun| tree[noun].is(&["something", "anything", "everything"]));
    let is_of_a_verb = !link.verb.is_empty() && !matches!(link.reading, Reading::Genitive | Reading::Of);
    let is_unasserted = is_of_a_verb && verb_above(link.object).is_some_and(|verb| is_unasserted(tree, verb));
    let has_unit =
        |noun: usize| tree.child(noun, &[Label::Nummod]).is_some_and(|n| tree[n].form.starts_with(char::is_numeric));
    let is_measure = [link.subject, link.object].into_iter().any(|noun| tree[noun].tag == Tag::Noun && has_unit(noun));
    is_measure
        || is_vague
        || is_unasserted
        || match (link.reading, link.preposition.as_str()) {
            (Reading::ObjectPlace, _) => !is_placed,
            (Reading::Modifier | Reading::Predicate, words) => matches!(words, "to" | "for" | "about" | "of"),
            (Reading::Of, _) => {
                // "A lemon of a car" and "this mountain of a man" are likenesses too.
                let is_a_figure = determiner_is(link.object, &["a", "an", "this", "that"])
                    && determiner_is(link.subject, &["a", "an"]);
                is_a_figure || tree[link.object].is(LIKENESSES)
            }
            _ => false,
        }
}
