//! Which things a noun phrase stands for, and the preposition that introduces it.

use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::Tree;

/// "A herd of zebras" stands for the zebras.
const QUANTITIES: &[&str] = &[
    "amount",
    "array",
    "assortment",
    "batch",
    "bit",
    "bouquet",
    "bunch",
    "bundle",
    "chunk",
    "clump",
    "cluster",
    "collection",
    "couple",
    "crowd",
    "dozen",
    "fleet",
    "flock",
    "group",
    "half",
    "handful",
    "heap",
    "herd",
    "hundred",
    "kind",
    "line",
    "load",
    "loaf",
    "lot",
    "number",
    "pack",
    "pair",
    "patch",
    "piece",
    "pile",
    "plenty",
    "portion",
    "row",
    "series",
    "set",
    "sheet",
    "slice",
    "sort",
    "stack",
    "swarm",
    "team",
    "thousand",
    "type",
    "variety",
];
/// Nouns that are part of a preposition, as in "on top of".
const PLACES: &[&str] = &[
    "back", "base", "bottom", "center", "centre", "corner", "edge", "end", "foot", "front", "inside", "left", "middle",
    "midst", "outside", "rear", "right", "side", "surface", "top",
];

/// The noun of an "of" phrase under `noun`.
fn of_phrase(tree: &Tree, noun: usize) -> Option<usize> {
    let has_of = |&child: &usize| tree.child(child, &[Label::Case]).is_some_and(|case| tree[case].lemma == "of");
    tree.labelled(noun, &[Label::Nmod, Label::Obl]).find(has_of)
}

fn is_quantity(tree: &Tree, index: usize) -> bool {
    tree[index].is(QUANTITIES) || matches!(tree[index].tag, Tag::Number | Tag::Determiner | Tag::Adjective)
}

fn is_place(tree: &Tree, index: usize) -> bool {
    tree[index].is(PLACES)
        && tree.child(index, &[Label::Case]).is_some()
        && tree.child(index, &[Label::NmodPoss]).is_none()
}

/// Whether `index` is the "of" phrase of a quantity or a place, and so says nothing of its head.
pub(super) fn replaces_its_head(tree: &Tree, index: usize) -> bool {
    let head = tree[index].head.filter(|&head| of_phrase(tree, head) == Some(index));
    head.is_some_and(|head| is_quantity(tree, head) || is_place(tree, head))
}

/// The noun that a relative pronoun stands for.
pub(super) fn antecedent(tree: &Tree, pronoun: usize) -> Option<usize> {
    let is_relative = matches!(tree[pronoun].tag, Tag::Which | Tag::Who | Tag::Whose) || tree[pronoun].lemma == "that";
    let clause =
        tree.ancestry(pronoun).take(3).find(|&index| tree[index].label == Label::Relcl).filter(|_| is_relative);
    tree[clause?].head
}

/// The nouns that the phrase at `index` names by itself: none for a personal pronoun.
pub(crate) fn things(tree: &Tree, index: usize) -> Vec<usize> {
    if let Some(noun) = antecedent(tree, index).filter(|&noun| tree[noun].tag.is_noun() && noun < index) {
        return things(tree, noun);
    }
    match of_phrase(tree, index).filter(|&inner| replaces_its_head(tree, inner) && inner > index) {
        Some(inner) => {
            let if_noun = |noun: usize| Vec::from_iter(tree[noun].tag.is_noun().then_some(noun));
            let innermost = std::iter::successors(Some(inner), |&noun| {
                of_phrase(tree, noun).filter(|&n| replaces_its_head(tree, n))
            });
            innermost.last().into_iter().flat_map(|noun| conjuncts(tree, noun)).flat_map(if_noun).collect()
        }
        None => Vec::from_iter(tree[index].tag.is_noun().then_some(index)),
    }
}

/// `index` and the nouns joined to it, except those that have a preposition or a clause of their own, and those that are
/// denied, as in "cream, not milk".
fn conjuncts(tree: &Tree, index: usize) -> impl Iterator<Item = usize> {
    let stands_alone = move |&other: &usize| {
        tree.child(other, &[Label::Case, Label::Cop, Label::Nsubj]).is_some()
            || tree.children(other).any(|word| tree[word].is(&["not"]))
    };
    std::iter::once(index).chain(tree.labelled(index, &[Label::Conj]).filter(move |other| !stands_alone(other)))
}

/// [`things`], for the phrase and all that are joined to it.
pub(super) fn all_things(tree: &Tree, index: usize) -> Vec<usize> {
    conjuncts(tree, index).flat_map(|noun| things(tree, noun)).collect()
}

/// The things that a `modifier` of `noun` describes: those joined to it as well, if it follows them.
pub(super) fn modified(tree: &Tree, noun: usize, modifier: usize) -> Vec<usize> {
    conjuncts(tree, noun)
        .filter(|&other| other == noun || other < modifier)
        .flat_map(|noun| things(tree, noun))
        .collect()
}

/// The whole preposition before the phrase at `index`, such as "next to" or "in front of".
pub(super) fn preposition(tree: &Tree, index: usize) -> Option<String> {
    let cases = tree.labelled(index, &[Label::Case]).filter(|&case| tree[case].tag != Tag::Genitive);
    // In "parked next to a wall", the first word may hang on the noun or on the verb.
    let leading = |case: usize| {
        let is_loose = |word: &usize| {
            let is_adverb = matches!(tree[*word].label, Label::Advmod | Label::Amod) && tree[index].head != Some(*word);
            is_adverb && tree[*word].is(&["next", "close", "adjacent"]) && tree[case].lemma == "to"
        };
        case.checked_sub(1).filter(is_loose)
    };
    let parts =
        cases.flat_map(|case| leading(case).into_iter().chain([case]).chain(tree.labelled(case, &[Label::Fixed])));
    let mut words: Vec<String> = parts.map(|part| tree[part].form.to_lowercase()).collect();
    if !words.is_empty() && is_place(tree, index) && of_phrase(tree, index).is_some() {
        words.extend([tree[index].lemma.clone(), "of".to_owned()]);
    }
    (!words.is_empty()).then(|| words.join(" "))
}
