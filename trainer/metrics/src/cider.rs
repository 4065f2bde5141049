//! CIDEr-D (Vedantam et al.).

use std::borrow::Borrow;

use crate::ngrams::{Bag, MAX_ORDER};
use crate::statistic::share;

/// The width, in words, of the Gaussian penalty on a difference in length.
const SIGMA: f64 = 6.0;

/// The inverse document frequency of an n-gram that `frequency` of `images` have.
pub(crate) fn idf(images: u32, frequency: u32) -> f64 {
    f64::from(images.max(1)).ln() - f64::from(frequency.max(1)).ln()
}

/// A caption's n-grams, each with its IDF.
pub(crate) struct TfIdf<T> {
    bag: T,
    idfs: Vec<f64>,
    norms: [f64; MAX_ORDER],
}

impl<T: Borrow<Bag>> TfIdf<T> {
    pub(crate) fn new(bag: T, idf: impl Fn(u32) -> f64) -> Self {
        let ngrams = &bag.borrow().ngrams;
        let mut squares = [0.0; MAX_ORDER];
        let idfs = Vec::from_iter(ngrams.iter().map(|ngram| idf(ngram.number)));
        for (ngram, idf) in ngrams.iter().zip(&idfs) {
            squares[usize::from(ngram.order)] += (f64::from(ngram.times) * idf).powi(2);
        }
        Self { bag, idfs, norms: squares.map(f64::sqrt) }
    }

    /// Against one reference, from 0 to 10.
    pub(crate) fn cider_d(&self, reference: &Self) -> f64 {
        let ours = self.bag.borrow();
        let theirs = reference.bag.borrow();
        let mut overlaps = [0.0; MAX_ORDER];
        let mut others = theirs.ngrams.iter().peekable();
        for (ngram, idf) in ours.ngrams.iter().zip(&self.idfs) {
            while others.next_if(|other| other.number < ngram.number).is_some() {}
            if let Some(other) = others.peek().filter(|other| other.number == ngram.number) {
                let clipped = f64::from(ngram.times.min(other.times)) * f64::from(other.times);
                overlaps[usize::from(ngram.order)] += clipped * idf * idf;
            }
        }
        let cosines = (0..MAX_ORDER).map(|order| share(overlaps[order], self.norms[order] * reference.norms[order]));
        let gap = ours.length.abs_diff(theirs.length) as f64;
        10.0 * cosines.sum::<f64>() / MAX_ORDER as f64 * (-gap * gap / (2.0 * SIGMA * SIGMA)).exp()
    }
}

/// The IDF of each numbered n-gram among the references of some images.
pub(crate) struct CorpusIdf {
    /// By the n-gram's number.
    occurrences: Vec<Occurrences>,
    by_frequency: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
struct Occurrences {
    /// The document frequency.
    images: u32,
    /// The last image that has the n-gram, counted from 1.
    last_image: u32,
}

impl CorpusIdf {
    /// `ngrams` is how many are numbered.
    pub(crate) fn new<'a>(ngrams: usize, images: impl Iterator<Item = &'a [Bag]>) -> Self {
        let mut occurrences = vec![Occurrences::default(); ngrams];
        let mut count = 0_u32;
        for references in images {
            count += 1;
            for ngram in references.iter().flat_map(|bag| &bag.ngrams) {
                let Occurrences { images, last_image } = &mut occurrences[ngram.number as usize];
                *images += u32::from(std::mem::replace(last_image, count) != count);
            }
        }
        Self { occurrences, by_frequency: (0..=count).map(|frequency| idf(count, frequency)).collect() }
    }

    /// One image's score, from 0 to 10.
    pub(crate) fn cider_d(&self, prediction: &Bag, references: &[Bag]) -> f64 {
        let idf = |ngram: u32| self.by_frequency[self.occurrences[ngram as usize].images as usize];
        let weigh = |bag| TfIdf::<&Bag>::new(bag, idf);
        let ours = weigh(prediction);
        share(references.iter().map(|reference| ours.cider_d(&weigh(reference))).sum(), references.len() as f64)
    }
}
