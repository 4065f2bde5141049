//! The subjects, objects and voice of a predicate, where the sentence leaves them unsaid too.

use super::nouns::{all_things, antecedent, modified};
use super::wearers::is_a_person;
use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::Tree;

const SUBJECTS: &[Label] = &[Label::Nsubj, Label::NsubjPass];

/// The things that the verb, adjective or prepositional phrase at `index` is said of.
pub(crate) fn subjects(tree: &Tree, index: usize) -> Vec<usize> {
    let has = |word: usize, label: Label| tree.child(word, &[label]).is_some();
    for predicate in tree.ancestry(index) {
        if let Some(subject) = tree.labelled(predicate, SUBJECTS).next_back() {
            return all_things(tree, subject);
        }
        let Some(head) = tree[predicate].head else { break };
        match tree[predicate].label {
            // A past participle takes no object, so this is the main verb, which the tagger mistook.
            Label::Acl
                if tree[predicate].tag != Tag::Gerund && has(predicate, Label::Obj) && !has(predicate, Label::Mark) =>
            {
                let top = tree.ancestry(head).last().filter(|&top| tree[top].tag.is_noun() && !has(top, Label::Cop));
                return modified(tree, top.unwrap_or(head), predicate);
            }
            Label::Acl | Label::Relcl | Label::Amod => return modified(tree, head, predicate),
            // In "he saw a dog lying on the bed", the object does the lying.
            Label::Xcomp if let Some(object) = tree.child(head, &[Label::Obj, Label::Iobj]) => {
                return all_things(tree, object);
            }
            Label::Advmod if tree[head].tag.is_noun() && tree.child(head, SUBJECTS).is_none() => {
                return modified(tree, head, predicate);
            }
            Label::Xcomp | Label::Advmod | Label::Advcl => {}
            Label::Conj if !tree[predicate].tag.is_noun() || tree.child(predicate, &[Label::Case]).is_some() => {}
            _ => break,
        }
    }
    Vec::new()
}

/// The subject that a possessive `pronoun` stands for, as "its" does for the cat in "the cat licked its paws". It must be
/// the only subject of its clause, come first, and agree with the pronoun.
pub(super) fn possessor(tree: &Tree, pronoun: usize) -> Option<usize> {
    let verb = tree.ancestry(pronoun).find(|&word| tree[word].tag.is_verb())?;
    let [subject] = subjects(tree, verb)[..] else { return None };
    let agrees = match &*tree[pronoun].form.to_lowercase() {
        "its" => tree[subject].tag == Tag::Noun && !is_a_person(&tree[subject]),
        "his" | "her" => tree[subject].tag == Tag::Noun && is_a_person(&tree[subject]),
        "their" => tree[subject].tag == Tag::Nouns,
        _ => false,
    };
    (agrees && subject < verb && verb < pronoun).then_some(subject)
}

/// The noun that a relative clause at `index` leaves out, as "the book" is in "the book she reads".
pub(super) fn gap(tree: &Tree, index: usize) -> Vec<usize> {
    let is_filled =
        tree.children(index).any(|child| antecedent(tree, child).is_some() || tree[child].tag == Tag::Where);
    let has_subject = tree
        .child(index, SUBJECTS)
        .is_some_and(|subject| tree.children(subject).all(|word| tree[word].tag != Tag::Whose));
    match tree[index].head {
        Some(head) if tree[index].label == Label::Relcl && has_subject && !is_filled => modified(tree, head, index),
        _ => Vec::new(),
    }
}

pub(super) fn is_passive(tree: &Tree, verb: usize) -> bool {
    let is_perfect = |verb: usize| tree.labelled(verb, &[Label::Aux]).any(|aux| tree[aux].is(&["have", "'ve", "'d"]));
    let shares_a_perfect = tree[verb].label == Label::Conj && tree[verb].head.is_some_and(is_perfect);
    tree.child(verb, &[Label::AuxPass, Label::NsubjPass, Label::OblAgent]).is_some()
        || (tree[verb].tag == Tag::Participle
            && tree.child(verb, &[Label::Obj]).is_none()
            && !is_perfect(verb)
            && !shares_a_perfect)
}
