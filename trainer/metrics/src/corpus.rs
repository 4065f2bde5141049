//! The captions to score: as written, as tokens, and words as numbers.

use foldhash::HashMap;
use rayon::prelude::*;

/// One image's predicted caption and human captions, as written.
#[derive(Clone, Debug, Default)]
pub struct Item {
    /// The caption to score.
    pub prediction: String,
    /// What people wrote.
    pub references: Vec<String>,
    /// Its nocaps domain.
    pub domain: Option<String>,
    /// The classes of its instance boxes.
    pub objects: Vec<String>,
}

impl Item {
    /// An image without a domain or boxes.
    pub fn new(prediction: &str, references: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            prediction: prediction.into(),
            references: references.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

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

pub(crate) fn tokenise_all(items: &[Item], tokenise: fn(&str) -> Vec<String>) -> Vec<Tokenised> {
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
