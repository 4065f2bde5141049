//! Corpus-level BLEU (Papineni et al.), against the closest reference length.

use crate::Metric;
use crate::corpus::Captions;
use crate::ngrams::{Bag, MAX_ORDER};
use crate::statistic::Formula;

// coco-caption adds these above and below each ratio, so that none divides by zero.
const TINY: f64 = 1e-15;
const SMALL: f64 = 1e-9;

pub(crate) const FORMULAS: [(Metric, Formula); MAX_ORDER] =
    [(Metric::Bleu1, bleu::<1>), (Metric::Bleu2, bleu::<2>), (Metric::Bleu3, bleu::<3>), (Metric::Bleu4, bleu::<4>)];

/// The matched n-grams of each order, the predicted ones, and the reference length.
pub(crate) type Counts = [f64; 2 * MAX_ORDER + 1];

pub(crate) fn count(Captions { prediction, references }: &Captions<Bag>) -> Counts {
    let mut counts = Counts::default();
    for ngram in &prediction.ngrams {
        let most = references.iter().map(|reference| reference.times(ngram.number)).max().unwrap_or(0);
        counts[usize::from(ngram.order)] += f64::from(ngram.times.min(most));
        counts[MAX_ORDER + usize::from(ngram.order)] += f64::from(ngram.times);
    }
    let lengths = references.iter().map(|reference| reference.length);
    counts[2 * MAX_ORDER] =
        lengths.min_by_key(|&length| (length.abs_diff(prediction.length), length)).unwrap_or(0) as f64;
    counts
}

fn bleu<const ORDER: usize>(counts: &[f64]) -> f64 {
    let ratio = |above: usize, below: usize| (counts[above] + TINY) / (counts[below] + SMALL);
    let brevity = (1.0 - 1.0 / ratio(MAX_ORDER, 2 * MAX_ORDER)).exp().min(1.0);
    brevity * (0..ORDER).map(|order| ratio(order, MAX_ORDER + order)).product::<f64>().powf(1.0 / ORDER as f64)
}
