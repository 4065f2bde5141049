//! Beam search, for many captions at once, each after a forced prefix.

use crate::captioner::Row;
use crate::vocabulary::WordId;

/// A language model that keeps one state a row.
pub(crate) trait Scorer {
    /// Advances `rows`, and returns their next-word log-probabilities, one row after another.
    fn step(&mut self, rows: &[Row]) -> Vec<f32>;

    /// The log-probability of a forced word, which may lie outside the vocabulary.
    fn forced(&self, log_probabilities: &[f32], word: WordId) -> f32 {
        log_probabilities[word.0]
    }

    /// What it costs, in log-probability, to say `word` a second time.
    fn repeat_cost(&self, _word: WordId) -> f32 {
        0.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Beam {
    pub(crate) width: usize,
    pub(crate) max_words: usize,
    pub(crate) length_penalty: f32,
}

/// A finished caption.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) words: Vec<WordId>,
    /// Its log-probability, normalised by its length.
    pub(crate) score: f32,
}

struct Hypothesis {
    words: Vec<WordId>,
    log_probability: f32,
    parent: usize,
}

impl Beam {
    /// The best caption that starts with each of `prefixes`. It is never empty, and has no
    /// unknown word after the prefix.
    pub(crate) fn search(self, scorer: &mut impl Scorer, prefixes: &[Vec<WordId>]) -> Vec<Found> {
        let start = || vec![Hypothesis { words: Vec::new(), log_probability: 0.0, parent: 0 }];
        let mut beams: Vec<Vec<Hypothesis>> = prefixes.iter().map(|_| start()).collect();
        let unfinished = |prefix: &Vec<WordId>| Found { words: prefix.clone(), score: f32::NEG_INFINITY };
        let mut best: Vec<Found> = prefixes.iter().map(unfinished).collect();
        loop {
            let row = |search, h: &Hypothesis| Row {
                search,
                parent: h.parent,
                word: *h.words.last().unwrap_or(&WordId::BOUNDARY),
            };
            let rows: Vec<Row> =
                (0..).zip(&beams).flat_map(|(search, beam)| beam.iter().map(move |h| row(search, h))).collect();
            if rows.is_empty() {
                return best;
            }
            let scores = scorer.step(&rows);
            let mut scored = scores.chunks_exact(scores.len() / rows.len()).enumerate();
            for ((beam, prefix), best) in beams.iter_mut().zip(prefixes).zip(&mut best) {
                let scored: Vec<(usize, &[f32])> = scored.by_ref().take(beam.len()).collect();
                *beam = self.advance(scorer, beam, &scored, prefix, best);
            }
        }
    }

    /// Offers the end of each hypothesis to `best`, and returns the likeliest continuations.
    fn advance(
        self,
        scorer: &impl Scorer,
        beam: &[Hypothesis],
        scored: &[(usize, &[f32])],
        prefix: &[WordId],
        best: &mut Found,
    ) -> Vec<Hypothesis> {
        let mut next: Vec<(f32, usize, WordId)> = Vec::new();
        for (index, (hypothesis, (_, scores))) in beam.iter().zip(scored).enumerate() {
            let (length, so_far) = (hypothesis.words.len(), hypothesis.log_probability);
            if let Some(&word) = prefix.get(length) {
                next.push((so_far + scorer.forced(scores, word), index, word));
                continue;
            }
            let score = self.normalise(so_far + scores[WordId::BOUNDARY.0], length);
            if length > 0 && score > best.score {
                *best = Found { words: hypothesis.words.clone(), score };
            }
            let words = scores.iter().enumerate().skip(WordId::UNKNOWN.0 + 1).filter(|_| length < self.max_words);
            for (word, total) in words.map(|(word, score)| (WordId(word), so_far + score)) {
                let is_kept = |total: f32| next.len() < self.width || total > next[self.width - 1].0;
                let is_repeat = is_kept(total) && hypothesis.words.contains(&word);
                let total = if is_repeat { total - scorer.repeat_cost(word) } else { total };
                if is_kept(total) {
                    next.insert(next.partition_point(|entry| entry.0 >= total), (total, index, word));
                    next.truncate(self.width);
                }
            }
        }
        // No word raises a log-probability, so a hypothesis that would lose at full length is lost.
        next.retain(|&(total, ..)| self.normalise(total, self.max_words) > best.score);
        let extend = |(log_probability, index, word): (f32, usize, WordId)| Hypothesis {
            words: [&beam[index].words[..], &[word]].concat(),
            log_probability,
            parent: scored[index].0,
        };
        next.into_iter().map(extend).collect()
    }

    /// The end counts as a word.
    fn normalise(self, log_probability: f32, words: usize) -> f32 {
        log_probability / (words as f32 + 1.0).powf(self.length_penalty)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const WORDS: usize = 5;
    const MAX_WORDS: usize = 4;

    /// A model in which every history has its own random distribution.
    struct Random {
        seed: u64,
        histories: Vec<Vec<WordId>>,
    }

    fn distribution(seed: u64, history: &[WordId]) -> Vec<f32> {
        let mut rng = ChaCha8Rng::seed_from_u64(history.iter().fold(seed, |hash, word| hash * 7 + 1 + word.0 as u64));
        let weights: Vec<f32> = (0..WORDS).map(|_| rng.random_range(-3.0f32..3.0).exp()).collect();
        weights.iter().map(|weight| (weight / weights.iter().sum::<f32>()).ln()).collect()
    }

    impl Scorer for Random {
        fn step(&mut self, rows: &[Row]) -> Vec<f32> {
            self.histories = rows.iter().map(|row| [&self.histories[row.parent][..], &[row.word]].concat()).collect();
            self.histories.iter().flat_map(|history| distribution(self.seed, &history[1..])).collect()
        }
    }

    fn search(seed: u64, width: usize, length_penalty: f32, prefixes: &[Vec<WordId>]) -> Vec<Found> {
        Beam { width, max_words: MAX_WORDS, length_penalty }
            .search(&mut Random { seed, histories: vec![Vec::new()] }, prefixes)
    }

    fn exhaustive(seed: u64, length_penalty: f32, words: Vec<WordId>) -> (f32, Vec<WordId>) {
        let steps = words.iter().chain([&WordId::BOUNDARY]).enumerate();
        let total: f32 = steps.map(|(at, word)| distribution(seed, &words[..at])[word.0]).sum();
        let own = if words.is_empty() { f32::MIN } else { total / (words.len() as f32 + 1.0).powf(length_penalty) };
        let longer = (2..WORDS).filter(|_| words.len() < MAX_WORDS).map(|word| [&words[..], &[WordId(word)]].concat());
        let longer: Vec<_> = longer.map(|words| exhaustive(seed, length_penalty, words)).collect();
        longer.into_iter().chain([(own, words)]).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
    }

    #[test]
    fn a_wide_beam_finds_what_exhaustive_search_finds() {
        let prefixes = [vec![], vec![WordId(3)], vec![WordId(4), WordId::UNKNOWN]];
        let mut greedy_misses = 0;
        for (seed, length_penalty) in (0..30).zip([0.0, 0.7, 1.0].into_iter().cycle()) {
            for (found, prefix) in search(seed, 81, length_penalty, &prefixes).into_iter().zip(&prefixes) {
                let (score, words) = exhaustive(seed, length_penalty, prefix.clone());
                assert_eq!(found.words, words);
                assert!((found.score - score).abs() < 1e-5);
            }
            greedy_misses += usize::from(
                search(seed, 1, length_penalty, &[vec![]])[0].words != exhaustive(seed, length_penalty, vec![]).1,
            );
        }
        assert!(greedy_misses > 0, "the cases are too easy to tell search from greed");
    }

    #[test]
    fn a_costly_word_is_not_said_twice() {
        struct Strict(Random);
        impl Scorer for Strict {
            fn step(&mut self, rows: &[Row]) -> Vec<f32> {
                self.0.step(rows)
            }
            fn repeat_cost(&self, word: WordId) -> f32 {
                if word == WordId(2) { 100.0 } else { 0.0 }
            }
        }
        let count = |found: &Found| found.words.iter().filter(|&&word| word == WordId(2)).count();
        let (prefixes, beam) = ([vec![WordId(2)]], Beam { width: 3, max_words: MAX_WORDS, length_penalty: 1.0 });
        assert!((0..20).any(|seed| count(&search(seed, 3, 1.0, &prefixes)[0]) > 1));
        assert!(
            (0..20).all(|seed| count(
                &beam.search(&mut Strict(Random { seed, histories: vec![Vec::new()] }), &prefixes)[0]
            ) == 1)
        );
    }

    #[test]
    fn searches_in_one_batch_do_not_meet() {
        let prefixes = [vec![WordId(2), WordId(2)], vec![], vec![WordId(4)]];
        for seed in 0..20 {
            for (together, prefix) in search(seed, 2, 1.0, &prefixes).into_iter().zip(&prefixes) {
                assert_eq!(together.words, search(seed, 2, 1.0, std::slice::from_ref(prefix))[0].words);
            }
        }
    }
}
