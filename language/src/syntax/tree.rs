//! A parsed sentence.

use super::tags::{Label, Tag};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Token {
    pub(crate) form: String,
    /// The base form, in lower case.
    pub(crate) lemma: String,
    pub(crate) tag: Tag,
    /// None for the root.
    pub(crate) head: Option<usize>,
    pub(crate) label: Label,
}

/// A sentence's words, each with its part of speech and its head. Heads never form a cycle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree {
    pub(crate) tokens: Vec<Token>,
}

impl std::ops::Index<usize> for Tree {
    type Output = Token;

    fn index(&self, index: usize) -> &Token {
        &self.tokens[index]
    }
}

impl Token {
    /// Whether its lemma is among `words`.
    pub(crate) fn is(&self, words: &[&str]) -> bool {
        words.contains(&self.lemma.as_str())
    }
}

impl Tree {
    pub(crate) fn indices(&self) -> std::ops::Range<usize> {
        0..self.tokens.len()
    }

    pub(crate) fn forms(&self) -> Vec<String> {
        self.tokens.iter().map(|token| token.form.clone()).collect()
    }

    pub(crate) fn children(&self, head: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.indices().filter(move |&index| self[index].head == Some(head))
    }

    /// The children of `head` that have one of `labels`.
    pub(crate) fn labelled(&self, head: usize, labels: &[Label]) -> impl DoubleEndedIterator<Item = usize> {
        self.children(head).filter(|&child| labels.contains(&self[child].label))
    }

    pub(crate) fn child(&self, head: usize, labels: &[Label]) -> Option<usize> {
        self.labelled(head, labels).next()
    }

    /// `index`, then its head, and so on up.
    pub(crate) fn ancestry(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        std::iter::successors(Some(index), |&index| self[index].head)
    }

    /// The words, with a space between each two.
    pub fn text(&self) -> String {
        self.forms().join(" ")
    }
}
