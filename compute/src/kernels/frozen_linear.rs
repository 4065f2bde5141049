//! Linear layers whose weights never change, with the steps around them that the CPU does in the same pass.

use burn::prelude::*;
use burn::tensor::FloatDType;

use super::activation::Activation;
use super::linear;
use super::norm::{FrozenNorm, HostNorm};
use crate::Kernels;
use crate::cpu::CpuBackend;
use crate::cpu::int8::{Instructions, QuantisedMatrix, RowSteps};
use crate::cpu::{Matrix, PackedMatrix, View, affine, simd};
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

    /// `activation(norm(input) × weight + bias) + residual`, without any step that `fusion` lacks.
    fn fused(&self, input: Tensor<B, 2>, Fusion { norm, activation, residual }: Fusion<B>) -> Tensor<B, 2>
    where
        B: Kernels,
    {
        let output = self.forward(norm.into_iter().fold(input, |input, norm| B::frozen_norm(input, norm)));
        let output = activation.into_iter().fold(output, |output, activation| activation.forward(output));
        residual.into_iter().fold(output, Tensor::add)
    }
}

/// The steps around a frozen layer.
#[derive(Default)]
pub struct Fusion<'a, B: Backend> {
    /// Of its input.
    pub norm: Option<&'a FrozenNorm<B>>,
    /// Of its output.
    pub activation: Option<Activation>,
    /// Added last.
    pub residual: Option<Tensor<B, 2>>,
}

struct Plain<B: Backend> {
    /// `[inputs, outputs]`.
    weight: Tensor<B, 2>,
    bias: Option<Tensor<B, 2>>,
    dtype: FloatDType,
}

pub(crate) fn plain<B: Kernels>(
    weight: Tensor<B, 2>,
    layout: WeightLayout,
    bias: Option<Tensor<B, 2>>,
    dtype: FloatDType,
) -> Box<dyn FrozenLinear<B>> {
    let weight = match layout {
        WeightLayout::InputMajor => weight,
        WeightLayout::OutputMajor => weight.transpose(),
    };
    Box::new(Plain { weight, bias, dtype })
}

impl<B: Kernels> FrozenLinear<B> for Plain<B> {
    fn outputs(&self) -> usize {
        self.weight.dims()[1]
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        linear::plain(input, self.weight.clone(), self.bias.clone(), self.dtype)
    }
}

struct Packed {
    weight: PackedMatrix,
    bias: Vec<f32>,
}

pub(crate) fn packed<B: CpuBackend>(
    weight: Tensor<B, 2>,
    layout: WeightLayout,
    bias: Option<Tensor<B, 2>>,
) -> Box<dyn FrozenLinear<B>> {
    let weight = Matrix::of(weight);
    let weight = PackedMatrix::new(match layout {
        WeightLayout::InputMajor => weight.view(),
        WeightLayout::OutputMajor => weight.view().transposed(),
    });
    Box::new(Packed { bias: bias.map_or_else(|| vec![0.0; weight.shape()[1]], to_host), weight })
}

impl<B: CpuBackend> FrozenLinear<B> for Packed {
    fn outputs(&self) -> usize {
        self.bias.len()
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        let shape = [input.dims()[0], self.bias.len()];
        let device = input.device();
        floats(affine(Matrix::of(input).view(), &self.weight, &self.bias), shape, &device)
    }
}

/// A layer in int8. It computes on the host, so it is for the CPU.
pub struct QuantisedLinear {
    weight: QuantisedMatrix,
    bias: Vec<f32>,
}

impl QuantisedLinear {
    /// Any `bias` is one row.
    pub fn boxed<B: Backend>(weight: QuantisedMatrix, bias: Option<Tensor<B, 2>>) -> Box<dyn FrozenLinear<B>> {
        Box::new(Self { bias: bias.map_or_else(|| vec![0.0; weight.outputs()], to_host), weight })
    }

    pub(crate) fn of_tensor<B: Backend>(
        weight: Tensor<B, 2>,
        layout: WeightLayout,
        bias: Option<Tensor<B, 2>>,
    ) -> Box<dyn FrozenLinear<B>> {
        let [rows, columns] = weight.dims();
        let values = to_host(weight);
        let weight = match layout {
            WeightLayout::InputMajor => QuantisedMatrix::new(&View::new(&values, columns).by_columns(), rows),
            WeightLayout::OutputMajor => QuantisedMatrix::new(&values, columns),
        };
        Self::boxed(weight, bias)
    }

    fn compute<B: Backend>(&self, input: Tensor<B, 2>, fusion: Fusion<B>) -> Tensor<B, 2> {
        let shape = [input.dims()[0], self.bias.len()];
        let device = input.device();
        let steps = HostFusion {
            norm: fusion.norm.map(HostNorm::of),
            bias: &self.bias,
            activation: fusion.activation,
            residual: fusion.residual.map(to_host),
        };
        floats(self.weight.product(&to_host(input), &steps, Instructions::best()), shape, &device)
    }
}

impl<B: Backend> FrozenLinear<B> for QuantisedLinear {
    fn outputs(&self) -> usize {
        self.bias.len()
    }

    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        self.compute(input, Fusion::default())
    }

    fn fused(&self, input: Tensor<B, 2>, fusion: Fusion<B>) -> Tensor<B, 2> {
        self.compute(input, fusion)
    }
}

struct HostFusion<'a> {
    norm: Option<HostNorm>,
    bias: &'a [f32],
    activation: Option<Activation>,
    residual: Option<Vec<f32>>,
}

impl RowSteps for HostFusion<'_> {
    #[inline(always)]
    fn before<'a>(&self, row: &'a [f32], spare: &'a mut [f32]) -> &'a [f32] {
        let Some(norm) = &self.norm else { return row };
        norm.write(row, spare);
        spare
    }

    #[inline(always)]
    fn after(&self, row: usize, sums: &mut [f32]) {
        simd::add(sums, 1.0, self.bias);
        if let Some(activation) = self.activation {
            activation.apply(sums);
        }
        if let Some(residual) = &self.residual {
            simd::add(sums, 1.0, &residual[row * self.bias.len()..]);
        }
    }
}
