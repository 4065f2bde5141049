//! Beam search, for many captions at once, each after a forced prefix and under constraints.
//!
//! As in Anderson et al., "Guided Open Vocabulary Image Captioning with Constrained Beam Search", each set
//! of constraints that have been met has a beam of its own.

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
    /// The finished captions that a search returns at most.
    pub(crate) results: usize,
    /// Words from this id on are said only when they are forced.
    pub(crate) ordinary_words: usize,
    pub(crate) max_words: usize,
    pub(crate) length_penalty: f32,
}

/// What a caption must have.
#[derive(Clone, Default)]
pub(crate) struct Search {
    pub(crate) prefix: Vec<WordId>,
    /// For each thing that it must name after that, the runs of words that would do.
    pub(crate) constraints: Vec<Vec<Vec<WordId>>>,
}

/// A finished caption.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) words: Vec<WordId>,
    /// Its log-probability, normalised by its length.
    pub(crate) score: f32,
}

struct Hypothesis<'a> {
    words: Vec<WordId>,
    /// A bit for each constraint that it has met, or is in the middle of.
    met: usize,
    /// The words that it must say next.
    pending: &'a [WordId],
    log_probability: f32,
    parent: usize,
}

/// A hypothesis's index, and the word that it could go on with.
#[derive(Clone, Copy)]
struct Next<'a> {
    total: f32,
    index: usize,
    word: WordId,
    pending: &'a [WordId],
}

impl Beam {
    /// The best captions of each search, the best first. None is empty or has an unknown word that was not forced.
    /// There are none if the forced words do not fit.
    pub(crate) fn search(self, scorer: &mut impl Scorer, searches: &[Search]) -> Vec<Vec<Found>> {
        let start =
            |prefix| vec![Hypothesis { words: Vec::new(), met: 0, pending: prefix, log_probability: 0.0, parent: 0 }];
        let mut beams: Vec<Vec<Hypothesis>> = searches.iter().map(|search| start(&search.prefix)).collect();
        let mut best = vec![Vec::new(); searches.len()];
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
            for ((beam, search), best) in beams.iter_mut().zip(searches).zip(&mut best) {
                let scored: Vec<(usize, &[f32])> = scored.by_ref().take(beam.len()).collect();
                *beam = self.advance(scorer, beam, &scored, search, best);
            }
        }
    }

    /// Offers the end of each hypothesis to `best`, and returns the likeliest continuations.
    fn advance<'a>(
        self,
        scorer: &impl Scorer,
        beam: &[Hypothesis<'a>],
        scored: &[(usize, &[f32])],
        search: &'a Search,
        best: &mut Vec<Found>,
    ) -> Vec<Hypothesis<'a>> {
        let mut next: Vec<Vec<Next>> = vec![Vec::new(); 1 << search.constraints.len()];
        let bar = |kept: &[Next]| kept.get(self.width - 1).map_or(f32::NEG_INFINITY, |last| last.total);
        let offer = |kept: &mut Vec<Next<'a>>, entry: Next<'a>| {
            kept.insert(kept.partition_point(|other| other.total >= entry.total), entry);
            kept.truncate(self.width);
        };
        for (index, (Hypothesis { words, met, pending, log_probability: so_far, .. }, (_, scores))) in
            beam.iter().zip(scored).enumerate()
        {
            if *met == next.len() - 1 && pending.is_empty() && !words.is_empty() {
                let score = self.normalise(so_far + scores[WordId::BOUNDARY.0], words.len());
                best.insert(best.partition_point(|other| other.score >= score), Found { words: words.clone(), score });
                best.truncate(self.results);
            }
            let mut force = |met: usize, run: &'a [WordId]| {
                if let Some((&word, pending)) = run.split_first().filter(|_| words.len() + run.len() <= self.max_words)
                {
                    offer(&mut next[met], Next { total: so_far + scorer.forced(scores, word), index, word, pending });
                }
            };
            force(*met, pending);
            if !pending.is_empty() || words.len() >= self.max_words {
                continue;
            }
            for (bit, runs) in search.constraints.iter().enumerate().filter(|(bit, _)| met & (1 << bit) == 0) {
                runs.iter().for_each(|run| force(met | (1 << bit), run));
            }
            let mut least = bar(&next[*met]);
            for (word, score) in scores[..self.ordinary_words].iter().enumerate().skip(WordId::UNKNOWN.0 + 1) {
                if let (word, total) = (WordId(word), so_far + score)
                    && total > least
                {
                    let total = if words.contains(&word) { total - scorer.repeat_cost(word) } else { total };
                    offer(&mut next[*met], Next { total, index, word, pending: &[] });
                    least = bar(&next[*met]);
                }
            }
        }
        // No word raises a log-probability, so a hypothesis that would lose at full length is lost.
        let to_beat = best.get(self.results - 1).map_or(f32::NEG_INFINITY, |last| last.score);
        let entries =
            next.into_iter().enumerate().flat_map(|(met, kept)| kept.into_iter().map(move |entry| (met, entry)));
        let extend = |(met, Next { total, index, word, pending }): (usize, Next<'a>)| Hypothesis {
            words: [&beam[index].words[..], &[word]].concat(),
            met,
            pending,
            log_probability: total,
            parent: scored[index].0,
        };
        entries.filter(|(_, entry)| self.normalise(entry.total, self.max_words) > to_beat).map(extend).collect()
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

    fn beam(width: usize, length_penalty: f32) -> Beam {
        Beam { width, results: 1, ordinary_words: WORDS, max_words: MAX_WORDS, length_penalty }
    }

    fn after(prefixes: &[Vec<WordId>]) -> Vec<Search> {
        prefixes.iter().map(|prefix| Search { prefix: prefix.clone(), constraints: Vec::new() }).collect()
    }

    fn search(seed: u64, width: usize, length_penalty: f32, prefixes: &[Vec<WordId>]) -> Vec<Found> {
        beam(width, length_penalty).search(&mut Random { seed, histories: vec![Vec::new()] }, &after(prefixes)).concat()
    }

    #[test]
    fn constraints_of_several_words_and_forms_give_the_best_captions_that_meet_them_all() {
        // Only the word 2 is free. One constraint is "3 4" or "4", and the other is "3 3".
        let runs =
            |runs: &[&[usize]]| Vec::from_iter(runs.iter().map(|run| Vec::from_iter(run.iter().copied().map(WordId))));
        let search = Search { prefix: Vec::new(), constraints: vec![runs(&[&[3, 4], &[4]]), runs(&[&[3, 3]])] };
        let possible = runs(&[
            &[4, 3, 3],
            &[3, 3, 4],
            &[3, 4, 3, 3],
            &[3, 3, 3, 4],
            &[2, 4, 3, 3],
            &[4, 2, 3, 3],
            &[4, 3, 3, 2],
            &[2, 3, 3, 4],
            &[3, 3, 2, 4],
            &[3, 3, 4, 2],
        ]);
        for seed in 0..20 {
            let total = |words: &Vec<WordId>| {
                words
                    .iter()
                    .chain([&WordId::BOUNDARY])
                    .enumerate()
                    .map(|(at, word)| distribution(seed, &words[..at])[word.0])
                    .sum::<f32>()
            };
            let mut expected = possible.clone();
            expected.sort_by(|a, b| total(b).total_cmp(&total(a)));
            let beam = Beam { results: 3, ordinary_words: 3, ..beam(20, 0.0) };
            let found =
                beam.search(&mut Random { seed, histories: vec![Vec::new()] }, std::slice::from_ref(&search)).concat();
            assert_eq!(Vec::from_iter(found.into_iter().map(|found| found.words)), expected[..3]);
        }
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
        let (prefixes, beam) = ([vec![WordId(2)]], beam(3, 1.0));
        assert!((0..20).any(|seed| count(&search(seed, 3, 1.0, &prefixes)[0]) > 1));
        assert!((0..20).all(|seed| count(
            &beam.search(&mut Strict(Random { seed, histories: vec![Vec::new()] }), &after(&prefixes))[0][0]
        ) == 1));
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
