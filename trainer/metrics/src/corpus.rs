//! Tokenised captions, and words as numbers.

use foldhash::HashMap;
use mcnoc_language::tokenise;
use rayon::prelude::*;

use crate::Item;

/// One image's captions, each in some form.
pub(crate) struct Captions<T> {
    pub(crate) prediction: T,
    pub(crate) references: Vec<T>,
}

/// Captions as coco-caption's tokens.
pub(crate) type Tokenised = Captions<Vec<String>>;

impl<T> Captions<T> {
    pub(crate) fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Captions<U> {
        Captions { prediction: convert(&self.prediction), references: self.references.iter().map(convert).collect() }
    }
}

pub(crate) fn tokenise_all(items: &[Item]) -> Vec<Tokenised> {
    let tokenised = |item: &Item| Captions {
        prediction: tokenise(&item.prediction),
        references: item.references.iter().map(|reference| tokenise(reference)).collect(),
    };
    items.par_iter().map(tokenised).collect()
}

/// Numbers words from 0, in the order that they are met.
#[derive(Default)]
pub(crate) struct Lexicon {
    numbers: HashMap<String, u32>,
    pub(crate) words: Vec<String>,
}

impl Lexicon {
    pub(crate) fn number(&mut self, word: &str) -> u32 {
        self.find(word).unwrap_or_else(|| {
            self.numbers.insert(word.to_owned(), self.words.len() as u32);
            self.words.push(word.to_owned());
            self.words.len() as u32 - 1
        })
    }

    pub(crate) fn find(&self, word: &str) -> Option<u32> {
        self.numbers.get(word).copied()
    }
}
