//! Which words stand in a clause that denies what it says.

use crate::syntax::tags::Label;
use crate::syntax::tree::{Token, Tree};

pub(crate) const NEGATIONS: &[&str] = &[
    "not", "n't", "nt", "never", "no", "neither", "nor", "none", "nobody", "nothing", "nowhere", "without", "hardly",
    "scarcely", "isnt", "arent", "doesnt", "dont", "didnt", "wasnt", "cant", "wont",
];
const ARGUMENTS: &[Label] = &[Label::Nsubj, Label::NsubjPass, Label::Obj];

pub(super) fn is_negation(token: &Token) -> bool {
    token.is(NEGATIONS)
}

/// Whether a negation depends on `index` directly. "Not only" denies nothing.
fn is_marked(tree: &Tree, index: usize) -> bool {
    let denies = |child: usize| {
        let is_not_only = tree.tokens.get(child + 1).is_some_and(|next| next.is(&["only", "just"]));
        is_negation(&tree[child]) && !is_not_only
    };
    let through_adverb = |child: usize| {
        matches!(tree[child].label, Label::Advmod | Label::Aux | Label::Cop) && tree.children(child).any(denies)
    };
    tree.children(index).any(|child| denies(child) || through_adverb(child))
}

/// Whether what is denied of its head is not thereby denied of `index`.
fn starts_anew(tree: &Tree, index: usize) -> bool {
    let has = |labels| tree.child(index, labels).is_some();
    let is_contrast = tree.labelled(index, &[Label::Cc]).any(|word| tree[word].is(&["but", "yet"]));
    match tree[index].label {
        Label::Relcl | Label::Parataxis => true,
        Label::Conj | Label::Advcl => is_contrast || has(&[Label::Nsubj, Label::NsubjPass, Label::Aux, Label::Cop]),
        _ => false,
    }
}

/// Whether the word at `index` is in a negated clause, or under "no" or "without".
pub(super) fn is_negated(tree: &Tree, index: usize) -> bool {
    for word in tree.ancestry(index) {
        if is_marked(tree, word) || tree.labelled(word, ARGUMENTS).any(|argument| is_marked(tree, argument)) {
            return true;
        }
        if starts_anew(tree, word) {
            break;
        }
    }
    false
}
