//! GPT-2 a token at a time, with one cache of keys and values for all the rows.

use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::indices;
use mcnoc_compute::kernels::linear::FrozenLinear;

use super::transformer::{KeyValueCache, Merged};
use super::{Gpt2, Prefix};
use crate::generator::{LanguageModel, NextTokens, NovelToken, Row, with_novel_tokens};

/// The weights as decoding reads them.
pub(crate) struct FrozenGpt2<B: Backend> {
    pub(super) layers: Merged<B>,
    pub(super) logits: Box<dyn FrozenLinear<B>>,
}

pub(super) struct CachedGpt2<B: Backend> {
    model: Gpt2<B>,
    frozen: Arc<FrozenGpt2<B>>,
    /// The model's own, and then that of the novel tokens.
    embedding: Tensor<B, 2>,
    /// Until the first step, which reads it along with its own tokens.
    prefix: Option<Prefix<B>>,
    cache: KeyValueCache<B>,
    cached_tokens: usize,
    /// The tokens that each row of the last step saw.
    seen: Vec<Vec<usize>>,
}

impl<B: Kernels> CachedGpt2<B> {
    pub(super) fn new(model: Gpt2<B>, frozen: Arc<FrozenGpt2<B>>, prefix: Prefix<B>, novel: &[NovelToken]) -> Self {
        Self {
            embedding: with_novel_tokens(model.embedding.clone(), novel),
            cache: model.transformer.empty_cache(),
            model,
            frozen,
            prefix: Some(prefix),
            cached_tokens: 0,
            seen: Vec::new(),
        }
    }

    fn advance(&mut self, rows: &[Row]) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let mut inputs = self.embedding.clone().select(0, indices(rows.iter().map(|row| row.token.0), &device));
        let (mut visible, mut seen) = match self.prefix.take() {
            Some(prefix) => {
                inputs = Tensor::cat(vec![prefix.inputs, inputs], 0);
                (prefix.visible, Vec::from_iter(rows.iter().map(|row| prefix.by_prompt[row.prompt].clone())))
            }
            None => (Vec::new(), Vec::from_iter(rows.iter().map(|row| self.seen[row.parent].clone()))),
        };
        let first_row = visible.len();
        for (token, seen) in (self.cached_tokens + first_row..).zip(&mut seen) {
            seen.push(token);
        }
        visible.extend_from_slice(&seen);
        self.seen = seen;
        self.cached_tokens += visible.len();

        let inputs = self.model.with_positions(inputs, &visible);
        let hidden = self.model.transformer.forward_cached(inputs, &visible, &self.frozen.layers, &mut self.cache);
        B::log_softmax_rows(self.frozen.logits.forward(hidden.narrow(0, first_row, rows.len())))
    }
}

impl<B: Kernels> LanguageModel for CachedGpt2<B> {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
        Box::new(B::scoped(|| self.advance(rows)))
    }
}
