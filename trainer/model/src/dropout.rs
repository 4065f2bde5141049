//! Dropout whose masks depend on the seed and the step alone.

use burn::prelude::*;
use mcnoc_compute::host::floats;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

pub(crate) struct Dropout {
    activation_rate: f32,
    feature_rate: f32,
    rng: Option<ChaCha8Rng>,
}

impl Dropout {
    pub(crate) fn off() -> Self {
        Self { activation_rate: 0.0, feature_rate: 0.0, rng: None }
    }

    pub(crate) fn new(activation_rate: f32, feature_rate: f32, rng: ChaCha8Rng) -> Self {
        Self { activation_rate, feature_rate, rng: Some(rng) }
    }

    pub(crate) fn apply<B: Backend, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.activation_rate, input)
    }

    pub(crate) fn of_features<B: Backend, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.feature_rate, input)
    }

    fn drop<B: Backend, const D: usize>(&mut self, rate: f32, input: Tensor<B, D>) -> Tensor<B, D> {
        let Some(rng) = self.rng.as_mut().filter(|_| rate > 0.0) else { return input };
        let shape = input.dims();
        let scale = (1.0 - rate).recip();
        let mut draws = vec![0_u16; shape.iter().product()];
        let limit = (rate * 65_536.0) as u16;
        rng.fill(&mut draws[..]);
        let mask = draws.into_iter().map(|draw| if draw < limit { 0.0 } else { scale });
        let mask = floats(mask.collect(), shape, &input.device());
        input * mask
    }
}
