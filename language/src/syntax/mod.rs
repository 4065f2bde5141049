//! From words to a labelled dependency tree: tagger, lemmatiser, parser and labeller.

pub(crate) mod labeller;
pub(crate) mod lemmatiser;
mod stack;
pub(crate) mod tagger;
pub(crate) mod tags;
pub(crate) mod transitions;
pub(crate) mod tree;
pub(crate) mod word;
