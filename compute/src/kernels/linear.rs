//! Linear layers, with gradients and frozen.

use burn::prelude::*;
use burn::tensor::FloatDType;

use crate::Kernels;
use crate::cpu::{CpuBackend, Matrix, PackedMatrix, affine, matmul, simd};
use crate::host::{floats, to_host};

/// How a weight matrix is stored.
#[derive(Clone, Copy, Debug)]
pub enum WeightLayout {
    /// `[inputs, outputs]`.
    InputMajor,
    /// `[outputs, inputs]`, as PyTorch stores it, and as an embedding table is.
    OutputMajor,
}

/// A linear layer whose weights never change. No gradient passes through it.
pub trait FrozenLinear<B: Backend>: Send + Sync {
    /// The width of its output.
    fn outputs(&self) -> usize;

    /// `input × weight + bias`.
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2>;
}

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

struct PlainFrozen<B: Backend> {
    /// `[inputs, outputs]`.
    weight: Tensor<B, 2>,
    bias: Option<Tensor<B, 2>>,
    dtype: FloatDType,
}

pub(crate) fn plain_frozen<B: Kernels>(
    weight: Tensor<B, 2>,
    layout: WeightLayout,
    bias: Option<Tensor<B, 2>>,
    dtype: FloatDType,
) -> Box<dyn FrozenLinear<B>> {
    let weight = match layout {
        WeightLayout::InputMajor => weight,
        WeightLayout::OutputMajor => weight.transpose(),
    };
    Box::new(PlainFrozen { weight, bias, dtype })
}

impl<B: Kernels> FrozenLinear<B> for PlainFrozen<B> {
    fn outputs(&self) -> usize {
        self.weight.dims()[1]
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        plain(input, self.weight.clone(), self.bias.clone(), self.dtype)
    }
}

struct TunedFrozen {
    weight: PackedMatrix,
    bias: Vec<f32>,
}

pub(crate) fn tuned_frozen<B: CpuBackend>(
    weight: Tensor<B, 2>,
    layout: WeightLayout,
    bias: Option<Tensor<B, 2>>,
) -> Box<dyn FrozenLinear<B>> {
    let weight = Matrix::of(weight);
    let weight = PackedMatrix::new(match layout {
        WeightLayout::InputMajor => weight.view(),
        WeightLayout::OutputMajor => weight.view().transposed(),
    });
    Box::new(TunedFrozen { bias: bias.map_or_else(|| vec![0.0; weight.shape()[1]], to_host), weight })
}

impl<B: CpuBackend> FrozenLinear<B> for TunedFrozen {
    fn outputs(&self) -> usize {
        self.bias.len()
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        let shape = [input.dims()[0], self.bias.len()];
        let device = input.device();
        floats(affine(Matrix::of(input).view(), &self.weight, &self.bias), shape, &device)
    }
}
