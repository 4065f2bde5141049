//! Draws captions from the model. Samples that start alike share their rows.

use mcnoc_compute::kernels::tokens::{Drawing, DrawnRow};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::interface::{LanguageModel, Row};
use crate::text::{MOST_TOKENS_A_WORD, Prompt, TokenId, Tokeniser, kind};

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
        let kinds = &kind::of_each(self.tokeniser);
        // A reference for MBR finishes its last word, or else candidates that break off in that word would match it best.
        let finishes_words = self.floor.is_some() && kinds.contains(&kind::CONTINUES_WORD);
        let mut finished = vec![Vec::new(); prompts.len()];
        let first = |prompt: usize| {
            (
                Row { prompt, parent: 0, token: TokenId::BOUNDARY },
                Sample { tokens: Vec::new(), times: self.counts[prompt], log_probability: 0.0 },
            )
        };
        let (mut rows, mut running): (Vec<Row>, Vec<Sample>) = (0..prompts.len()).map(first).unzip();
        while !rows.is_empty() {
            let ask = |(row, sample): (&Row, &Sample)| self.ask(&prompts[row.prompt], sample, &mut rngs[row.prompt]);
            let drawing =
                Drawing { kinds, rows: rows.iter().zip(&running).map(ask).collect(), floor: self.floor.unwrap_or(0.0) };
            let drawn = model.step(&rows).draw(&drawing);
            let mut next = Vec::new();
            for (parent, ((&Row { prompt, .. }, sample), mut drawn)) in rows.iter().zip(running).zip(drawn).enumerate()
            {
                let is_full = self.tokeniser.is_cut_short(&sample.tokens, self.max_words);
                drawn.sort_by_key(|&(token, _)| token);
                for alike in drawn.chunk_by(|a, b| a.0 == b.0) {
                    let token = TokenId(alike[0].0);
                    let times = alike.len();
                    let log_probability = sample.log_probability + alike[0].1;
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

    fn ask(&self, prompt: &Prompt, sample: &Sample, rng: &mut ChaCha8Rng) -> DrawnRow {
        let may_copy = prompt.cue.is_some() && sample.tokens.iter().all(|token| token.0 < self.tokeniser.ordinary());
        let sound = kind::STARTS_WORD
            | kind::CONTINUES_WORD
            | kind::only_if(!sample.tokens.is_empty(), kind::BOUNDARY)
            | kind::only_if(may_copy, kind::SLOT);
        let points = (0..sample.times).map(|_| rng.random()).collect();
        DrawnRow { allowed: if self.floor.is_some() { sound } else { u32::MAX }, points }
    }
}
