//! Linear layers with gradients.

use burn::prelude::*;
use burn::tensor::FloatDType;

use crate::Kernels;
use crate::cpu::{CpuBackend, Matrix, affine, matmul, simd};

/// Both operands are rounded to `dtype`.
pub(crate) fn plain<B: Kernels>(
    input: Tensor<B, 2>,
    weight: Tensor<B, 2>,
    bias: Option<Tensor<B, 2>>,
    dtype: FloatDType,
) -> Tensor<B, 2> {
    let sums = match dtype {
        FloatDType::F32 => B::product(input, weight),
        _ => input.cast(dtype).matmul(weight.cast(dtype)).cast(FloatDType::F32),
    };
    match bias {
        Some(bias) => sums + bias,
        None => sums,
    }
}

pub(crate) fn tuned<B: CpuBackend>(
    input: Tensor<B, 2>,
    weight: Tensor<B, 2>,
    bias: Option<Tensor<B, 2>>,
) -> Tensor<B, 2> {
    let bias = bias.unwrap_or_else(|| Tensor::zeros([1, weight.dims()[1]], &weight.device()));
    B::fused([input, weight, bias], |[input, weight, bias]| {
        let inputs = input.width();
        let outputs = weight.width();
        let sums = affine(input.view(), weight.view(), &bias);
        let backward = move |gradient: Matrix, [wants_input, wants_weight, wants_bias]: [bool; 3]| {
            [
                wants_input.then(|| Matrix::new(matmul(gradient.view(), weight.view().transposed()), inputs)),
                wants_weight.then(|| Matrix::new(matmul(input.view().transposed(), gradient.view()), outputs)),
                wants_bias.then(|| Matrix::new(simd::sum_rows(&gradient, outputs), outputs)),
            ]
        };
        (Matrix::new(sums, outputs), backward)
    })
}
