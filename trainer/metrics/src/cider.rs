//! CIDEr-D (Vedantam et al.), with document frequencies from the images being scored.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::ngrams::{MAX_ORDER, Tokenised, count};

/// The width, in words, of the Gaussian penalty on a difference in length.
const SIGMA: f64 = 6.0;

/// The mean over `images`, from 0 to 10.
pub(crate) fn cider_d(images: &[&Tokenised]) -> f64 {
    let total: f64 = (1..=MAX_ORDER).map(|order| sum_at_order(images, order)).sum();
    10.0 * total / (MAX_ORDER * images.len().max(1)) as f64
}

fn sum_at_order(images: &[&Tokenised], order: usize) -> f64 {
    let mut frequency: HashMap<&[u32], f64> = HashMap::new();
    for image in images {
        let ngrams: HashSet<&[u32]> = image.references.iter().flat_map(|reference| reference.windows(order)).collect();
        ngrams.into_iter().for_each(|ngram| *frequency.entry(ngram).or_default() += 1.0);
    }
    let rarity = |ngram: &[u32]| (images.len() as f64).ln() - frequency.get(ngram).map_or(0.0, |images| images.ln());
    let weigh = |tokens| {
        let weights: BTreeMap<&[u32], f64> =
            count(tokens, order).into_iter().map(|(ngram, times)| (ngram, times as f64 * rarity(ngram))).collect();
        let norm = weights.values().map(|weight| weight * weight).sum::<f64>().sqrt();
        (weights, norm)
    };

    let mut total = 0.0;
    for Tokenised { prediction, references } in images {
        let (ours, our_norm) = weigh(prediction);
        for reference in references {
            let (theirs, their_norm) = weigh(reference);
            let clipped =
                ours.iter().filter_map(|(ngram, weight)| theirs.get(ngram).map(|other| weight.min(*other) * other));
            let overlap: f64 = clipped.sum();
            if overlap > 0.0 {
                let gap = prediction.len().abs_diff(reference.len()) as f64;
                let penalty = (-gap * gap / (2.0 * SIGMA * SIGMA)).exp();
                total += overlap / (our_norm * their_norm) * penalty / references.len() as f64;
            }
        }
    }
    total
}
