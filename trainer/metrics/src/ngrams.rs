//! Tokenised captions and their n-gram counts.

use std::collections::{BTreeMap, HashMap};

use mcnoc_language::tokenise;

use crate::Item;

pub(crate) const MAX_ORDER: usize = 4;

/// Tokens as numbers, which compare faster than text.
pub(crate) type Tokens = Vec<u32>;

pub(crate) struct Tokenised {
    pub(crate) prediction: Tokens,
    pub(crate) references: Vec<Tokens>,
}

pub(crate) fn tokenise_all(items: &[Item]) -> Vec<Tokenised> {
    let mut numbers: HashMap<String, u32> = HashMap::new();
    let mut number = |token: String| {
        let next = numbers.len() as u32;
        *numbers.entry(token).or_insert(next)
    };
    let mut tokens = |text: &String| tokenise(text).into_iter().map(&mut number).collect();
    let tokenised = |item: &Item| Tokenised {
        prediction: tokens(&item.prediction),
        references: item.references.iter().map(&mut tokens).collect(),
    };
    items.iter().map(tokenised).collect()
}

/// Ordered, so that sums over them give the same bits on every run.
pub(crate) fn count(tokens: &[u32], order: usize) -> BTreeMap<&[u32], usize> {
    let mut counts = BTreeMap::new();
    tokens.windows(order).for_each(|ngram| *counts.entry(ngram).or_default() += 1);
    counts
}
