//! Dropout whose masks depend on the seed and the step alone.

use burn::prelude::*;
use mcnoc_vision::host::floats;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

pub(crate) struct Dropout {
    /// Of activations, and of features.
    rates: [f32; 2],
    rng: Option<ChaCha8Rng>,
}

impl Dropout {
    pub(crate) const OFF: Self = Self { rates: [0.0; 2], rng: None };

    pub(crate) fn new(activations: f32, features: f32, rng: ChaCha8Rng) -> Self {
        Self { rates: [activations, features], rng: Some(rng) }
    }

    pub(crate) fn apply<B: Backend, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.rates[0], input)
    }

    pub(crate) fn of_features<B: Backend, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.rates[1], input)
    }

    fn drop<B: Backend, const D: usize>(&mut self, rate: f32, input: Tensor<B, D>) -> Tensor<B, D> {
        let Some(rng) = self.rng.as_mut().filter(|_| rate > 0.0) else { return input };
        let (shape, kept) = (input.dims(), (1.0 - rate).recip());
        let (mut draws, limit) = (vec![0_u16; shape.iter().product()], (rate * 65_536.0) as u16);
        rng.fill(&mut draws[..]);
        let mask = draws.into_iter().map(|draw| if draw < limit { 0.0 } else { kept });
        let mask = floats(mask.collect(), shape, &input.device());
        input * mask
    }
}
