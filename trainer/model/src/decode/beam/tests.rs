//! Beam search against exhaustive search, on random models of five tokens.

use mcnoc_compute::Cpu;
use mcnoc_compute::host::floats;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::text::kind::{BOUNDARY, CONTINUES_WORD, SLOT, STARTS_WORD, UNKNOWN};

const TOKENS: usize = 5;
const KINDS: &[u32; TOKENS] = &[BOUNDARY, UNKNOWN, STARTS_WORD, STARTS_WORD, STARTS_WORD];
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
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
        self.histories = rows.iter().map(|row| [&self.histories[row.parent][..], &[row.token]].concat()).collect();
        let scores = self.histories.iter().flat_map(|history| distribution(self.seed, &history[1..]));
        Box::new(floats::<Cpu, 2>(scores.collect(), [rows.len(), TOKENS], &Default::default()))
    }
}

fn beam(width: usize, length_penalty: f32) -> Beam {
    Beam { width, results: 1, max_words: MAX_WORDS, length_penalty }
}

fn after(prefixes: &[Vec<TokenId>]) -> Vec<Search> {
    prefixes.iter().map(|prefix| Search { prefix: prefix.clone(), ..Search::default() }).collect()
}

fn search(seed: u64, width: usize, length_penalty: f32, prefixes: &[Vec<TokenId>]) -> Vec<Found> {
    beam(width, length_penalty)
        .search(&mut Random { seed, histories: vec![Vec::new()] }, KINDS, &after(prefixes))
        .concat()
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
        let beam = Beam { results: 3, ..beam(20, 0.0) };
        let found = beam
            .search(
                &mut Random { seed, histories: vec![Vec::new()] },
                &[BOUNDARY, UNKNOWN, STARTS_WORD, SLOT, SLOT],
                std::slice::from_ref(&search),
            )
            .concat();
        assert_eq!(Vec::from_iter(found.into_iter().map(|found| found.tokens)), expected[..3]);
    }
}

fn exhaustive(seed: u64, length_penalty: f32, tokens: Vec<TokenId>) -> (f32, Vec<TokenId>) {
    let steps = tokens.iter().chain([&TokenId::BOUNDARY]).enumerate();
    let total: f32 = steps.map(|(at, token)| distribution(seed, &tokens[..at])[token.0]).sum();
    let ended = if tokens.is_empty() { f32::MIN } else { total / (tokens.len() as f32 + 1.0).powf(length_penalty) };
    let longer =
        (2..TOKENS).filter(|_| tokens.len() < MAX_WORDS).map(|token| [&tokens[..], &[TokenId(token)]].concat());
    let longer: Vec<_> = longer.map(|tokens| exhaustive(seed, length_penalty, tokens)).collect();
    longer.into_iter().chain([(ended, tokens)]).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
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
        fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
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
        &beam.search(&mut Strict(Random { seed, histories: vec![Vec::new()] }), KINDS, &after(&prefixes))[0][0]
    ) == 1));
}

#[test]
fn limits_count_words_and_no_token_joins_a_forced_word() {
    struct Pieces(Random);
    impl Scorer for Pieces {
        fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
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
        for Found { tokens, .. } in beam
            .search(
                &mut scorer,
                &[BOUNDARY, UNKNOWN, CONTINUES_WORD, STARTS_WORD, STARTS_WORD],
                &after(std::slice::from_ref(&prefix)),
            )
            .concat()
        {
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
        let found = beam(3, 1.0).search(&mut Random { seed, histories: vec![Vec::new()] }, KINDS, &[search]);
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
