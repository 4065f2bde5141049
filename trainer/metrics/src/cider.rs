//! CIDEr-D (Vedantam et al.).

use crate::ngrams::{Bag, Counted, MAX_ORDER};
use crate::statistic::share;

/// The width, in words, of the Gaussian penalty on a difference in length.
const SIGMA: f64 = 6.0;

/// How rare each n-gram is among the references of some images.
pub(crate) struct Rarity {
    by_number: Vec<f64>,
    /// Of an n-gram that none of them has.
    highest: f64,
}

impl Rarity {
    /// `ngrams` is how many are numbered.
    pub(crate) fn new<'a>(ngrams: usize, images: impl Iterator<Item = &'a [Bag]>) -> Self {
        let (mut frequency, mut last_seen, mut count) = (vec![0_u32; ngrams], vec![0; ngrams], 0_u32);
        for references in images {
            count += 1;
            for number in references.iter().flat_map(|bag| &bag.ngrams).map(|ngram| ngram.number as usize) {
                frequency[number] += u32::from(std::mem::replace(&mut last_seen[number], count) != count);
            }
        }
        let highest = f64::from(count.max(1)).ln();
        let rarity = |images: u32| if images > 1 { highest - f64::from(images).ln() } else { highest };
        Self { by_number: frequency.into_iter().map(rarity).collect(), highest }
    }

    fn of(&self, ngram: &Counted) -> f64 {
        self.by_number.get(ngram.number as usize).copied().unwrap_or(self.highest)
    }

    fn norms(&self, bag: &Bag) -> [f64; MAX_ORDER] {
        let mut squares = [0.0; MAX_ORDER];
        for ngram in &bag.ngrams {
            squares[usize::from(ngram.order)] += (f64::from(ngram.times) * self.of(ngram)).powi(2);
        }
        squares.map(f64::sqrt)
    }

    /// One image's score, from 0 to 10.
    pub(crate) fn cider_d(&self, prediction: &Bag, references: &[Bag]) -> f64 {
        let our_norms = self.norms(prediction);
        let against = |reference: &Bag| {
            let (mut overlaps, their_norms) = ([0.0; MAX_ORDER], self.norms(reference));
            for ngram in &prediction.ngrams {
                let theirs = reference.times(ngram.number);
                let clipped = f64::from(ngram.times.min(theirs)) * f64::from(theirs);
                overlaps[usize::from(ngram.order)] += clipped * self.of(ngram).powi(2);
            }
            let cosines = (0..MAX_ORDER).map(|order| share(overlaps[order], our_norms[order] * their_norms[order]));
            let gap = prediction.length.abs_diff(reference.length) as f64;
            cosines.sum::<f64>() * (-gap * gap / (2.0 * SIGMA * SIGMA)).exp()
        };
        10.0 * share(references.iter().map(against).sum(), (MAX_ORDER * references.len()) as f64)
    }
}
