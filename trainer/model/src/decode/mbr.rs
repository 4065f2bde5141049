//! Minimum Bayes risk (MBR) decoding: the candidate with the highest expected CIDEr-D against the model's own samples.
//!
//! A caption is scored against several people's, so the likeliest one is not the best bet.

use mcnoc_metrics::DocumentFrequencies;

/// A language model's fluency weight. CIDEr-D rewards likely phrases in any order, so alone it would choose
/// "two men in a trombone" as readily as a sound sentence.
pub(super) const FLUENCY_WEIGHT: f64 = 0.4;

pub(super) struct Candidate<'a> {
    pub(super) words: &'a [String],
    /// Its log-probability over its length.
    pub(super) fluency: f32,
}

/// The index of the best of `candidates`, whose expected utility is multiplied by exp(`fluency_weight` × fluency).
/// `samples` are captions and how often each was drawn.
pub(super) fn choose(
    candidates: &[Candidate],
    fluency_weight: f64,
    samples: &[(Vec<String>, usize)],
    frequencies: &DocumentFrequencies,
) -> Option<usize> {
    let references = Vec::from_iter(samples.iter().map(|(tokens, _)| frequencies.prepare(tokens)));
    let expected_utility = |&Candidate { words, fluency }: &Candidate| {
        let ours = frequencies.prepare(words);
        // A sample is no evidence for itself.
        let weight = |(tokens, times): &(Vec<String>, usize)| (times - usize::from(tokens == words)) as f64;
        let total: f64 =
            samples.iter().zip(&references).map(|(sample, reference)| weight(sample) * ours.cider_d(reference)).sum();
        (fluency_weight * f64::from(fluency)).exp() * total / samples.iter().map(weight).sum::<f64>().max(1.0)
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
        let candidates = texts.each_ref().map(|words| Candidate { words, fluency: -1.0 });
        let frequencies = DocumentFrequencies::default();
        assert_eq!(choose(&candidates, 0.0, &texts.clone().map(|tokens| (tokens, 1)), &frequencies), Some(1));
        assert_eq!(choose(&candidates, 0.0, &[], &frequencies), Some(0));
    }

    #[test]
    fn a_fluent_caption_beats_one_that_only_overlaps_more() {
        let samples = ["a hen in a barn", "a cow in a barn", "a hen on a wall"].map(|text| (tokenise(text), 1));
        let [jumbled, sound] = ["a hen in a barn a wall", "a hen in the barn"].map(tokenise);
        let candidates = [Candidate { words: &jumbled, fluency: -4.0 }, Candidate { words: &sound, fluency: -1.0 }];
        let chosen = |weight| choose(&candidates, weight, &samples, &DocumentFrequencies::default());
        assert_eq!([chosen(0.0), chosen(FLUENCY_WEIGHT)], [Some(0), Some(1)]);
    }
}
