//! How another parser, such as a neural one, gives its trees to this crate.

use rayon::prelude::*;

use crate::syntax::tags::{Label, Tag};
use crate::syntax::tree::{Token, Tree};
use crate::triplets::pairs::{is_description, may_be_a_fragment};
use crate::{Annotated, Parser, parser};

/// The syntax of a sentence as numbers, one of each kind for each word.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Analysis {
    /// Parts of speech, below [`Self::TAGS`].
    pub tags: Vec<usize>,
    /// The root has none. They form a tree.
    pub heads: Vec<Option<usize>>,
    /// Relations to those heads, below [`Self::LABELS`].
    pub labels: Vec<usize>,
}

impl Analysis {
    /// The number of the Penn Treebank's tags.
    pub const TAGS: usize = Tag::ALL.len();
    /// The number of relations.
    pub const LABELS: usize = Label::ALL.len();
    /// The relation of the root, which no other word has.
    pub const ROOT_LABEL: usize = Label::Root as usize;
    /// A longer sentence is parsed in pieces.
    pub const MOST_WORDS: usize = crate::syntax::transitions::MOST_WORDS;
}

/// A parser of whole sentences.
pub trait ProseParser: Sync {
    /// The analysis of each of `sentences`, which have from one to [`Analysis::MOST_WORDS`] words.
    fn analyse(&self, sentences: &[&[String]]) -> Vec<Analysis>;
}

/// Some text to be parsed.
#[derive(Clone, Copy)]
pub struct Passage<'a> {
    /// It may hold several sentences.
    pub text: &'a str,
    /// Whether a short phrase of it may describe a picture. A dictionary's examples never do.
    pub may_describe: bool,
}

impl<'a> From<&'a str> for Passage<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, may_describe: true }
    }
}

impl Annotated {
    /// Its words, and what the treebank says of them.
    pub fn analysed(&self) -> (Vec<String>, Analysis) {
        let tokens = &self.tree.tokens;
        let analysis = Analysis {
            tags: tokens.iter().map(|token| token.tag as usize).collect(),
            heads: tokens.iter().map(|token| token.head).collect(),
            labels: tokens.iter().map(|token| token.label as usize).collect(),
        };
        (self.tree.forms(), analysis)
    }
}

impl Parser {
    /// The trees of each of `passages`. With `prose`, that parser has every sentence but the short descriptions in lower case.
    pub fn trees_with(&self, passages: &[Passage], prose: Option<&dyn ProseParser>) -> Vec<Vec<Tree>> {
        let Some(prose) = prose else { return passages.par_iter().map(|passage| self.trees(passage.text)).collect() };
        let sentences: Vec<Vec<Vec<String>>> =
            passages.par_iter().map(|passage| parser::sentences(passage.text)).collect();
        let with_passages = sentences.iter().zip(passages);
        let (all, may_describe): (Vec<&[String]>, Vec<bool>) = with_passages
            .flat_map(|(of_text, passage)| of_text.iter().map(|forms| (&forms[..], passage.may_describe)))
            .unzip();
        let description = |(forms, may_describe): (&&[String], bool)| {
            (may_describe && may_be_a_fragment(forms)).then(|| self.parse(forms)).filter(is_description)
        };
        let descriptions: Vec<Option<Tree>> = all.par_iter().zip(may_describe).map(description).collect();
        let others = all.iter().zip(&descriptions).filter(|(_, tree)| tree.is_none()).map(|(&forms, _)| forms);
        let mut others = self.parse_with(&Vec::from_iter(others), prose).into_iter();
        let mut trees = descriptions.into_iter().filter_map(|tree| tree.or_else(|| others.next()));
        sentences.iter().map(|of_text| trees.by_ref().take(of_text.len()).collect()).collect()
    }

    /// The tree that `prose` gives each of `sentences`, with lemmas.
    pub(crate) fn parse_with(&self, sentences: &[&[String]], prose: &dyn ProseParser) -> Vec<Tree> {
        let tree = |(forms, Analysis { tags, heads, labels }): (&&[String], Analysis)| {
            let token = |(index, form): (usize, &String)| {
                let tag = Tag::ALL[tags[index]];
                let lemma = self.syntax.lemmatiser.lemma(form, tag);
                Token { form: form.clone(), lemma, tag, head: heads[index], label: Label::ALL[labels[index]] }
            };
            Tree { tokens: forms.iter().enumerate().map(token).collect() }
        };
        sentences.par_iter().zip(prose.analyse(sentences)).map(tree).collect()
    }
}
