//! Draws captions from the model. Samples that start alike share their rows.

use std::collections::BTreeMap;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::generator::{LanguageModel, Row};
use crate::text::{MOST_TOKENS_A_WORD, Prompt, TokenId, Tokeniser};

pub(crate) struct Sampler<'a> {
    /// Samples of each prompt.
    pub(crate) counts: Vec<usize>,
    /// A token less likely than this is never drawn, unless it is the likeliest. Without it, any token may
    /// be drawn anywhere, as a policy gradient needs: it would move all probability to tokens that are ruled out.
    pub(crate) floor: Option<f32>,
    pub(crate) max_words: usize,
    pub(crate) tokeniser: &'a dyn Tokeniser,
}

/// A caption, and how often it was drawn.
#[derive(Clone, Debug)]
pub(crate) struct Sample {
    pub(crate) tokens: Vec<TokenId>,
    pub(crate) times: usize,
    /// Under its prompt, its end included.
    pub(crate) log_probability: f32,
}

impl Sampler<'_> {
    /// The distinct samples of each prompt, from its own generator. With a floor, none is empty or has
    /// an unknown token, and one has a slot only once and after a cue.
    pub(crate) fn draw(
        &self,
        model: &mut dyn LanguageModel,
        prompts: &[Prompt],
        mut rngs: Vec<ChaCha8Rng>,
    ) -> Vec<Vec<Sample>> {
        let ordinary = self.tokeniser.ordinary();
        // A reference for MBR finishes its last word, or else candidates that break off in that word would match it best.
        let finishes_words =
            self.floor.is_some() && (0..ordinary).any(|token| self.tokeniser.continues_word(TokenId(token)));
        let mut finished = vec![Vec::new(); prompts.len()];
        let first = |prompt: usize| {
            (
                Row { prompt, parent: 0, token: TokenId::BOUNDARY },
                Sample { tokens: Vec::new(), times: self.counts[prompt], log_probability: 0.0 },
            )
        };
        let (mut rows, mut running): (Vec<Row>, Vec<Sample>) = (0..prompts.len()).map(first).unzip();
        while !rows.is_empty() {
            let scores = model.step(&rows);
            let mut next = Vec::new();
            for (parent, ((&Row { prompt, .. }, sample), scores)) in
                rows.iter().zip(running).zip(scores.chunks(self.tokeniser.len())).enumerate()
            {
                let may_copy = self.floor.is_none()
                    || (prompts[prompt].cue.is_some() && sample.tokens.iter().all(|token| token.0 < ordinary));
                let is_full = self.tokeniser.is_cut_short(&sample.tokens, self.max_words);
                let allowed = &scores[..if may_copy { self.tokeniser.len() } else { ordinary }];
                for (token, times) in self.next_tokens(allowed, &sample, &mut rngs[prompt]) {
                    let log_probability = sample.log_probability + scores[token.0];
                    let mut longer = Sample { tokens: sample.tokens.clone(), times, log_probability };
                    let ends = token == TokenId::BOUNDARY || (is_full && !self.tokeniser.continues_word(token));
                    if !ends {
                        longer.tokens.push(token);
                    }
                    let may_go_on = finishes_words && longer.tokens.len() < self.max_words * MOST_TOKENS_A_WORD;
                    if ends || (self.tokeniser.is_cut_short(&longer.tokens, self.max_words) && !may_go_on) {
                        finished[prompt].push(longer);
                    } else {
                        next.push((Row { prompt, parent, token }, longer));
                    }
                }
            }
            (rows, running) = next.into_iter().unzip();
        }
        finished
    }

    fn next_tokens(&self, scores: &[f32], sample: &Sample, rng: &mut ChaCha8Rng) -> BTreeMap<TokenId, usize> {
        let may_follow = |&(token, _): &(usize, &f32)| {
            self.floor.is_none()
                || token > TokenId::UNKNOWN.0
                || (token == TokenId::BOUNDARY.0 && !sample.tokens.is_empty())
        };
        let tokens = || scores.iter().enumerate().filter(may_follow);
        let highest = tokens().fold(f32::MIN, |highest, (_, &score)| highest.max(score));
        let least = self.floor.unwrap_or(0.0).ln().min(highest);
        let mut total = 0.0;
        let cumulative = Vec::from_iter(tokens().filter(|&(_, &score)| score >= least).map(|(token, score)| {
            total += (score - highest).exp();
            (TokenId(token), total)
        }));
        let mut drawn = BTreeMap::new();
        for point in (0..sample.times).map(|_| rng.random::<f32>() * total) {
            let found = cumulative.get(cumulative.partition_point(|entry| entry.1 < point));
            *drawn.entry(found.map_or(TokenId::BOUNDARY, |entry| entry.0)).or_default() += 1;
        }
        drawn
    }
}
