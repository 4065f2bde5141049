//! From floats to small integers, a block of a row at a time.
//!
//! A transformer has a few channels that are far larger than the rest, and one scale for all would round the rest to
//! nothing. So each block is first turned by a Hadamard matrix, as in Ashkboos et al., "QuaRot", which spreads such a
//! channel over the block. Both sides of a product are turned alike, so the product stays what it was.

use super::{BLOCK, WEIGHT_OFFSET};

/// The largest size of an input. With it, AVX2's sum of two products cannot overflow 16 bits, so every instruction set
/// gives the same integers.
pub(super) const MOST_INPUT: f32 = 63.0;
const MOST_WEIGHT: f32 = 127.0;
/// Adding this leaves the nearest whole number in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;

/// One block of one row of the left matrix.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct InputBlock {
    /// In fours, as the instructions take them.
    pub(super) values: [[i8; 4]; BLOCK / 4],
    pub(super) scale: f32,
    /// What its sum of products starts from, to make up for the weights' offset.
    pub(super) start: i32,
}

/// Adds and subtracts the values that lie `STRIDE` apart.
#[inline(always)]
fn butterflies<const STRIDE: usize>(values: [f32; BLOCK]) -> [f32; BLOCK] {
    let mut turned = [0.0; BLOCK];
    for (index, sum) in turned.iter_mut().enumerate() {
        let sign = if index & STRIDE == 0 { 1.0 } else { -1.0 };
        *sum = values[index ^ STRIDE] + sign * values[index];
    }
    turned
}

/// The Walsh-Hadamard transform of `values`, with zeros after them. Done twice, it multiplies by [`BLOCK`].
#[inline(always)]
fn turned(values: &[f32]) -> [f32; BLOCK] {
    let block = values.try_into().unwrap_or_else(|_| {
        let mut padded = [0.0; BLOCK];
        padded[..values.len()].copy_from_slice(values);
        padded
    });
    let within_vectors = butterflies::<4>(butterflies::<2>(butterflies::<1>(block)));
    butterflies::<32>(butterflies::<16>(butterflies::<8>(within_vectors)))
}

/// The largest absolute value, which is not a number if any of `values` is none.
#[inline(always)]
fn largest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())))
}

/// The whole number nearest to `value`, which is small.
#[inline(always)]
fn rounded(value: f32) -> i32 {
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

/// Adds the blocks of `row` to `blocks`.
#[inline(always)]
pub(super) fn push_input(row: &[f32], blocks: &mut Vec<InputBlock>) {
    for values in row.chunks(BLOCK) {
        let values = turned(values);
        let scale = (largest(&values) + f32::MIN_POSITIVE * MOST_INPUT) / MOST_INPUT;
        let factor = scale.recip();
        let mut block = InputBlock { values: [[0; 4]; BLOCK / 4], scale, start: 0 };
        let mut sum = 0_i32;
        for (cell, value) in block.values.as_flattened_mut().iter_mut().zip(values) {
            let whole = rounded(value * factor);
            sum = sum.wrapping_add(whole);
            *cell = whole as i8;
        }
        block.start = sum.wrapping_mul(-WEIGHT_OFFSET);
        blocks.push(block);
    }
}

/// One output's `weights` as bytes, in whole blocks, and their scale.
#[inline(always)]
pub(super) fn weights(weights: &[f32]) -> (Vec<u8>, f32) {
    let mut values = Vec::with_capacity(weights.len().next_multiple_of(BLOCK));
    for block in weights.chunks(BLOCK) {
        values.extend_from_slice(&turned(block));
    }
    let scale = (largest(&values) + f32::MIN_POSITIVE * MOST_WEIGHT) / MOST_WEIGHT;
    let factor = scale.recip();
    let mut bytes = vec![0; values.len()];
    for (byte, value) in bytes.iter_mut().zip(values) {
        *byte = rounded(value * factor).wrapping_add(WEIGHT_OFFSET) as u8;
    }
    (bytes, scale / BLOCK as f32)
}
