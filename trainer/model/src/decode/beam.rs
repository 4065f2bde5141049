//! Beam search, for many captions at once, each after a forced prefix and under constraints.
//!
//! As in Anderson et al., "Guided Open Vocabulary Image Captioning with Constrained Beam Search", each set
//! of constraints that have been met has a beam of its own.

use crate::generator::Row;
use crate::text::{MOST_TOKENS_A_WORD, TokenId};

/// A language model that keeps one state a row.
pub(crate) trait Scorer {
    /// Advances `rows`, and returns their next-token log-probabilities, one row after another.
    fn step(&mut self, rows: &[Row]) -> Vec<f32>;

    /// Whether `token` joins the word before it.
    fn continues_word(&self, _token: TokenId) -> bool {
        false
    }

    /// The log-probability of a forced token, which may lie outside the vocabulary.
    fn forced(&self, log_probabilities: &[f32], token: TokenId) -> f32 {
        log_probabilities[token.0]
    }

    /// What it costs, in log-probability, to say `token` a second time.
    fn repeat_cost(&self, _token: TokenId) -> f32 {
        0.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Beam {
    pub(crate) width: usize,
    /// The finished captions that a search returns at most.
    pub(crate) results: usize,
    /// Tokens from this id on are said only when they are forced.
    pub(crate) ordinary_tokens: usize,
    pub(crate) max_words: usize,
    pub(crate) length_penalty: f32,
}

/// What a caption must have. The prefix and each run are whole words.
#[derive(Clone, Default)]
pub(crate) struct Search {
    pub(crate) prefix: Vec<TokenId>,
    /// Whether the prefix is the whole caption, however long, which is then only scored.
    pub(crate) is_complete: bool,
    /// For each thing that it must name after that, the runs of tokens that would do.
    pub(crate) constraints: Vec<Vec<Vec<TokenId>>>,
    /// Tokens that it says only if they are forced.
    pub(crate) barred: Vec<TokenId>,
}

/// A finished caption.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) tokens: Vec<TokenId>,
    /// Its log-probability, normalised by its length.
    pub(crate) score: f32,
}

struct Hypothesis<'a> {
    tokens: Vec<TokenId>,
    words: usize,
    /// The tokens that its last word may still take. A forced word takes none.
    room_in_word: usize,
    /// A bit for each constraint that it has met, or is in the middle of.
    met: usize,
    /// The tokens that it must say next.
    pending: &'a [TokenId],
    log_probability: f32,
    parent: usize,
}

/// A hypothesis's index, and the token that it could go on with.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    total: f32,
    index: usize,
    token: TokenId,
    is_forced: bool,
    pending: &'a [TokenId],
}

impl Beam {
    /// The best captions of each search, the best first. None is empty or has an unknown token that was not forced.
    /// There are none if the forced tokens do not fit.
    pub(crate) fn search(self, scorer: &mut impl Scorer, searches: &[Search]) -> Vec<Vec<Found>> {
        let start = |prefix| {
            vec![Hypothesis {
                tokens: Vec::new(),
                words: 0,
                room_in_word: 0,
                met: 0,
                pending: prefix,
                log_probability: 0.0,
                parent: 0,
            }]
        };
        let mut beams: Vec<Vec<Hypothesis>> = searches.iter().map(|search| start(&search.prefix)).collect();
        let mut best = vec![Vec::new(); searches.len()];
        loop {
            let row = |prompt, h: &Hypothesis| Row {
                prompt,
                parent: h.parent,
                token: *h.tokens.last().unwrap_or(&TokenId::BOUNDARY),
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
        let mut next: Vec<Vec<Candidate>> = vec![Vec::new(); 1 << search.constraints.len()];
        let bar = |kept: &[Candidate]| kept.get(self.width - 1).map_or(f32::NEG_INFINITY, |last| last.total);
        let offer = |kept: &mut Vec<Candidate<'a>>, entry: Candidate<'a>| {
            kept.insert(kept.partition_point(|other| other.total >= entry.total), entry);
            kept.truncate(self.width);
        };
        for (index, (hypothesis, (_, scores))) in beam.iter().zip(scored).enumerate() {
            let &Hypothesis { ref tokens, words, room_in_word, met, pending, log_probability: so_far, .. } = hypothesis;
            if met == next.len() - 1 && pending.is_empty() && !tokens.is_empty() {
                let score = self.normalise(so_far + scores[TokenId::BOUNDARY.0], words);
                best.insert(
                    best.partition_point(|other| other.score >= score),
                    Found { tokens: tokens.clone(), score },
                );
                best.truncate(self.results);
            }
            let mut force = |met: usize, run: &'a [TokenId]| {
                let added = run.iter().filter(|&&token| !scorer.continues_word(token)).count();
                if let Some((&token, pending)) =
                    run.split_first().filter(|_| search.is_complete || words + added <= self.max_words)
                {
                    let total = so_far + scorer.forced(scores, token);
                    offer(&mut next[met], Candidate { total, index, token, is_forced: true, pending });
                }
            };
            force(met, pending);
            if !pending.is_empty() || search.is_complete {
                continue;
            }
            for (bit, runs) in search.constraints.iter().enumerate().filter(|(bit, _)| met & (1 << bit) == 0) {
                runs.iter().for_each(|run| force(met | (1 << bit), run));
            }
            let fits = |token| if scorer.continues_word(token) { room_in_word > 0 } else { words < self.max_words };
            let mut least = bar(&next[met]);
            for (id, score) in scores[..self.ordinary_tokens].iter().enumerate().skip(TokenId::UNKNOWN.0 + 1) {
                let token = TokenId(id);
                let total = so_far + score;
                if total > least && fits(token) && !search.barred.contains(&token) {
                    let total = if tokens.contains(&token) { total - scorer.repeat_cost(token) } else { total };
                    offer(&mut next[met], Candidate { total, index, token, is_forced: false, pending: &[] });
                    least = bar(&next[met]);
                }
            }
        }
        // No token raises a log-probability, so a hypothesis that would lose at full length is lost.
        let to_beat = best.get(self.results - 1).map_or(f32::NEG_INFINITY, |last| last.score);
        let entries =
            next.into_iter().enumerate().flat_map(|(met, kept)| kept.into_iter().map(move |entry| (met, entry)));
        let extend = |(met, Candidate { total, index, token, is_forced, pending }): (usize, Candidate<'a>)| {
            let before = &beam[index];
            let continues_word = scorer.continues_word(token);
            let room_in_word = if continues_word { before.room_in_word } else { MOST_TOKENS_A_WORD };
            Hypothesis {
                tokens: [&before.tokens[..], &[token]].concat(),
                words: before.words + usize::from(!continues_word),
                room_in_word: if is_forced { 0 } else { room_in_word - 1 },
                met,
                pending,
                log_probability: total,
                parent: scored[index].0,
            }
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

    const TOKENS: usize = 5;
    const MAX_WORDS: usize = 4;

    /// A model in which every history has its own random distribution.
    struct Random {
        seed: u64,
        histories: Vec<Vec<TokenId>>,
    }

    fn distribution(seed: u64, history: &[TokenId]) -> Vec<f32> {
        let mut rng = ChaCha8Rng::seed_from_u64(history.iter().fold(seed, |hash, token| hash * 7 + 1 + token.0 as u64));
        let weights: Vec<f32> = (0..TOKENS).map(|_| rng.random_range(-3.0f32..3.0).exp()).collect();
        weights.iter().map(|weight| (weight / weights.iter().sum::<f32>()).ln()).collect()
    }

    impl Scorer for Random {
        fn step(&mut self, rows: &[Row]) -> Vec<f32> {
            self.histories = rows.iter().map(|row| [&self.histories[row.parent][..], &[row.token]].concat()).collect();
            self.histories.iter().flat_map(|history| distribution(self.seed, &history[1..])).collect()
        }
    }

    fn beam(width: usize, length_penalty: f32) -> Beam {
        Beam { width, results: 1, ordinary_tokens: TOKENS, max_words: MAX_WORDS, length_penalty }
    }

    fn after(prefixes: &[Vec<TokenId>]) -> Vec<Search> {
        prefixes.iter().map(|prefix| Search { prefix: prefix.clone(), ..Search::default() }).collect()
    }

    fn search(seed: u64, width: usize, length_penalty: f32, prefixes: &[Vec<TokenId>]) -> Vec<Found> {
        beam(width, length_penalty).search(&mut Random { seed, histories: vec![Vec::new()] }, &after(prefixes)).concat()
    }

    #[test]
    fn constraints_of_several_words_and_forms_give_the_best_captions_that_meet_them_all() {
        // Only the token 2 is free. One constraint is "3 4" or "4", and the other is "3 3".
        let runs =
            |runs: &[&[usize]]| Vec::from_iter(runs.iter().map(|run| Vec::from_iter(run.iter().copied().map(TokenId))));
        let search = Search { constraints: vec![runs(&[&[3, 4], &[4]]), runs(&[&[3, 3]])], ..Search::default() };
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
            let total = |tokens: &Vec<TokenId>| {
                tokens
                    .iter()
                    .chain([&TokenId::BOUNDARY])
                    .enumerate()
                    .map(|(at, token)| distribution(seed, &tokens[..at])[token.0])
                    .sum::<f32>()
            };
            let mut expected = possible.clone();
            expected.sort_by(|a, b| total(b).total_cmp(&total(a)));
            let beam = Beam { results: 3, ordinary_tokens: 3, ..beam(20, 0.0) };
            let found =
                beam.search(&mut Random { seed, histories: vec![Vec::new()] }, std::slice::from_ref(&search)).concat();
            assert_eq!(Vec::from_iter(found.into_iter().map(|found| found.tokens)), expected[..3]);
        }
    }

    fn exhaustive(seed: u64, length_penalty: f32, tokens: Vec<TokenId>) -> (f32, Vec<TokenId>) {
        let steps = tokens.iter().chain([&TokenId::BOUNDARY]).enumerate();
        let total: f32 = steps.map(|(at, token)| distribution(seed, &tokens[..at])[token.0]).sum();
        let own = if tokens.is_empty() { f32::MIN } else { total / (tokens.len() as f32 + 1.0).powf(length_penalty) };
        let longer =
            (2..TOKENS).filter(|_| tokens.len() < MAX_WORDS).map(|token| [&tokens[..], &[TokenId(token)]].concat());
        let longer: Vec<_> = longer.map(|tokens| exhaustive(seed, length_penalty, tokens)).collect();
        longer.into_iter().chain([(own, tokens)]).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
    }

    #[test]
    fn a_wide_beam_finds_what_exhaustive_search_finds() {
        let prefixes = [vec![], vec![TokenId(3)], vec![TokenId(4), TokenId::UNKNOWN]];
        let mut greedy_misses = 0;
        for (seed, length_penalty) in (0..30).zip([0.0, 0.7, 1.0].into_iter().cycle()) {
            for (found, prefix) in search(seed, 81, length_penalty, &prefixes).into_iter().zip(&prefixes) {
                let (score, tokens) = exhaustive(seed, length_penalty, prefix.clone());
                assert_eq!(found.tokens, tokens);
                assert!((found.score - score).abs() < 1e-5);
            }
            greedy_misses += usize::from(
                search(seed, 1, length_penalty, &[vec![]])[0].tokens != exhaustive(seed, length_penalty, vec![]).1,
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
            fn repeat_cost(&self, token: TokenId) -> f32 {
                if token == TokenId(2) { 100.0 } else { 0.0 }
            }
        }
        let count = |found: &Found| found.tokens.iter().filter(|&&token| token == TokenId(2)).count();
        let prefixes = [vec![TokenId(2)]];
        let beam = beam(3, 1.0);
        assert!((0..20).any(|seed| count(&search(seed, 3, 1.0, &prefixes)[0]) > 1));
        assert!((0..20).all(|seed| count(
            &beam.search(&mut Strict(Random { seed, histories: vec![Vec::new()] }), &after(&prefixes))[0][0]
        ) == 1));
    }

    #[test]
    fn limits_count_words_and_no_token_joins_a_forced_word() {
        struct Pieces(Random);
        impl Scorer for Pieces {
            fn step(&mut self, rows: &[Row]) -> Vec<f32> {
                self.0.step(rows)
            }
            fn continues_word(&self, token: TokenId) -> bool {
                token == TokenId(2)
            }
        }
        let prefix = vec![TokenId(3), TokenId(2)];
        let mut longest = 0;
        for seed in 0..40 {
            let beam = Beam { max_words: 2, results: 5, ..beam(5, 1.0) };
            let mut scorer = Pieces(Random { seed, histories: vec![Vec::new()] });
            for Found { tokens, .. } in beam.search(&mut scorer, &after(std::slice::from_ref(&prefix))).concat() {
                assert!(tokens.starts_with(&prefix) && tokens.get(2) != Some(&TokenId(2)), "{tokens:?}");
                assert!(tokens.iter().filter(|token| token.0 != 2).count() <= 2, "{tokens:?}");
                longest = longest.max(tokens.len());
            }
        }
        assert!((4..=2 + MOST_TOKENS_A_WORD).contains(&longest), "{longest}");
    }

    #[test]
    fn a_barred_token_is_said_only_where_it_is_forced() {
        let count = |seed, barred: Vec<TokenId>| {
            let search = Search { prefix: vec![TokenId(2)], barred, ..Search::default() };
            let found = beam(3, 1.0).search(&mut Random { seed, histories: vec![Vec::new()] }, &[search]);
            found[0][0].tokens.iter().filter(|&&token| token == TokenId(2)).count()
        };
        assert!((0..20).any(|seed| count(seed, Vec::new()) > 1));
        assert!((0..20).all(|seed| count(seed, vec![TokenId(2)]) == 1));
    }

    #[test]
    fn searches_in_one_batch_do_not_meet() {
        let prefixes = [vec![TokenId(2), TokenId(2)], vec![], vec![TokenId(4)]];
        for seed in 0..20 {
            for (together, prefix) in search(seed, 2, 1.0, &prefixes).into_iter().zip(&prefixes) {
                assert_eq!(together.tokens, search(seed, 2, 1.0, std::slice::from_ref(prefix))[0].tokens);
            }
        }
    }
}
