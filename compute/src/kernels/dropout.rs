//! Dropout's mask. Each value takes 16 bits of ChaCha8's stream, so every device draws the same one.

use burn::prelude::*;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::host::floats;

/// A value whose draw lies below the first number is dropped, and any other is multiplied by the second.
pub(crate) fn limit_and_scale(rate: f32) -> (u16, f32) {
    ((rate * 65_536.0) as u16, (1.0 - rate).recip())
}

pub(crate) fn on_the_host<B: Backend>(
    count: usize,
    rate: f32,
    rng: &mut ChaCha8Rng,
    device: &B::Device,
) -> Tensor<B, 1> {
    let (limit, scale) = limit_and_scale(rate);
    let mut draws = vec![0_u16; count];
    rng.fill(&mut draws[..]);
    floats(draws.into_iter().map(|draw| if draw < limit { 0.0 } else { scale }).collect(), [count], device)
}
