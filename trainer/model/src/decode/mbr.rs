//! Minimum Bayes risk (MBR) decoding: the candidate with the highest expected CIDEr-D against the model's own samples.
//!
//! A caption is scored against several people's, so the likeliest one is not the best bet.

use mcnoc_metrics::DocumentFrequencies;

/// The index of the best of `candidates`. `samples` are captions and how often each was drawn.
pub(super) fn choose(
    candidates: &[&[String]],
    samples: &[(Vec<String>, usize)],
    frequencies: &DocumentFrequencies,
) -> Option<usize> {
    let references = Vec::from_iter(samples.iter().map(|(tokens, _)| frequencies.prepare(tokens)));
    let expected_utility = |candidate: &&[String]| {
        let ours = frequencies.prepare(candidate);
        // A sample is no evidence for itself.
        let weight = |(tokens, times): &(Vec<String>, usize)| (times - usize::from(tokens == candidate)) as f64;
        let total: f64 =
            samples.iter().zip(&references).map(|(sample, reference)| weight(sample) * ours.cider_d(reference)).sum();
        total / samples.iter().map(weight).sum::<f64>().max(1.0)
    };
    candidates.iter().map(expected_utility).enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;

    use super::*;

    #[test]
    fn the_caption_that_the_others_overlap_with_wins_and_the_first_wins_a_tie() {
        let texts =
            ["one red fox", "a hen in a barn", "a hen on a wall", "a hen in the yard", "a cow in a barn"].map(tokenise);
        let candidates = texts.each_ref().map(Vec::as_slice);
        let frequencies = DocumentFrequencies::default();
        assert_eq!(choose(&candidates, &texts.clone().map(|tokens| (tokens, 1)), &frequencies), Some(1));
        assert_eq!(choose(&candidates, &[], &frequencies), Some(0));
    }
}
