//! Minimum Bayes risk (MBR) decoding: the candidate with the highest expected CIDEr-D against the model's own samples.
//!
//! A caption is scored against several people's, so the likeliest one is not the best bet.

use std::collections::HashMap;

use mcnoc_metrics::{CiderPool, CiderVector, DocumentFrequencies};

pub(super) struct Candidate<'a> {
    pub(super) words: &'a [String],
    /// Its log-probability over its length.
    pub(super) fluency: f32,
}

/// Each candidate's expected utility, times exp(`fluency_weight` × fluency). `samples` are captions and how often each
/// was drawn.
pub(super) fn utilities<'a>(
    candidates: &[Candidate<'a>],
    fluency_weight: f64,
    samples: &'a [(Vec<String>, usize)],
    frequencies: &DocumentFrequencies,
) -> Vec<f64> {
    let mut pool = CiderPool::default();
    // Each different caption, and how many of the samples it is.
    let mut known = HashMap::<&[String], (CiderVector, usize)>::new();
    for (words, times) in samples {
        let (vector, copies) = known.entry(words).or_insert_with(|| (frequencies.prepare(words), 0));
        *copies += 1;
        pool.add(vector, *times as f64);
    }
    let draws: usize = samples.iter().map(|(_, times)| times).sum();
    let expected_utility = |&Candidate { words, fluency }: &Candidate<'a>| {
        let (ours, copies) = known.entry(words).or_insert_with(|| (frequencies.prepare(words), 0));
        // A sample is no evidence for itself.
        let total = (pool.cider_d(ours) - *copies as f64 * ours.cider_d(ours)).max(0.0);
        (fluency_weight * f64::from(fluency)).exp() * total / (draws - *copies).max(1) as f64
    };
    candidates.iter().map(expected_utility).collect()
}

/// The candidates' indices, the best first. The earlier one wins a tie.
fn ranking(utilities: &[f64]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..utilities.len());
    indices.sort_by(|&a, &b| utilities[b].total_cmp(&utilities[a]));
    indices
}

/// The indices of the `count` best candidates that differ from each other, the best first.
pub(super) fn shortlist(candidates: &[Candidate], utilities: &[f64], count: usize) -> Vec<usize> {
    let mut shortlist = Vec::<usize>::new();
    for index in ranking(utilities) {
        if shortlist.len() < count && shortlist.iter().all(|&other| candidates[other].words != candidates[index].words)
        {
            shortlist.push(index);
        }
    }
    shortlist
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;

    use super::*;

    fn choose(candidates: &[Candidate], fluency_weight: f64, samples: &[(Vec<String>, usize)]) -> usize {
        ranking(&utilities(candidates, fluency_weight, samples, &DocumentFrequencies::default()))[0]
    }

    #[test]
    fn the_caption_that_the_others_overlap_with_wins_and_the_first_wins_a_tie() {
        let texts =
            ["one red fox", "a hen in a barn", "a hen on a wall", "a hen in the yard", "a cow in a barn"].map(tokenise);
        let candidates = texts.each_ref().map(|words| Candidate { words, fluency: -1.0 });
        assert_eq!(choose(&candidates, 0.0, &texts.clone().map(|tokens| (tokens, 1))), 1);
        assert_eq!(choose(&candidates, 0.0, &[]), 0);
    }

    #[test]
    fn a_shortlist_has_no_caption_twice() {
        let texts = ["a hen", "a hen", "a cow", "a fox"].map(tokenise);
        let candidates = texts.each_ref().map(|words| Candidate { words, fluency: 0.0 });
        assert_eq!(shortlist(&candidates, &[1.0, 1.0, 0.1, 0.9], 2), [0, 3]);
    }

    #[test]
    fn a_fluent_caption_beats_one_that_only_overlaps_more() {
        let samples = ["a hen in a barn", "a cow in a barn", "a hen on a wall"].map(|text| (tokenise(text), 1));
        let [jumbled, sound] = ["a hen in a barn a wall", "a hen in the barn"].map(tokenise);
        let candidates = [Candidate { words: &jumbled, fluency: -4.0 }, Candidate { words: &sound, fluency: -1.0 }];
        let chosen = |weight| choose(&candidates, weight, &samples);
        assert_eq!([chosen(0.0), chosen(0.4)], [0, 1]);
    }
}
