//! Low-rank adapters, after Hu et al., "LoRA: Low-Rank Adaptation of Large Language Models". They are the only weights
//! of a pretrained decoder that are trained and stored.

use burn::module::Param;
use burn::prelude::*;

/// The adapters of a whole decoder. Checkpoints know these fields by their names, and saved optimisers by their order.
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
