//! SigLIP's image tower: a vision transformer, pooled by one learned query.

use burn::nn::LayerNorm;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::linear::WeightLayout;
use mcnoc_schemas::Result;

use crate::encoder::{Encoder, unit};
use crate::photo::{Normalisation, Photo};
use crate::weights::{Linear, Weights};

const TOWER: &str = "vision_model";

pub(super) struct ImageTower<B: Backend> {
    patch: usize,
    /// Patches along one side.
    grid: usize,
    embed: Linear<B>,
    /// `[patches, width]`.
    positions: Tensor<B, 2>,
    encoder: Encoder<B>,
    norm: LayerNorm<B>,
    pooling: AttentionPooling<B>,
}

struct AttentionPooling<B: Backend> {
    heads: usize,
    /// `[1, width]`, which is the same for every photo.
    query: Tensor<B, 2>,
    key: Linear<B>,
    value: Linear<B>,
    output: Linear<B>,
    mlp_norm: LayerNorm<B>,
    widen: Linear<B>,
    narrow: Linear<B>,
}

impl<B: Kernels> ImageTower<B> {
    pub(super) fn load(weights: &Weights<B>, heads: usize) -> Result<Self> {
        let kernel = weights.tensor(&format!("{TOWER}.embeddings.patch_embedding.weight"), [0, 3, 0, 0])?;
        let [width, _, patch, columns] = kernel.dims();
        let bias = weights.tensor(&format!("{TOWER}.embeddings.patch_embedding.bias"), [width])?;
        let positions = weights.tensor(&format!("{TOWER}.embeddings.position_embedding.weight"), [0, width])?;
        let grid = positions.dims()[0].isqrt();
        if columns != patch || grid * grid != positions.dims()[0] {
            return Err(weights.refuse("its patches or their grid are not square"));
        }
        let kernel = kernel.reshape([width, 3 * patch * patch]);
        Ok(Self {
            patch,
            grid,
            embed: B::freeze(kernel, WeightLayout::OutputMajor, Some(bias.unsqueeze())),
            positions,
            encoder: Encoder::load(weights, TOWER, width, heads, false)?,
            norm: weights.norm(&format!("{TOWER}.post_layernorm"), width)?,
            pooling: AttentionPooling::load(weights, width, heads)?,
        })
    }

    pub(super) fn width(&self) -> usize {
        self.embed.outputs()
    }

    /// At unit length.
    pub(super) fn forward(&self, photo: &Photo) -> Vec<f32> {
        let count = self.grid * self.grid;
        let pixels = photo.patches(self.grid, self.patch, Normalisation::SIGLIP);
        let pixels = floats(pixels, [count, 3 * self.patch * self.patch], &self.positions.device());
        let tokens = self.encoder.forward(self.embed.forward(pixels) + self.positions.clone(), count);
        to_host(unit(self.pooling.forward(self.norm.forward(tokens))))
    }
}

impl<B: Kernels> AttentionPooling<B> {
    fn load(weights: &Weights<B>, width: usize, heads: usize) -> Result<Self> {
        let name = |part: &str| format!("{TOWER}.head.{part}");
        let stacked = weights.tensor(&name("attention.in_proj_weight"), [3 * width, width])?;
        let biases = weights.tensor(&name("attention.in_proj_bias"), [3 * width])?;
        let [query, key, value] = [0, width, 2 * width].map(|start| {
            let bias = biases.clone().narrow(0, start, width).unsqueeze();
            B::freeze(stacked.clone().narrow(0, start, width), WeightLayout::OutputMajor, Some(bias))
        });
        let widen = weights.linear(&name("mlp.fc1"), width, 0)?;
        Ok(Self {
            heads,
            query: query.forward(weights.tensor(&name("probe"), [1, 1, width])?.reshape([1, width])),
            key,
            value,
            output: weights.linear(&name("attention.out_proj"), width, width)?,
            mlp_norm: weights.norm(&name("layernorm"), width)?,
            narrow: weights.linear(&name("mlp.fc2"), widen.outputs(), width)?,
            widen,
        })
    }

    /// `[patches, width]` to `[1, width]`.
    fn forward(&self, tokens: Tensor<B, 2>) -> Tensor<B, 2> {
        let [patches, width] = tokens.dims();
        let head_width = width / self.heads;
        let by_head = [patches, self.heads, head_width];
        let scores = (self.key.forward(tokens.clone()) * self.query.clone()).reshape(by_head).sum_dim(2);
        let attention = softmax(scores / (head_width as f32).sqrt(), 0);
        let attended = (self.value.forward(tokens).reshape(by_head) * attention).sum_dim(0).reshape([1, width]);
        let pooled = self.output.forward(attended);
        let hidden = self.widen.forward(self.mlp_norm.forward(pooled.clone()));
        pooled + self.narrow.forward(B::tanh_gelu(hidden))
    }
}
