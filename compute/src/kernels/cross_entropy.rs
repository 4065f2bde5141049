//! A language model's output layer, its softmax and its loss, as one operation.

use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::log_softmax;
use rayon::prelude::*;

use super::linear;
use crate::Kernels;
use crate::cpu::{CpuBackend, Matrix, View, affine, matmul, simd};
use crate::host::{floats, indices};
use crate::vectorised;

/// What each row should predict.
pub struct Targets {
    /// A row of the embedding.
    pub tokens: Vec<usize>,
    /// In the sum.
    pub weights: Vec<f32>,
}

pub(crate) fn plain<B: Kernels>(
    hidden: Tensor<B, 2>,
    embedding: Tensor<B, 2>,
    bias: Tensor<B, 2>,
    targets: &Targets,
    dtype: FloatDType,
) -> Tensor<B, 1> {
    let device = hidden.device();
    let log_probabilities = log_softmax(linear::plain(hidden, embedding.transpose(), Some(bias), dtype), 1);
    let of_targets = log_probabilities.gather(1, indices(targets.tokens.iter().copied(), &device).unsqueeze_dim(1));
    -(of_targets * floats(targets.weights.clone(), [targets.weights.len(), 1], &device)).sum()
}

pub(crate) fn tuned<B: CpuBackend>(
    hidden: Tensor<B, 2>,
    embedding: Tensor<B, 2>,
    bias: Tensor<B, 2>,
    targets: &Targets,
) -> Tensor<B, 1> {
    let loss = B::fused([hidden, embedding, bias], |[hidden, embedding, bias]| {
        let tokens = bias.len();
        let width = embedding.width();
        let mut logits = affine(hidden.view(), embedding.view().transposed(), &bias);
        // The logits become their own gradient.
        let loss = |(row, &target, &weight): (&mut [f32], &usize, &f32)| {
            let logit = row[target];
            let log_sum_exp = vectorised!(simd::softmax(row, 1.0, weight));
            row[target] -= weight;
            weight * (log_sum_exp - logit)
        };
        let losses: Vec<f32> =
            (logits.par_chunks_mut(tokens), &targets.tokens, &targets.weights).into_par_iter().map(loss).collect();
        let backward = move |grad_loss: Matrix, [_, wants_embedding, wants_bias]: [bool; 3]| {
            let grad_logits = View::new(&logits, tokens);
            let scaled = |mut values: Vec<f32>| {
                let factor = grad_loss[0];
                values.iter_mut().for_each(|value| *value *= factor);
                values
            };
            let grad_embedding = || matmul(grad_logits.transposed(), View::new(&scaled(hidden.to_vec()), width));
            [
                Some(Matrix::new(scaled(matmul(grad_logits, embedding.view())), width)),
                wants_embedding.then(|| Matrix::new(grad_embedding(), width)),
                wants_bias.then(|| Matrix::new(scaled(simd::sum_rows(&logits, tokens)), tokens)),
            ]
        };
        (Matrix::new(vec![losses.iter().sum()], 1), backward)
    });
    loss.reshape([1])
}
