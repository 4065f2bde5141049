//! Dropout whose masks depend on the seed and the step alone.

use burn::prelude::*;
use mcnoc_vision::host::floats;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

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
        let (mut draws, limit) = (vec![0_u16; shape.iter().product()], (*rate * 65_536.0) as u16);
        rng.fill(&mut draws[..]);
        let mask = draws.into_iter().map(|draw| if draw < limit { 0.0 } else { kept });
        let mask = floats(mask.collect(), shape, &input.device());
        input * mask
    }
}
