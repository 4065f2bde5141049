//! Dropout's mask, from the same ChaCha8 stream as the host's. Each thread computes one block of it.

use burn::prelude::Tensor;
use cubecl::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::launch::{GpuBackend, Launcher, array};
use crate::kernels::dropout::limit_and_scale;

/// "expand 32-byte k".
const CONSTANTS: [u32; 4] = [0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574];
/// The words of a block. Each gives two draws.
const WORDS: usize = 16;

pub(super) fn mask<B: GpuBackend>(count: usize, rate: f32, rng: &mut ChaCha8Rng, device: &B::Device) -> Tensor<B, 1> {
    let position = rng.get_word_pos();
    rng.set_word_pos(position + count.div_ceil(2) as u128);
    let seed = rng.get_seed();
    let key = seed.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let counters = [(position / WORDS as u128) as u64, rng.get_stream()];
    let counters = counters.into_iter().flat_map(|counter| [counter as u32, (counter >> 32) as u32]);
    let state = CONSTANTS.into_iter().chain(key).chain(counters).map(|word| word as usize);
    let skipped = 2 * (position % WORDS as u128) as usize;
    let (limit, scale) = limit_and_scale(rate);

    let gpu = Launcher::<B>::new(device);
    let mask = gpu.output([count]);
    let (cubes, size) = gpu.threads((skipped + count).div_ceil(2 * WORDS));
    chacha_mask::launch(&gpu.client, cubes, size, gpu.list(state), array(&mask), skipped, count, limit.into(), scale);
    mask
}

/// Adds word `b` to word `a`, and rotates their mix with word `d` into that.
#[cube]
fn mix(
    words: &mut Array<u32>,
    #[comptime] a: usize,
    #[comptime] b: usize,
    #[comptime] d: usize,
    #[comptime] bits: u32,
) {
    words[a] += words[b];
    let mixed = words[d] ^ words[a];
    words[d] = (mixed << bits) | (mixed >> comptime!(32 - bits));
}

#[cube(launch)]
fn chacha_mask(state: &Array<u32>, mask: &mut Array<f32>, skipped: usize, count: usize, limit: u32, scale: f32) {
    let mut start = Array::<u32>::new(WORDS);
    let mut words = Array::<u32>::new(WORDS);
    #[unroll]
    for word in 0..WORDS {
        start[word] = state[word];
    }
    start[12] += ABSOLUTE_POS as u32;
    if start[12] < state[12] {
        start[13] += 1;
    }
    #[unroll]
    for word in 0..WORDS {
        words[word] = start[word];
    }
    for _ in 0..4u32 {
        // Four quarter rounds on the columns, and four on the diagonals.
        #[unroll]
        for quarter in 0..8usize {
            let a = comptime!(quarter % 4);
            let b = comptime!(4 + (quarter + quarter / 4) % 4);
            let c = comptime!(8 + (quarter + quarter / 4 * 2) % 4);
            let d = comptime!(12 + (quarter + quarter / 4 * 3) % 4);
            mix(&mut words, a, b, d, 16u32);
            mix(&mut words, c, d, b, 12u32);
            mix(&mut words, a, b, d, 8u32);
            mix(&mut words, c, d, b, 7u32);
        }
    }
    #[unroll]
    for half in 0..2 * WORDS {
        let at = ABSOLUTE_POS * 2 * WORDS + half;
        let word = comptime!(half / 2);
        let draw = ((words[word] + start[word]) >> comptime!(half as u32 % 2 * 16)) & 0xffff;
        if at >= skipped && at < skipped + count {
            mask[at - skipped] = select(draw < limit, 0.0, scale);
        }
    }
}
