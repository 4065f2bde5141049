//! Dropout whose masks depend on the seed and the step alone.

use burn::prelude::*;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::layers::floats;

pub(crate) struct Dropout {
    active: Option<(f32, ChaCha8Rng)>,
}

impl Dropout {
    pub(crate) const OFF: Self = Self { active: None };

    pub(crate) fn new(rate: f32, rng: ChaCha8Rng) -> Self {
        Self { active: (rate > 0.0).then_some((rate, rng)) }
    }

    pub(crate) fn apply<B: Backend, const D: usize>(&mut self, input: Tensor<B, D>) -> Tensor<B, D> {
        let Some((rate, rng)) = &mut self.active else { return input };
        let (shape, kept) = (input.dims(), (1.0 - *rate).recip());
        let mask = (0..shape.iter().product()).map(|_| if rng.random::<f32>() < *rate { 0.0 } else { kept });
        let mask = floats(mask.collect(), shape, &input.device());
        input * mask
    }
}
