//! Draws captions from the model. Samples that start alike share their rows.

use mcnoc_compute::kernels::tokens::{Drawing, DrawnRow};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::interface::{LanguageModel, Row};
use crate::text::{MOST_TOKENS_A_WORD, Prompt, TokenId, Tokeniser, kind};

pub(crate) struct Sampler<'a> {
    /// For each sample of each prompt, the index of the random stream that it draws from. Samples that share a stream
    /// all change once one of them does.
    pub(crate) streams: Vec<Vec<usize>>,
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

/// The streams of `prompts` that each have `count` samples, and one stream for them all.
pub(crate) fn one_stream_each(prompts: usize, count: usize) -> Vec<Vec<usize>> {
    (0..prompts).map(|prompt| vec![prompt; count]).collect()
}

/// Samples that are alike so far, with their streams.
type Running = (Sample, Vec<usize>);

impl Sampler<'_> {
    /// The distinct samples of each prompt. `rngs` are the streams. With a floor, none is empty or has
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
            let streams = self.streams[prompt].clone();
            let sample = Sample { tokens: Vec::new(), times: streams.len(), log_probability: 0.0 };
            (Row { prompt, parent: 0, token: TokenId::BOUNDARY }, (sample, streams))
        };
        let (mut rows, mut running): (Vec<Row>, Vec<Running>) = (0..prompts.len()).map(first).unzip();
        while !rows.is_empty() {
            let ask = |(row, running): (&Row, &Running)| self.ask(&prompts[row.prompt], running, &mut rngs);
            let drawing =
                Drawing { kinds, rows: rows.iter().zip(&running).map(ask).collect(), floor: self.floor.unwrap_or(0.0) };
            let drawn = model.step(&rows).draw(&drawing);
            let mut next = Vec::new();
            for (parent, ((&Row { prompt, .. }, (sample, streams)), drawn)) in
                rows.iter().zip(running).zip(drawn).enumerate()
            {
                let is_full = self.tokeniser.is_cut_short(&sample.tokens, self.max_words);
                let mut drawn = Vec::from_iter(drawn.into_iter().zip(streams));
                drawn.sort_by_key(|&((token, _), _)| token);
                for alike in drawn.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
                    let ((token, log_probability), _) = alike[0];
                    let token = TokenId(token);
                    let times = alike.len();
                    let log_probability = sample.log_probability + log_probability;
                    let mut longer = Sample { tokens: sample.tokens.clone(), times, log_probability };
                    let ends = token == TokenId::BOUNDARY || (is_full && !self.tokeniser.continues_word(token));
                    if !ends {
                        longer.tokens.push(token);
                    }
                    let may_go_on = finishes_words && longer.tokens.len() < self.max_words * MOST_TOKENS_A_WORD;
                    if ends || (self.tokeniser.is_cut_short(&longer.tokens, self.max_words) && !may_go_on) {
                        finished[prompt].push(longer);
                    } else {
                        let streams = alike.iter().map(|&(_, stream)| stream).collect();
                        next.push((Row { prompt, parent, token }, (longer, streams)));
                    }
                }
            }
            (rows, running) = next.into_iter().unzip();
        }
        finished
    }

    fn ask(&self, prompt: &Prompt, (sample, streams): &Running, rngs: &mut [ChaCha8Rng]) -> DrawnRow {
        let may_copy = prompt.cue.is_some() && sample.tokens.iter().all(|token| token.0 < self.tokeniser.ordinary());
        let sound = kind::STARTS_WORD
            | kind::CONTINUES_WORD
            | kind::only_if(!sample.tokens.is_empty(), kind::BOUNDARY)
            | kind::only_if(may_copy, kind::SLOT);
        let points = streams.iter().map(|&stream| rngs[stream].random()).collect();
        DrawnRow { allowed: if self.floor.is_some() { sound } else { u32::MAX }, points }
    }
}
