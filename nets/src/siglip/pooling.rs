//! The head of SigLIP's image tower, which pools the patches by one learned query.

use burn::prelude::*;
use burn::tensor::activation::softmax;
use mcnoc_compute::Kernels;
use mcnoc_compute::kernels::frozen_linear::WeightLayout;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_schemas::Result;

use crate::weights::{Linear, Loader};

pub(super) struct AttentionPooling<B: Backend> {
    heads: usize,
    /// `[1, width]`: the projected probe, which is the same for every photo.
    query: Tensor<B, 2>,
    k_proj: Linear<B>,
    v_proj: Linear<B>,
    out_proj: Linear<B>,
    layernorm: FrozenNorm<B>,
    fc1: Linear<B>,
    fc2: Linear<B>,
}

impl<B: Kernels> AttentionPooling<B> {
    pub(super) fn load(loader: &Loader<B>, width: usize, heads: usize) -> Result<Self> {
        let name = |part: &str| format!("vision_model.head.{part}");
        let weights = loader.tensor(&name("attention.in_proj_weight"), [3 * width, width])?;
        let biases = loader.tensor(&name("attention.in_proj_bias"), [3 * width])?;
        let [q_proj, k_proj, v_proj] = [0, width, 2 * width].map(|start| {
            let bias = biases.clone().narrow(0, start, width).unsqueeze();
            B::freeze(weights.clone().narrow(0, start, width), WeightLayout::OutputMajor, Some(bias))
        });
        let fc1 = loader.linear(&name("mlp.fc1"), width, 0)?;
        Ok(Self {
            heads,
            query: q_proj.forward(loader.tensor(&name("probe"), [1, width])?),
            k_proj,
            v_proj,
            out_proj: loader.linear(&name("attention.out_proj"), width, width)?,
            layernorm: loader.norm(&name("layernorm"), width)?,
            fc2: loader.linear(&name("mlp.fc2"), fc1.outputs(), width)?,
            fc1,
        })
    }

    /// `[patches, width]` to `[1, width]`.
    pub(super) fn forward(&self, tokens: Tensor<B, 2>) -> Tensor<B, 2> {
        let [patches, width] = tokens.dims();
        let head_width = width / self.heads;
        let by_head = [patches, self.heads, head_width];
        let scores = (self.k_proj.forward(tokens.clone()) * self.query.clone()).reshape(by_head).sum_dim(2);
        let attention = softmax(scores / (head_width as f32).sqrt(), 0);
        let attended = (self.v_proj.forward(tokens).reshape(by_head) * attention).sum_dim(0).reshape([1, width]);
        let pooled = self.out_proj.forward(attended);
        let hidden = self.fc1.forward(B::frozen_norm(pooled.clone(), &self.layernorm));
        pooled + self.fc2.forward(B::tanh_gelu(hidden))
    }
}
