//! A transformer's multi-head attention. burn's CPU backend copies the heads apart one value at a time.

use burn::prelude::*;
use burn::tensor::module;
use burn::tensor::ops::AttentionModuleOptions;
use rayon::prelude::*;

use crate::cpu::{CpuBackend, Matrix, View, matmul, simd};
use crate::host::floats;
use crate::vectorised;

/// The inputs of attention. Each tensor is `[sequences × length, width]`, and so is the result.
#[derive(Clone)]
pub struct SelfAttention<B: Backend> {
    /// Q.
    pub query: Tensor<B, 2>,
    /// K.
    pub key: Tensor<B, 2>,
    /// V.
    pub value: Tensor<B, 2>,
    /// The tokens of a sequence.
    pub length: usize,
    /// It divides the width.
    pub heads: usize,
    /// Whether a token sees only those before it.
    pub is_causal: bool,
}

pub(crate) fn plain<B: Backend>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let SelfAttention { query, key, value, length, heads, is_causal } = attention;
    let [rows, width] = query.dims();
    let by_head = |input: Tensor<B, 2>| input.reshape([rows / length, length, heads, width / heads]).swap_dims(1, 2);
    let options = AttentionModuleOptions { is_causal, ..Default::default() };
    module::attention(by_head(query), by_head(key), by_head(value), None, None, options)
        .swap_dims(1, 2)
        .reshape([rows, width])
}

/// For a GPU, on which burn's own attention would be tuned for each length.
#[cfg(feature = "gpu")]
pub(crate) fn by_products<B: crate::Kernels>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let SelfAttention { query, key, value, length, heads, is_causal } = attention;
    let [rows, width] = query.dims();
    let by_head = |input: Tensor<B, 2>| input.reshape([rows / length, length, heads, width / heads]).swap_dims(1, 2);
    let mut scores = B::product(by_head(query), by_head(key).transpose()) / ((width / heads) as f32).sqrt();
    if is_causal {
        let mask = (0..length * length).map(|place| if place % length > place / length { -1e9 } else { 0.0 });
        scores = floats(mask.collect(), [1, 1, length, length], &scores.device()) + scores;
    }
    B::product(burn::tensor::activation::softmax(scores, 3), by_head(value)).swap_dims(1, 2).reshape([rows, width])
}

/// Tuned for one long sequence without a mask, as a photo is. The matmuls read each head where it lies.
pub(crate) fn tuned<B: CpuBackend>(attention: SelfAttention<B>) -> Tensor<B, 2> {
    let [rows, width] = attention.query.dims();
    if attention.is_causal || rows != attention.length {
        return plain(attention);
    }
    let SelfAttention { query, key, value, length, heads, .. } = attention;
    let device = query.device();
    let head_width = width / heads;
    let inputs = [query, key, value].map(Matrix::of);
    let attend = |head: usize| {
        let [query, key, value] =
            inputs.each_ref().map(|input| input.view().columns(head * head_width..(head + 1) * head_width));
        let mut weights = matmul(query, key.transposed());
        vectorised! {
            for row in weights.chunks_exact_mut(length) {
                simd::softmax(row, (head_width as f32).sqrt().recip(), 1.0);
            }
        }
        matmul(View::new(&weights, length), value)
    };
    let heads: Vec<Vec<f32>> = (0..heads).into_par_iter().map(attend).collect();
    let parts = (0..length).flat_map(|row| heads.iter().map(move |head| &head[row * head_width..][..head_width]));
    floats(Vec::from_iter(parts).concat(), [length, width], &device)
}
