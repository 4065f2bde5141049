//! GPT-2's blocks, frozen, with a low-rank adapter (LoRA) on each linear layer.

use burn::module::Param;
use burn::prelude::*;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::adapted_linear::AdaptedLinear;
use mcnoc_compute::kernels::linear::{FrozenLinear, WeightLayout};
use mcnoc_compute::kernels::sparse_attention::SparseAttention;
use mcnoc_compute::{Kernels, MatmulPrecision};

use crate::layers::Init;
use crate::pretrained::Pretrained;

/// Only the adapters are parameters, so only they are trained and stored.
#[derive(Debug, Module)]
pub(crate) struct Transformer<B: Backend> {
    blocks: Vec<Block<B>>,
    final_norm: Norm<B>,
    #[module(skip)]
    heads: usize,
}

#[derive(Debug, Module)]
struct Block<B: Backend> {
    attention_norm: Norm<B>,
    query_key_value: Adapted<B>,
    attention_output: Adapted<B>,
    mlp_norm: Norm<B>,
    expand: Adapted<B>,
    contract: Adapted<B>,
}

/// One of a block's linear layers.
#[derive(Clone, Copy)]
enum Layer {
    QueryKeyValue,
    AttentionOutput,
    Expand,
    Contract,
}

const LAYERS: [Layer; 4] = [Layer::QueryKeyValue, Layer::AttentionOutput, Layer::Expand, Layer::Contract];

#[derive(Debug, Module)]
struct Norm<B: Backend> {
    gain: Tensor<B, 2>,
    bias: Tensor<B, 2>,
}

#[derive(Debug, Module)]
struct Adapted<B: Backend> {
    weight: Tensor<B, 2>,
    bias: Tensor<B, 2>,
    down: Param<Tensor<B, 2>>,
    up: Param<Tensor<B, 2>>,
    #[module(skip)]
    precision: MatmulPrecision,
}

/// For each block, its [`LAYERS`] with their adapters added in.
pub(crate) struct Merged<B: Backend>(Vec<[Box<dyn FrozenLinear<B>>; 4]>);

/// For each block, the queries, keys and values of each earlier call.
pub(crate) struct KeyValueCache<B: Backend>(Vec<Vec<Tensor<B, 2>>>);

impl<B: Backend> Transformer<B> {
    /// It starts out as the pretrained model, since each adapter's second half is 0.
    pub(crate) fn new(pretrained: &Pretrained, rank: usize, init: &mut Init<B>) -> Self {
        let shape = pretrained.shape();
        let width = shape.width;
        let device = init.device.clone();
        let read = |name: String, shape: [usize; 2]| floats(pretrained.tensor(&name), shape, &device);
        let norm = |name: String| Norm {
            gain: read(format!("{name}.weight"), [1, width]),
            bias: read(format!("{name}.bias"), [1, width]),
        };
        let mut adapted = |name: String, inputs: usize, outputs: usize| Adapted {
            weight: read(format!("{name}.weight"), [inputs, outputs]),
            bias: read(format!("{name}.bias"), [1, outputs]),
            down: init.without_bias(inputs, rank).weight,
            up: init.constant([rank, outputs], 0.0),
            precision: init.precision,
        };
        let block = |index: usize| Block {
            attention_norm: norm(format!("h.{index}.ln_1")),
            query_key_value: adapted(format!("h.{index}.attn.c_attn"), width, 3 * width),
            attention_output: adapted(format!("h.{index}.attn.c_proj"), width, width),
            mlp_norm: norm(format!("h.{index}.ln_2")),
            expand: adapted(format!("h.{index}.mlp.c_fc"), width, 4 * width),
            contract: adapted(format!("h.{index}.mlp.c_proj"), 4 * width, width),
        };
        Self { blocks: (0..shape.blocks).map(block).collect(), final_norm: norm("ln_f".into()), heads: shape.heads }
    }

    pub(crate) fn empty_cache(&self) -> KeyValueCache<B> {
        KeyValueCache(vec![Vec::new(); self.blocks.len()])
    }
}

impl<B: Kernels> Transformer<B> {
    /// The last hidden state of each of `inputs`, which are embeddings with their positions. `visible` has the
    /// tokens that each sees.
    pub(crate) fn forward(&self, inputs: Tensor<B, 2>, visible: &[Vec<usize>]) -> Tensor<B, 2> {
        let mut hidden = inputs;
        for block in &self.blocks {
            hidden = block.forward(
                hidden,
                |layer, input| block.layer(layer).forward(input),
                |projected| B::sparse_attention(SparseAttention { projected, cache: &[], visible, heads: self.heads }),
            );
        }
        self.final_norm.forward(hidden)
    }

    pub(crate) fn merge(&self) -> Merged<B> {
        Merged(self.blocks.iter().map(|block| LAYERS.map(|layer| block.layer(layer).merge())).collect())
    }

    /// The same without gradients, for tokens that follow those in `cache`.
    pub(crate) fn forward_cached(
        &self,
        inputs: Tensor<B, 2>,
        visible: &[Vec<usize>],
        merged: &Merged<B>,
        cache: &mut KeyValueCache<B>,
    ) -> Tensor<B, 2> {
        let mut hidden = inputs;
        for ((block, layers), cache) in self.blocks.iter().zip(&merged.0).zip(&mut cache.0) {
            let attend = |projected: Tensor<B, 2>| {
                let attention = SparseAttention { projected: projected.clone(), cache, visible, heads: self.heads };
                let attended = B::sparse_attention(attention);
                cache.push(projected);
                attended
            };
            hidden = block.forward(hidden, |layer, input| layers[layer as usize].forward(input), attend);
        }
        self.final_norm.forward(hidden)
    }
}

impl<B: Kernels> Block<B> {
    fn layer(&self, layer: Layer) -> &Adapted<B> {
        match layer {
            Layer::QueryKeyValue => &self.query_key_value,
            Layer::AttentionOutput => &self.attention_output,
            Layer::Expand => &self.expand,
            Layer::Contract => &self.contract,
        }
    }

    fn forward(
        &self,
        hidden: Tensor<B, 2>,
        linear: impl Fn(Layer, Tensor<B, 2>) -> Tensor<B, 2>,
        attend: impl FnOnce(Tensor<B, 2>) -> Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let attended = attend(linear(Layer::QueryKeyValue, self.attention_norm.forward(hidden.clone())));
        let hidden = linear(Layer::AttentionOutput, attended) + hidden;
        let expanded = B::tanh_gelu(linear(Layer::Expand, self.mlp_norm.forward(hidden.clone())));
        linear(Layer::Contract, expanded) + hidden
    }
}

impl<B: Kernels> Norm<B> {
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        B::frozen_layer_norm(input, self.gain.clone(), self.bias.clone())
    }
}

impl<B: Kernels> Adapted<B> {
    fn forward(&self, input: Tensor<B, 2>) -> Tensor<B, 2> {
        let Self { weight, bias, down, up, precision } = self.clone();
        B::adapted_linear(input, AdaptedLinear { weight, bias, down: down.val(), up: up.val(), precision })
    }

    fn merge(&self) -> Box<dyn FrozenLinear<B>> {
        let weight = B::affine(self.down.val(), self.up.val(), None) + self.weight.clone();
        B::freeze(weight, WeightLayout::InputMajor, Some(self.bias.clone()))
    }
}
