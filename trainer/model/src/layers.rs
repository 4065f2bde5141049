//! The linear layer, and initial weights from a seeded generator.

use burn::module::Param;
use burn::prelude::*;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::frozen_linear::{FrozenLinear, WeightLayout};
use mcnoc_compute::{Kernels, MatmulPrecision};
use mcnoc_nets::decoder::DecoderShape;
use mcnoc_nets::lora::Adapters;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Added to a logit to rule it out. Finite, so that no gradient is NaN.
pub(crate) const IMPOSSIBLE: f32 = -1e9;

#[derive(Debug, Module)]
pub(crate) struct Linear<B: Backend> {
    /// `[inputs, outputs]`.
    pub(crate) weight: Param<Tensor<B, 2>>,
    pub(crate) bias: Option<Param<Tensor<B, 1>>>,
    #[module(skip)]
    pub(crate) precision: MatmulPrecision,
}

impl<B: Kernels> Linear<B> {
    /// Maps the last dimension.
    pub(crate) fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        let [inputs, outputs] = self.weight.dims();
        let mut shape = input.dims();
        let rows = input.reshape([shape.iter().product::<usize>() / inputs, inputs]);
        shape[D - 1] = outputs;
        self.precision.affine(rows, self.weight.val(), self.bias_row()).reshape(shape)
    }

    pub(crate) fn bias_row(&self) -> Option<Tensor<B, 2>> {
        self.bias.as_ref().map(|bias| bias.val().unsqueeze())
    }

    /// For many inputs, without gradients.
    pub(crate) fn frozen(&self) -> Box<dyn FrozenLinear<B>> {
        self.precision.freeze(self.weight.val(), WeightLayout::InputMajor, self.bias_row())
    }
}

/// Draws initial weights on the host. burn's own generator is global and differs by backend.
pub(crate) struct Init<B: Backend> {
    rng: ChaCha8Rng,
    pub(crate) precision: MatmulPrecision,
    pub(crate) device: B::Device,
}

impl<B: Backend> Init<B> {
    pub(crate) fn new(seed: u64, precision: MatmulPrecision, device: &B::Device) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), precision, device: device.clone() }
    }

    pub(crate) fn uniform<const D: usize>(&mut self, shape: [usize; D], bound: f32) -> Param<Tensor<B, D>> {
        let values = (0..shape.iter().product()).map(|_| self.rng.random_range(-bound..=bound)).collect();
        Param::from_tensor(floats(values, shape, &self.device))
    }

    pub(crate) fn constant<const D: usize>(&self, shape: [usize; D], value: f32) -> Param<Tensor<B, D>> {
        Param::from_tensor(Tensor::full(shape, value, &self.device))
    }

    /// Uniform within 1/√inputs, as in PyTorch.
    pub(crate) fn without_bias(&mut self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear {
            weight: self.uniform([inputs, outputs], (inputs as f32).sqrt().recip()),
            bias: None,
            precision: self.precision,
        }
    }

    pub(crate) fn linear(&mut self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear { bias: Some(self.constant([outputs], 0.0)), ..self.without_bias(inputs, outputs) }
    }

    /// Adapters that leave a decoder of this `shape` as it is until they have learned something.
    pub(crate) fn adapters(&mut self, shape: DecoderShape, rank: usize) -> Adapters<B> {
        Adapters::new(shape.layers, shape.projections(), rank, |[inputs, rank]| self.without_bias(inputs, rank).weight)
    }

    /// A layer that adds nothing until it has learned something.
    pub(crate) fn zeroed(&self, inputs: usize, outputs: usize) -> Linear<B> {
        let weight = self.constant([inputs, outputs], 0.0);
        let bias = Some(self.constant([outputs], 0.0));
        Linear { weight, bias, precision: self.precision }
    }
}
