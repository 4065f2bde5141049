//! The n-grams of captions, each numbered once for all the metrics and groups.

use foldhash::HashMap;

use crate::corpus::Lexicon;

pub(crate) const MAX_ORDER: usize = 4;

/// A caption's n-grams.
pub(crate) struct Bag {
    /// In words.
    pub(crate) length: usize,
    /// Ordered by number, so that sums over them give the same bits on every run.
    pub(crate) ngrams: Vec<Counted>,
}

#[derive(Clone, Copy)]
pub(crate) struct Counted {
    pub(crate) number: u32,
    /// One less than its words.
    pub(crate) order: u8,
    pub(crate) times: u32,
}

pub(crate) struct Ngrams {
    lexicon: Lexicon,
    /// From the number of all but the last word, and that word.
    numbers: HashMap<(u32, u32), u32>,
}

impl Ngrams {
    /// With room for captions of this many `tokens` in all, which have about as many different n-grams.
    pub(crate) fn for_tokens(tokens: usize) -> Self {
        Self { lexicon: Lexicon::default(), numbers: HashMap::with_capacity_and_hasher(tokens, Default::default()) }
    }

    pub(crate) fn len(&self) -> usize {
        self.numbers.len()
    }

    pub(crate) fn bag(&mut self, tokens: &[String]) -> Bag {
        // coco-caption's BLEU and CIDEr split at the no-break space of "1 1/2", and its ROUGE does not.
        let mut words = Vec::with_capacity(tokens.len());
        for token in tokens {
            if token.is_ascii() {
                words.push(self.lexicon.number(token));
            } else {
                words.extend(token.split('\u{a0}').map(|word| self.lexicon.number(word)));
            }
        }
        Bag::new(&words, |before, word| {
            let next = self.numbers.len() as u32;
            *self.numbers.entry((before, word)).or_insert(next)
        })
    }
}

impl Bag {
    /// `number` gives an n-gram's number from that of all but its last word, and that word.
    pub(crate) fn new(words: &[u32], mut number: impl FnMut(u32, u32) -> u32) -> Self {
        let mut found = Vec::with_capacity(MAX_ORDER * words.len());
        found.extend(words.iter().map(|&word| (number(u32::MAX, word), 0)));
        // An order at a time, so that no look-up waits for the one before it.
        let mut shorter = 0;
        for order in 1..MAX_ORDER.min(words.len()) {
            let next = found.len();
            for (start, &word) in words[order..].iter().enumerate() {
                found.push((number(found[shorter + start].0, word), order as u8));
            }
            shorter = next;
        }
        found.sort_unstable();
        let counted = |run: &[(u32, u8)]| Counted { number: run[0].0, order: run[0].1, times: run.len() as u32 };
        let mut ngrams = Vec::with_capacity(found.len());
        ngrams.extend(found.chunk_by(PartialEq::eq).map(counted));
        Self { length: words.len(), ngrams }
    }

    pub(crate) fn times(&self, number: u32) -> u32 {
        self.ngrams.binary_search_by_key(&number, |ngram| ngram.number).map_or(0, |index| self.ngrams[index].times)
    }
}
