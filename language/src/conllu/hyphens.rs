//! Joins the words that a treebank has parted at their hyphens. Our tokeniser keeps them whole, and a T-shirt is no shirt
//! that has a T.

use crate::syntax::tags::Tag;
use crate::syntax::tree::{Token, Tree};

/// `tree`, with one token for each word that `text` writes with hyphens. The part nearest to the root speaks for the word.
pub(super) fn joined(tree: Tree, text: &str) -> Tree {
    let is_joint = |index: usize| {
        let written = || String::from_iter(tree.tokens[index - 1..=index + 1].iter().map(|token| token.form.as_str()));
        tree[index].tag == Tag::Hyphen && (1..tree.tokens.len() - 1).contains(&index) && text.contains(&written())
    };
    let indices = Vec::from_iter(tree.indices());
    let words = Vec::from_iter(indices.chunk_by(|&before, &after| is_joint(before) || is_joint(after)));
    let word_of = Vec::from_iter(words.iter().enumerate().flat_map(|(word, parts)| parts.iter().map(move |_| word)));
    let token = |parts: &&[usize]| {
        let last = parts[parts.len() - 1];
        let main = parts.iter().copied().min_by_key(|&part| tree.ancestry(part).count()).unwrap_or(last);
        let start = String::from_iter(parts[..parts.len() - 1].iter().map(|&part| tree[part].form.as_str()));
        let ending = if main == last { tree[last].lemma.clone() } else { tree[last].form.to_lowercase() };
        Token {
            lemma: start.to_lowercase() + &ending,
            form: start + &tree[last].form,
            head: tree[main].head.map(|head| word_of[head]),
            ..tree[main].clone()
        }
    };
    Tree { tokens: words.iter().map(token).collect() }
}
