//! Attention and the activation: as burn writes them, and tuned for the CPU.
//!
//! The CPU backend calls libm for every exponential, and copies heads apart one value at a time.
//! Together those take as long as all the matrix products.

use std::any::TypeId;

use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use burn::tensor::module;
use burn::tensor::ops::AttentionModuleOptions;

use crate::Cpu;

const GELU_SLOPE: f32 = 1.702;
/// Sums are kept this many at a time, so that the compiler can use vector instructions.
const LANES: usize = 16;

fn is_cpu<B: Backend>() -> bool {
    TypeId::of::<B>() == TypeId::of::<Cpu>()
}

/// Query, key and value are each `[sequences × length, width]`, and so is the result.
pub(crate) fn attention<B: Backend>(
    inputs: [Tensor<B, 2>; 3],
    length: usize,
    heads: usize,
    is_causal: bool,
) -> Tensor<B, 2> {
    if is_cpu::<B>() && !is_causal && inputs[0].dims()[0] == length {
        tuned_attention(inputs, heads)
    } else {
        plain_attention(inputs, length, heads, is_causal)
    }
}

pub(crate) fn quick_gelu<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    if is_cpu::<B>() { tuned_quick_gelu(input) } else { plain_quick_gelu(input) }
}

fn plain_attention<B: Backend>(
    inputs: [Tensor<B, 2>; 3],
    length: usize,
    heads: usize,
    is_causal: bool,
) -> Tensor<B, 2> {
    let [rows, width] = inputs[0].dims();
    let [query, key, value] =
        inputs.map(|input| input.reshape([rows / length, length, heads, width / heads]).swap_dims(1, 2));
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    module::attention(query, key, value, None, None, options).swap_dims(1, 2).reshape([rows, width])
}

fn plain_quick_gelu<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    sigmoid(input.clone() * GELU_SLOPE) * input
}

/// For one sequence. A product of two matrices reads a head where it lies.
fn tuned_attention<B: Backend>(inputs: [Tensor<B, 2>; 3], heads: usize) -> Tensor<B, 2> {
    let [length, width] = inputs[0].dims();
    let size = width / heads;
    let scale = (size as f32).sqrt().recip();
    let mut joined = vec![0.0; length * width];
    for start in (0..width).step_by(size) {
        let [query, key, value] = inputs.clone().map(|input| input.narrow(1, start, size));
        let weights = in_place(query.matmul(key.transpose()), |scores| {
            scores.chunks_exact_mut(length).for_each(|row| softmax(row, scale))
        });
        in_place(weights.matmul(value), |head| {
            for (row, part) in joined.chunks_exact_mut(width).zip(head.chunks_exact(size)) {
                row[start..start + size].copy_from_slice(part);
            }
        });
    }
    Tensor::from_data(TensorData::new(joined, [length, width]), &inputs[0].device())
}

fn tuned_quick_gelu<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    in_place(input, |values| values.iter_mut().for_each(|x| *x /= 1.0 + exp(-GELU_SLOPE * *x)))
}

fn in_place<B: Backend>(tensor: Tensor<B, 2>, change: impl FnOnce(&mut [f32])) -> Tensor<B, 2> {
    let (device, mut data) = (tensor.device(), tensor.into_data());
    change(data.as_mut_slice().expect("the CPU backend computes in float32"));
    Tensor::from_data(data, &device)
}

fn fold(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let lanes = chunks.iter().fold([start; LANES], |lanes, chunk| std::array::from_fn(|n| combine(lanes[n], chunk[n])));
    lanes.iter().chain(rest).copied().fold(start, combine)
}

fn softmax(row: &mut [f32], scale: f32) {
    let highest = fold(row, f32::MIN, |a, b| if a > b { a } else { b });
    row.iter_mut().for_each(|x| *x = exp((*x - highest) * scale));
    let share = fold(row, 0.0, |a, b| a + b).recip();
    row.iter_mut().for_each(|x| *x *= share);
}

/// e to the `x`, without a branch, to about six digits. Far from 0 it levels off, well before
/// the subnormal numbers that would slow a product down.
#[inline]
fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let twos = x.clamp(-40.0, 40.0) * std::f32::consts::LOG2_E;
    let rounded = twos + ROUNDER;
    let rest = (twos - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0].iter().fold(1.0 / 720.0f32, |sum, term| sum * rest + term);
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::weights::{tensor, values};

    fn waves(step: f32, height: f32) -> Tensor<Cpu, 2> {
        tensor((0..37 * 12).map(|n| height * (n as f32 * step).sin()).collect(), [37, 12], &Default::default())
    }

    fn assert_agree(tuned: Tensor<Cpu, 2>, plain: Tensor<Cpu, 2>) {
        let worst =
            values(tuned).iter().zip(values(plain)).map(|(a, b)| (a - b).abs() / b.abs().max(1.0)).fold(0.0, f32::max);
        assert!(worst < 1e-4, "off by {worst}");
    }

    #[test]
    fn the_tuned_kernels_agree_with_the_plain_ones_on_small_and_large_values() {
        for height in [0.5, 4.0, 30.0] {
            let inputs = [waves(0.7, height), waves(1.3, 2.0), waves(2.9, height)];
            assert_agree(tuned_attention(inputs.clone(), 3), plain_attention(inputs, 37, 3, false));
            assert_agree(tuned_quick_gelu(waves(0.7, 4.0 * height)), plain_quick_gelu(waves(0.7, 4.0 * height)));
        }
    }
}
