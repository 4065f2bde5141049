//! The template generator as a language model for beam search, with novel words added.

use burn::prelude::*;
use mcnoc_vision::host::indices;

use super::beam::Scorer;
use super::names::NovelWord;
use crate::captioner::{Captioner, Encoded, Row, Start, Stepper};
use crate::vocabulary::WordId;

pub(super) struct TemplateScorer<'a, B: Backend> {
    stepper: Stepper<'a, B>,
    novel: &'a [NovelWord],
    /// The cost of repeating each known word.
    repeat_costs: &'a [f32],
}

impl<'a, B: Backend> TemplateScorer<'a, B> {
    pub(super) fn new(
        captioner: &'a Captioner<B>,
        encoded: &'a Encoded<B>,
        starts: &[Start],
        novel: &'a [NovelWord],
        repeat_costs: &'a [f32],
    ) -> Self {
        let known = captioner.embedding.val();
        let mean = |word: &NovelWord| {
            known.clone().select(0, indices(word.donors.iter().map(|word| word.0), &known.device())).mean_dim(0)
        };
        let embedding = Tensor::cat([known.clone()].into_iter().chain(novel.iter().map(mean)).collect(), 0);
        Self { stepper: Stepper::new(captioner, encoded, starts, embedding), novel, repeat_costs }
    }
}

impl<B: Backend> Scorer for TemplateScorer<'_, B> {
    fn step(&mut self, rows: &[Row]) -> Vec<f32> {
        self.stepper.step(rows)
    }

    fn repeat_cost(&self, word: WordId) -> f32 {
        self.repeat_costs[word.0]
    }

    /// A novel word fits wherever any of its donors would.
    fn forced(&self, log_probabilities: &[f32], word: WordId) -> f32 {
        match word.0.checked_sub(log_probabilities.len()) {
            Some(novel) => {
                let total: f32 = self.novel[novel].donors.iter().map(|donor| log_probabilities[donor.0].exp()).sum();
                total.clamp(f32::MIN_POSITIVE, 1.0).ln()
            }
            None => log_probabilities[word.0],
        }
    }
}
