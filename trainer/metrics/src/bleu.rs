//! Corpus-level BLEU (Papineni et al.), against the closest reference length.

use crate::ngrams::{MAX_ORDER, Tokenised, count};

// coco-caption adds these above and below each ratio, so that none divides by zero.
const TINY: f64 = 1e-15;
const SMALL: f64 = 1e-9;

/// BLEU-1 to BLEU-4, from 0 to 1.
pub(crate) fn bleu(images: &[&Tokenised]) -> [f64; MAX_ORDER] {
    let (mut matched, mut predicted) = ([0; MAX_ORDER], [0; MAX_ORDER]);
    let mut reference_length = 0;
    for Tokenised { prediction, references } in images {
        let lengths = references.iter().map(Vec::len);
        reference_length += lengths.min_by_key(|&length| (length.abs_diff(prediction.len()), length)).unwrap_or(0);
        for order in 1..=MAX_ORDER {
            let allowed: Vec<_> = references.iter().map(|reference| count(reference, order)).collect();
            for (ngram, times) in count(prediction, order) {
                let most = allowed.iter().filter_map(|counts| counts.get(ngram)).max().unwrap_or(&0);
                matched[order - 1] += times.min(*most);
                predicted[order - 1] += times;
            }
        }
    }
    let ratio = |above: usize, below: usize| (above as f64 + TINY) / (below as f64 + SMALL);
    let brevity = (1.0 - 1.0 / ratio(predicted[0], reference_length)).exp().min(1.0);
    let mut product = 1.0;
    std::array::from_fn(|index| {
        product *= ratio(matched[index], predicted[index]);
        brevity * product.powf(1.0 / (index + 1) as f64)
    })
}
