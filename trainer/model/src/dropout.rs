//! Dropout whose masks depend on the seed and the step alone.

use burn::prelude::*;
use mcnoc_compute::Kernels;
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

    pub(crate) fn apply<B: Kernels, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.activation_rate, input)
    }

    pub(crate) fn of_features<B: Kernels, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.drop(self.feature_rate, input)
    }

    fn drop<B: Kernels, const D: usize>(&mut self, rate: f32, input: Tensor<B, D>) -> Tensor<B, D> {
        let Some(rng) = self.rng.as_mut().filter(|_| rate > 0.0) else { return input };
        let shape = input.dims();
        let mask = B::dropout_mask(shape.iter().product(), rate, rng, &input.device()).reshape(shape);
        input * mask
    }
}
