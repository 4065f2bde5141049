//! CIDEr-D (Vedantam et al.).

use std::borrow::Borrow;

use foldhash::HashMap;

use crate::ngrams::{Bag, Counted, MAX_ORDER};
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
        10.0 * cosines.sum::<f64>() / MAX_ORDER as f64 * length_penalty(ours.length.abs_diff(theirs.length))
    }
}

fn length_penalty(gap: usize) -> f64 {
    (-((gap * gap) as f64) / (2.0 * SIGMA * SIGMA)).exp()
}

/// Weighted references, summed by n-gram, so that scoring a caption against them all costs as much as against a few.
#[derive(Default)]
pub(crate) struct Pool {
    by_ngram: HashMap<u32, Vec<Pooled>>,
    /// By the gap in length.
    penalties: Vec<f64>,
}

/// The references of one length that have an n-gram equally often. CIDEr-D is linear in all else about them.
struct Pooled {
    length: usize,
    times: u32,
    /// The sum of their weights, each over its norm.
    weight: f64,
}

impl Pool {
    pub(crate) fn add(&mut self, reference: &TfIdf<Bag>, weight: f64) {
        let length = reference.bag.length;
        self.penalties.extend((self.penalties.len()..=length).map(length_penalty));
        for &Counted { number, order, times } in &reference.bag.ngrams {
            let weight = share(weight, reference.norms[usize::from(order)]);
            let pooled = self.by_ngram.entry(number).or_default();
            match pooled.iter_mut().find(|other| (other.length, other.times) == (length, times)) {
                Some(alike) => alike.weight += weight,
                None => pooled.push(Pooled { length, times, weight }),
            }
        }
    }

    /// The weighted sum of its scores against each reference.
    pub(crate) fn cider_d(&self, ours: &TfIdf<Bag>) -> f64 {
        let mut total = 0.0;
        for (ngram, idf) in ours.bag.ngrams.iter().zip(&ours.idfs) {
            let overlap = |&Pooled { length, times, weight }: &Pooled| {
                let gap = ours.bag.length.abs_diff(length);
                let penalty = self.penalties.get(gap).copied().unwrap_or_else(|| length_penalty(gap));
                f64::from(ngram.times.min(times) * times) * weight * penalty
            };
            let overlaps: f64 = self.by_ngram.get(&ngram.number).into_iter().flatten().map(overlap).sum();
            total += share(overlaps * idf * idf, ours.norms[usize::from(ngram.order)]);
        }
        10.0 * total / MAX_ORDER as f64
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
