//! Stanford's basic dependencies, which parsers trained on the Penn Treebank write, and spaCy's
//! variant of them, turned into Universal Dependencies.

use crate::syntax::tags::Label;
use crate::syntax::tree::Tree;

/// Gives each word of `tree` the label for its entry in `relations`, and moves heads to match.
pub(super) fn label(tree: &mut Tree, relations: &[String]) {
    for (token, relation) in tree.tokens.iter_mut().zip(relations) {
        token.label = match relation.as_str() {
            "nsubjpass" => Label::NsubjPass,
            "auxpass" => Label::AuxPass,
            "dobj" => Label::Obj,
            "dative" => Label::Iobj,
            "poss" => Label::NmodPoss,
            "possessive" => Label::Case,
            "nn" => Label::Compound,
            "num" => Label::Nummod,
            "prt" => Label::Prt,
            "mwe" => Label::Fixed,
            "neg" => Label::Advmod,
            "rcmod" | "relcl" => Label::Relcl,
            "partmod" | "vmod" | "infmod" => Label::Acl,
            "acomp" => Label::Xcomp,
            "attr" => Label::Nsubj,
            "prep" | "agent" | "pcomp" => Label::Obl,
            other => Label::nearest(other).unwrap_or_default(),
        };
    }
    for index in tree.indices() {
        let has_subject = |head: usize| tree.children(head).any(|child| relations[child] == "nsubj");
        if relations[index] == "attr" && tree[index].head.is_some_and(has_subject) {
            tree.tokens[index].label = Label::Xcomp;
        }
        if relations[index] == "pobj" {
            promote(tree, index, relations);
        }
    }
}

/// Makes the object of a preposition the head of its phrase. "Out of" is a chain of two.
fn promote(tree: &mut Tree, noun: usize, relations: &[String]) {
    while let Some(preposition) = tree[noun].head {
        for child in tree.indices() {
            if child != noun && tree[child].head == Some(preposition) {
                tree.tokens[child].head = Some(noun);
            }
        }
        let head = tree[preposition].head;
        let label = tree[preposition].label;
        let is_under_noun = head.is_some_and(|head| {
            tree[head].tag.is_noun()
                || matches!(relations[head].as_str(), "pobj" | "dobj" | "nsubj" | "nsubjpass" | "attr")
        });
        (tree.tokens[noun].head, tree.tokens[noun].label) =
            (head, if label == Label::Obl && is_under_noun { Label::Nmod } else { label });
        (tree.tokens[preposition].head, tree.tokens[preposition].label) = (Some(noun), Label::Case);
        if !head.is_some_and(|head| relations[head] == "prep" && head + 1 == preposition) {
            break;
        }
    }
}
