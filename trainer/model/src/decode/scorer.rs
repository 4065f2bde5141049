//! The template generator as a language model for beam search, with novel words added.

use burn::prelude::*;

use super::beam::{Row, Scorer};
use crate::captioner::{Captioner, Encoded, State};
use crate::layers::{indices, to_host};
use crate::vocabulary::WordId;

pub(super) struct TemplateScorer<'a, B: Backend> {
    captioner: &'a Captioner<B>,
    encoded: &'a Encoded<B>,
    /// The image of each search.
    images: Vec<usize>,
    /// The known words that each novel word stands for. Novel ids follow the vocabulary's.
    donors: &'a [Vec<WordId>],
    /// The cost of repeating each known word.
    repeat_costs: &'a [f32],
    embedding: Tensor<B, 2>,
    state: State<B>,
}

impl<'a, B: Backend> TemplateScorer<'a, B> {
    pub(super) fn new(
        captioner: &'a Captioner<B>,
        encoded: &'a Encoded<B>,
        images: Vec<usize>,
        donors: &'a [Vec<WordId>],
        repeat_costs: &'a [f32],
    ) -> Self {
        let known = captioner.embedding.val();
        let mean = |words: &Vec<WordId>| {
            known.clone().select(0, indices(words.iter().map(|word| word.0), &known.device())).mean_dim(0)
        };
        let embedding = Tensor::cat([known.clone()].into_iter().chain(donors.iter().map(mean)).collect(), 0);
        Self { captioner, encoded, images, donors, repeat_costs, embedding, state: captioner.start(1) }
    }
}

impl<B: Backend> Scorer for TemplateScorer<'_, B> {
    fn step(&mut self, rows: &[Row]) -> Vec<f32> {
        let device = self.embedding.device();
        let images = self.encoded.select(indices(rows.iter().map(|row| self.images[row.search]), &device));
        let words = self.embedding.clone().select(0, indices(rows.iter().map(|row| row.word.0), &device));
        let state = self.state.select(indices(rows.iter().map(|row| row.parent), &device));
        self.state = self.captioner.step(&images, self.captioner.read(words), state);
        to_host(self.captioner.predict(self.state.output()))
    }

    fn repeat_cost(&self, word: WordId) -> f32 {
        self.repeat_costs[word.0]
    }

    /// A novel word fits wherever any of its donors would.
    fn forced(&self, log_probabilities: &[f32], word: WordId) -> f32 {
        match word.0.checked_sub(log_probabilities.len()) {
            Some(novel) => {
                let total: f32 = self.donors[novel].iter().map(|donor| log_probabilities[donor.0].exp()).sum();
                total.clamp(f32::MIN_POSITIVE, 1.0).ln()
            }
            None => log_probabilities[word.0],
        }
    }
}
