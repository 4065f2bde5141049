//! Makes tensors from host data, and layers from a seeded generator.

use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Added to a logit to rule it out. Finite, so that no gradient is NaN.
pub(crate) const IMPOSSIBLE: f32 = -1e9;

pub(crate) fn floats<B: Backend, const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &B::Device,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub(crate) fn indices<B: Backend>(values: impl IntoIterator<Item = usize>, device: &B::Device) -> Tensor<B, 1, Int> {
    let values: Vec<i32> = values.into_iter().map(|index| index as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub(crate) fn to_host<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f32> {
    tensor.into_data().convert::<f32>().into_vec().expect("the data was just converted to f32")
}

/// Draws initial weights on the host. burn's own generator is global and differs by backend.
pub(crate) struct Init<B: Backend> {
    rng: ChaCha8Rng,
    device: B::Device,
}

impl<B: Backend> Init<B> {
    pub(crate) fn new(seed: u64, device: &B::Device) -> Self {
        Self { rng: ChaCha8Rng::seed_from_u64(seed), device: device.clone() }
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
        Linear { weight: self.uniform([inputs, outputs], (inputs as f32).sqrt().recip()), bias: None }
    }

    pub(crate) fn linear(&mut self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear { bias: Some(self.constant([outputs], 0.0)), ..self.matrix(inputs, outputs) }
    }

    /// A layer that adds nothing until it has learned something.
    pub(crate) fn silent(&self, inputs: usize, outputs: usize) -> Linear<B> {
        Linear { weight: self.constant([inputs, outputs], 0.0), bias: Some(self.constant([outputs], 0.0)) }
    }
}
