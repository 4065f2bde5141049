//! Low-rank adapters, after Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models". They are the only weights
//! of a pretrained transformer that are trained and stored.

use burn::module::Param;
use burn::prelude::*;
use mcnoc_compute::kernels::adapted_linear::AdaptedLinear;
use mcnoc_compute::kernels::frozen_linear::WeightLayout;
use mcnoc_compute::{FrozenPrecision, Kernels, MatmulPrecision};

use crate::weights::Linear;

// The places of a block's projections.
pub(crate) const QKV_PROJ: usize = 0;
pub(crate) const O_PROJ: usize = 1;
pub(crate) const UP_PROJ: usize = 2;
pub(crate) const DOWN_PROJ: usize = 3;

/// A frozen linear layer that an adapter can change.
#[derive(Debug, Module)]
pub(crate) struct Projection<B: Backend> {
    /// `[inputs, outputs]`.
    pub(crate) weight: Tensor<B, 2>,
    /// One row.
    pub(crate) bias: Tensor<B, 2>,
}

impl<B: Kernels> Projection<B> {
    /// Its output for `input`, through which `adapter` learns.
    pub(crate) fn forward(&self, input: Tensor<B, 2>, adapter: &Lora<B>, precision: MatmulPrecision) -> Tensor<B, 2> {
        let Self { weight, bias } = self.clone();
        let [down, up] = [&adapter.down, &adapter.up].map(Param::val);
        B::adapted_linear(input, AdaptedLinear { weight, bias, down, up, precision })
    }

    /// A layer for inference, with `adapter` added in.
    pub(crate) fn merged(&self, adapter: &Lora<B>, precision: FrozenPrecision) -> Linear<B> {
        let Self { weight, bias } = self.clone();
        let change = B::affine(adapter.down.val(), adapter.up.val(), None);
        precision.freeze(change + weight, WeightLayout::InputMajor, Some(bias))
    }
}

/// The adapters of a whole transformer. Checkpoints know these fields by their names, and saved optimisers by their order.
#[derive(Debug, Module)]
pub struct Adapters<B: Backend> {
    pub(crate) blocks: Vec<BlockAdapters<B>>,
}

#[derive(Debug, Module)]
pub(crate) struct BlockAdapters<B: Backend> {
    query_key_value: Lora<B>,
    attention_output: Lora<B>,
    expand: Lora<B>,
    contract: Lora<B>,
}

/// It adds `down × up` to a frozen weight.
#[derive(Debug, Module)]
pub(crate) struct Lora<B: Backend> {
    /// `[inputs, rank]`.
    pub(crate) down: Param<Tensor<B, 2>>,
    /// `[rank, outputs]`.
    pub(crate) up: Param<Tensor<B, 2>>,
}

impl<B: Backend> Adapters<B> {
    /// Adapters that change nothing yet, for `blocks` whose four projections have these inputs and outputs.
    /// `draw_down` is given the shape of each first half.
    pub fn new(
        blocks: usize,
        projections: [[usize; 2]; 4],
        rank: usize,
        mut draw_down: impl FnMut([usize; 2]) -> Param<Tensor<B, 2>>,
    ) -> Self {
        let mut lora = |[inputs, outputs]: [usize; 2]| {
            let down = draw_down([inputs, rank]);
            Lora { up: Param::from_tensor(Tensor::zeros([rank, outputs], &down.device())), down }
        };
        let block = |_| {
            let [query_key_value, attention_output, expand, contract] = projections.map(&mut lora);
            BlockAdapters { query_key_value, attention_output, expand, contract }
        };
        Self { blocks: (0..blocks).map(block).collect() }
    }
}

impl<B: Backend> BlockAdapters<B> {
    /// In the order of the block's projections.
    pub(crate) fn each(&self) -> [&Lora<B>; 4] {
        [&self.query_key_value, &self.attention_output, &self.expand, &self.contract]
    }
}
