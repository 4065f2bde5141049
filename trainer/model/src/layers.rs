//! The linear layer, and initial weights from a seeded generator.

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::FloatDType;
use mcnoc_schemas::config::Precision;
use mcnoc_vision::host::floats;
use mcnoc_vision::tuned::{Matrix, affine, fused, is_cpu, lanes, product};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Added to a logit to rule it out. Finite, so that no gradient is NaN.
pub(crate) const IMPOSSIBLE: f32 = -1e9;

/// Which kernels a model computes with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Kernels {
    /// Our own, on the CPU.
    Tuned,
    /// burn's.
    Plain,
    /// burn's, with the two sides of each large product rounded to bfloat16.
    Bf16,
}

impl Kernels {
    pub(crate) fn of<B: Backend>(precision: Precision) -> Self {
        match precision {
            Precision::Bf16 => Self::Bf16,
            Precision::F32 if is_cpu::<B>() => Self::Tuned,
            Precision::F32 => Self::Plain,
        }
    }

    /// `input × weight`, plus `bias`, which is one row, in each row.
    pub(crate) fn affine<B: Backend>(
        self,
        input: Tensor<B, 2>,
        weight: Tensor<B, 2>,
        bias: Option<Tensor<B, 2>>,
    ) -> Tensor<B, 2> {
        let sums = match self {
            Self::Tuned => {
                let bias = bias.unwrap_or_else(|| Tensor::zeros([1, weight.dims()[1]], &weight.device()));
                return tuned_affine([input, weight, bias]);
            }
            Self::Plain => input.matmul(weight),
            Self::Bf16 => input.cast(FloatDType::BF16).matmul(weight.cast(FloatDType::BF16)).cast(FloatDType::F32),
        };
        bias.into_iter().fold(sums, Tensor::add)
    }
}

fn tuned_affine<B: Backend>(inputs: [Tensor<B, 2>; 3]) -> Tensor<B, 2> {
    fused(inputs, |[input, weight, bias]| {
        let (inputs, outputs) = (input.width(), weight.width());
        let sums = affine(input.view(), weight.view(), &bias);
        let reverse = move |gradient: Matrix, wanted: [bool; 3]| {
            [
                wanted[0].then(|| Matrix::new(product(gradient.view(), weight.view().transposed()), inputs)),
                wanted[1].then(|| Matrix::new(product(input.view().transposed(), gradient.view()), outputs)),
                wanted[2].then(|| Matrix::new(lanes::sum_rows(&gradient, outputs), outputs)),
            ]
        };
        (Matrix::new(sums, outputs), reverse)
    })
}

#[derive(Debug, Module)]
pub(crate) struct Linear<B: Backend> {
    /// `[inputs, outputs]`.
    pub(crate) weight: Param<Tensor<B, 2>>,
    pub(crate) bias: Option<Param<Tensor<B, 1>>>,
    #[module(skip)]
    pub(crate) kernels: Kernels,
}

impl<B: Backend> Linear<B> {
    /// Maps the last dimension.
    pub(crate) fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        let ([inputs, outputs], mut shape) = (self.weight.dims(), input.dims());
        let rows = input.reshape([shape.iter().product::<usize>() / inputs, inputs]);
        shape[D - 1] = outputs;
        self.kernels
            .affine(rows, self.weight.val(), self.bias.as_ref().map(|bias| bias.val().unsqueeze()))
            .reshape(shape)
    }
}

/// Draws initial weights on the host. burn's own generator is global and differs by backend.
pub(crate) struct Init<B: Backend> {
    rng: ChaCha8Rng,
    pub(crate) kernels: Kernels,
    device: B::Device,
}

impl<B: Backend> Init<B> {
    pub(crate) fn new(seed: u64, kernels: Kernels, device: &B::Device) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), kernels, device: device.clone() }
    }

    pub(crate) fn uniform<const D: usize>(&mut self, shape: [usize; D], bound: f32) -> Param<Tensor<B, D>> {
        let values = (0..shape.iter().product()).map(|_| self.rng.random_range(-bound..=bound)).collect();
        Param::from_tensor(floats(values, shape, &self.device))
    }

    pub(crate) fn constant<const D: usize>(&self, shape: [usize; D], value: f32) -> Param<Tensor<B, D>> {
        Param::from_tensor(Tensor::full(shape, value, &self.device))
    }

    /// A matrix without a bias.
    pub(crate) fn matrix(&mut self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear {
            weight: self.uniform([inputs, outputs], (inputs as f32).sqrt().recip()),
            bias: None,
            kernels: self.kernels,
        }
    }

    pub(crate) fn linear(&mut self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear { bias: Some(self.constant([outputs], 0.0)), ..self.matrix(inputs, outputs) }
    }

    /// A layer that adds nothing until it has learned something.
    pub(crate) fn silent(&self, inputs: usize, outputs: usize) -> Linear<B> {
        let (weight, bias) = (self.constant([inputs, outputs], 0.0), Some(self.constant([outputs], 0.0)));
        Linear { weight, bias, kernels: self.kernels }
    }
}
