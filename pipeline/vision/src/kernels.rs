//! Attention and the activation: as burn writes them, and tuned for the CPU.
//!
//! The CPU backend calls libm for every exponential, and copies heads apart one value at a time.
//! Together those take as long as all the matrix products.

use burn::prelude::*;
use burn::tensor::activation::sigmoid;
use burn::tensor::module;
use burn::tensor::ops::AttentionModuleOptions;
use rayon::prelude::*;

use crate::host::floats;
use crate::tuned::{Matrix, View, in_place, is_cpu, lanes, product};
use crate::vectorised;

const GELU_SLOPE: f32 = 1.702;
/// The values that one thread takes at a time.
const CHUNK: usize = 1 << 14;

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
    let device = inputs[0].device();
    let size = width / heads;
    let inputs = inputs.map(Matrix::of);
    let attend = |head: usize| {
        let [query, key, value] = inputs.each_ref().map(|input| input.view().columns(head * size..(head + 1) * size));
        let mut weights = product(query, key.transposed());
        vectorised! {
            for row in weights.chunks_exact_mut(length) {
                lanes::softmax(row, (size as f32).sqrt().recip(), 1.0);
            }
        }
        product(View::new(&weights, length), value)
    };
    let heads: Vec<Vec<f32>> = (0..heads).into_par_iter().map(attend).collect();
    let parts = (0..length).flat_map(|row| heads.iter().map(move |head| &head[row * size..][..size]));
    floats(Vec::from_iter(parts).concat(), [length, width], &device)
}

fn tuned_quick_gelu<B: Backend>(input: Tensor<B, 2>) -> Tensor<B, 2> {
    let activate = |values: &mut [f32]| {
        vectorised! {
            for x in values {
                *x *= lanes::sigmoid(GELU_SLOPE * *x);
            }
        }
    };
    in_place(input, |values| values.par_chunks_mut(CHUNK).for_each(activate))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;
    use crate::host::to_host;

    fn waves(step: f32, height: f32) -> Tensor<Cpu, 2> {
        floats((0..37 * 12).map(|n| height * (n as f32 * step).sin()).collect(), [37, 12], &Default::default())
    }

    fn assert_agree(tuned: Tensor<Cpu, 2>, plain: Tensor<Cpu, 2>) {
        let worst = to_host(tuned)
            .iter()
            .zip(to_host(plain))
            .map(|(a, b)| (a - b).abs() / b.abs().max(1.0))
            .fold(0.0, f32::max);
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
