//! A frozen linear layer with a low-rank adapter (Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models").

use burn::prelude::*;

use super::linear;
use crate::Kernels;
use crate::MatmulPrecision;
use crate::cpu::{CpuBackend, Matrix, View, add_matmul, add_rounded_matmul, affine, matmul};

/// `input × (weight + down × up) + bias`. Only `down` and `up` learn.
pub struct AdaptedLinear<B: Backend> {
    /// `[inputs, outputs]`.
    pub weight: Tensor<B, 2>,
    /// One row.
    pub bias: Tensor<B, 2>,
    /// `[inputs, rank]`.
    pub down: Tensor<B, 2>,
    /// `[rank, outputs]`.
    pub up: Tensor<B, 2>,
    /// The precision of the matmuls with `weight`.
    pub precision: MatmulPrecision,
}

pub(crate) fn plain<B: Kernels>(input: Tensor<B, 2>, layer: AdaptedLinear<B>) -> Tensor<B, 2> {
    let AdaptedLinear { weight, bias, down, up, precision } = layer;
    linear::plain(input.clone(), weight, Some(bias), precision.dtype()) + B::product(B::product(input, down), up)
}

pub(crate) fn tuned<B: CpuBackend>(input: Tensor<B, 2>, layer: AdaptedLinear<B>) -> Tensor<B, 2> {
    let AdaptedLinear { weight, bias, down, up, precision } = layer;
    let [weight, bias] = [weight, bias].map(Matrix::of);
    let add_frozen = move |left: View, right: View, sums: &mut [f32]| match precision {
        MatmulPrecision::F32 => add_matmul(left, right, sums),
        MatmulPrecision::Bf16 => add_rounded_matmul(left, right, sums),
    };
    B::fused([input, down, up], |[input, down, up]| {
        let rank = down.width();
        let outputs = up.width();
        let low = Matrix::new(matmul(input.view(), down.view()), rank);
        let mut sums = affine(low.view(), up.view(), &bias);
        add_frozen(input.view(), weight.view(), &mut sums);
        let backward = move |gradient: Matrix, _| {
            let grad_low = Matrix::new(matmul(gradient.view(), up.view().transposed()), rank);
            let mut grad_input = matmul(grad_low.view(), down.view().transposed());
            add_frozen(gradient.view(), weight.view().transposed(), &mut grad_input);
            [
                Matrix::new(grad_input, input.width()),
                Matrix::new(matmul(input.view().transposed(), grad_low.view()), rank),
                Matrix::new(matmul(low.view().transposed(), gradient.view()), outputs),
            ]
            .map(Some)
        };
        (Matrix::new(sums, outputs), backward)
    })
}
