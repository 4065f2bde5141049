//! CIDEr-D (Vedantam et al.).

use std::borrow::Borrow;

use crate::ngrams::{Bag, MAX_ORDER};
use crate::statistic::share;

/// The width, in words, of the Gaussian penalty on a difference in length.
const SIGMA: f64 = 6.0;

/// The weight of an n-gram that `frequency` of `images` have.
pub(crate) fn rarity(images: u32, frequency: u32) -> f64 {
    f64::from(images.max(1)).ln() - f64::from(frequency.max(1)).ln()
}

/// A caption's n-grams, each with its rarity.
pub(crate) struct Weighed<T> {
    bag: T,
    rarities: Vec<f64>,
    norms: [f64; MAX_ORDER],
}

impl<T: Borrow<Bag>> Weighed<T> {
    pub(crate) fn new(bag: T, rarity: impl Fn(u32) -> f64) -> Self {
        let ngrams = &bag.borrow().ngrams;
        let mut squares = [0.0; MAX_ORDER];
        let rarities = Vec::from_iter(ngrams.iter().map(|ngram| rarity(ngram.number)));
        for (ngram, rarity) in ngrams.iter().zip(&rarities) {
            squares[usize::from(ngram.order)] += (f64::from(ngram.times) * rarity).powi(2);
        }
        Self { bag, rarities, norms: squares.map(f64::sqrt) }
    }

    /// Against one reference, from 0 to 10.
    pub(crate) fn cider_d(&self, reference: &Self) -> f64 {
        let ours = self.bag.borrow();
        let theirs = reference.bag.borrow();
        let mut overlaps = [0.0; MAX_ORDER];
        let mut others = theirs.ngrams.iter().peekable();
        for (ngram, rarity) in ours.ngrams.iter().zip(&self.rarities) {
            while others.next_if(|other| other.number < ngram.number).is_some() {}
            if let Some(other) = others.peek().filter(|other| other.number == ngram.number) {
                let clipped = f64::from(ngram.times.min(other.times)) * f64::from(other.times);
                overlaps[usize::from(ngram.order)] += clipped * rarity * rarity;
            }
        }
        let cosines = (0..MAX_ORDER).map(|order| share(overlaps[order], self.norms[order] * reference.norms[order]));
        let gap = ours.length.abs_diff(theirs.length) as f64;
        10.0 * cosines.sum::<f64>() / MAX_ORDER as f64 * (-gap * gap / (2.0 * SIGMA * SIGMA)).exp()
    }
}

/// The rarity of each numbered n-gram among the references of some images.
pub(crate) struct Rarity {
    /// For each n-gram: how many images have it, and the last of those, counted from 1.
    seen: Vec<[u32; 2]>,
    by_frequency: Vec<f64>,
}

impl Rarity {
    /// `ngrams` is how many are numbered.
    pub(crate) fn new<'a>(ngrams: usize, images: impl Iterator<Item = &'a [Bag]>) -> Self {
        let mut seen = vec![[0_u32; 2]; ngrams];
        let mut count = 0_u32;
        for references in images {
            count += 1;
            for ngram in references.iter().flat_map(|bag| &bag.ngrams) {
                let [frequency, last] = &mut seen[ngram.number as usize];
                *frequency += u32::from(std::mem::replace(last, count) != count);
            }
        }
        Self { seen, by_frequency: (0..=count).map(|frequency| rarity(count, frequency)).collect() }
    }

    /// One image's score, from 0 to 10.
    pub(crate) fn cider_d(&self, prediction: &Bag, references: &[Bag]) -> f64 {
        let weigh = |bag| Weighed::<&Bag>::new(bag, |number| self.by_frequency[self.seen[number as usize][0] as usize]);
        let ours = weigh(prediction);
        share(references.iter().map(|reference| ours.cider_d(&weigh(reference))).sum(), references.len() as f64)
    }
}
