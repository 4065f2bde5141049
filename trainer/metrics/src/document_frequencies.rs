//! CIDEr-D with the training set's IDF: the reward of self-critical training, and the utility of MBR decoding.
//!
//! The end of a caption counts as a word here, so that stopping in mid-phrase gains nothing.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::cider::{Pool, TfIdf, idf};
use crate::ngrams::Bag;

/// An n-gram that fewer images have is not kept, and counts as unique.
const LEAST_IMAGES: u32 = 3;

/// How many training images have each n-gram. It holds hashes, and no text.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct DocumentFrequencies {
    images: u32,
    by_hash: BTreeMap<u32, u32>,
}

/// A caption's TF-IDF vector.
pub struct CiderVector(TfIdf<Bag>);

/// FNV-1a, since checkpoints store these.
fn hash(start: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(start, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn bag(tokens: &[impl AsRef<str>]) -> Bag {
    let words = tokens.iter().map(AsRef::as_ref).chain([""]);
    let words = Vec::from_iter(words.map(|word| hash(0x811c_9dc5, word.as_bytes())));
    Bag::new(&words, |before, word| hash(before, &word.to_le_bytes()))
}

impl DocumentFrequencies {
    /// From what [`images`](Self::images) and [`entries`](Self::entries) gave.
    pub fn from_entries(images: u32, entries: impl IntoIterator<Item = (u32, u32)>) -> Self {
        Self { images, by_hash: entries.into_iter().collect() }
    }

    /// The number of images counted.
    pub fn images(&self) -> u32 {
        self.images
    }

    /// Each n-gram's hash, and the number of images that have it.
    pub fn entries(&self) -> impl Iterator<Item = (u32, u32)> {
        self.by_hash.iter().map(|(&hash, &images)| (hash, images))
    }

    /// Counts one image's tokenised captions.
    pub fn add(&mut self, captions: &[Vec<String>]) {
        self.images += 1;
        let ngrams: HashSet<u32> = captions.iter().flat_map(|tokens| bag(tokens).ngrams).map(|n| n.number).collect();
        ngrams.into_iter().for_each(|ngram| *self.by_hash.entry(ngram).or_default() += 1);
    }

    /// Without the rare n-grams, which are most of them.
    #[must_use]
    pub fn pruned(mut self) -> Self {
        self.by_hash.retain(|_, images| *images >= LEAST_IMAGES);
        self
    }

    /// Weighs the n-grams of a caption.
    pub fn prepare(&self, tokens: &[impl AsRef<str>]) -> CiderVector {
        CiderVector(TfIdf::new(bag(tokens), |ngram| {
            idf(self.images.max(2), self.by_hash.get(&ngram).map_or(1, |&n| n))
        }))
    }
}

impl CiderVector {
    /// Against one reference, from 0 to 10.
    pub fn cider_d(&self, reference: &Self) -> f64 {
        self.0.cider_d(&reference.0)
    }
}

/// Many references, each with a weight. Scoring against them takes no longer for there being more.
#[derive(Default)]
pub struct CiderPool(Pool);

impl CiderPool {
    /// Counts `reference` this many times.
    pub fn add(&mut self, reference: &CiderVector, weight: f64) {
        self.0.add(&reference.0, weight);
    }

    /// The weighted sum of the scores of `caption` against each reference.
    pub fn cider_d(&self, caption: &CiderVector) -> f64 {
        self.0.cider_d(&caption.0)
    }
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;

    use super::*;

    #[test]
    fn every_image_counts() {
        let mut frequencies = DocumentFrequencies::default();
        (0..9000).for_each(|n| frequencies.add(&[tokenise(if n < 4000 { "man" } else { "hen" })]));
        assert!(frequencies.images() == 9000 && frequencies.entries().any(|(_, images)| images == 5000));
    }

    #[test]
    fn a_pool_gives_the_weighted_sum_over_its_references() {
        let texts =
            ["a hen", "a hen and a hen on a wall", "a man on a wall", "a hen on a wall", "hen", "a man and a hen"];
        let mut frequencies = DocumentFrequencies::default();
        texts.iter().for_each(|text| frequencies.add(&[tokenise(text)]));
        let references =
            Vec::from_iter((1..).map(f64::from).zip(texts.map(|text| frequencies.prepare(&tokenise(text)))));
        let mut pool = CiderPool::default();
        references.iter().for_each(|(weight, reference)| pool.add(reference, *weight));
        for text in texts.into_iter().chain(["", "a hen and a hen and a hen on a wall with a man on a wall"]) {
            let ours = frequencies.prepare(&tokenise(text));
            let expected: f64 = references.iter().map(|(weight, reference)| weight * ours.cider_d(reference)).sum();
            assert!((pool.cider_d(&ours) - expected).abs() < 1e-9, "{text}");
        }
    }

    #[test]
    fn rare_words_and_a_proper_end_earn_more() {
        let mut frequencies = DocumentFrequencies::default();
        (0..9).for_each(|n| frequencies.add(&[tokenise(if n < 6 { "a man" } else { "a hen" })]));
        let frequencies = frequencies.pruned();
        let score =
            |ours, theirs| frequencies.prepare(&tokenise(ours)).cider_d(&frequencies.prepare(&tokenise(theirs)));
        assert!((score("one hen by one man", "one hen by one man") - 10.0).abs() < 1e-9);
        assert!(score("hen x", "hen man y") > score("man x", "hen man y"));
        assert!(score("the hen", "x the hen") > score("the hen", "the hen x"));
    }
}
