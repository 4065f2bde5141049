//! CLIP's transformer encoder, which every tower of OWL-ViT, SigLIP and DINOv2 is made of.

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::kernels::self_attention::SelfAttention;
use mcnoc_schemas::Result;

use crate::config::Activation;
use crate::weights::{Linear, Loader};

pub(crate) struct Encoder<B: Backend> {
    layers: Vec<Layer<B>>,
    heads: usize,
    is_causal: bool,
    activation: Activation,
}

pub(crate) struct Layer<B: Backend> {
    pub(crate) layer_norm1: LayerNorm<B>,
    pub(crate) q_proj: Linear<B>,
    pub(crate) k_proj: Linear<B>,
    pub(crate) v_proj: Linear<B>,
    pub(crate) out_proj: Linear<B>,
    pub(crate) layer_norm2: LayerNorm<B>,
    pub(crate) fc1: Linear<B>,
    pub(crate) fc2: Linear<B>,
}

/// The start of the names of an encoder's layers, and the reader of one of them, which is given its name and width.
pub(crate) struct LayerFormat<B: Backend> {
    pub(crate) prefix: String,
    pub(crate) load: fn(&Loader<B>, &str, usize) -> Result<Layer<B>>,
}

impl<B: Kernels> LayerFormat<B> {
    /// CLIP's names, within `tower`.
    pub(crate) fn clip(tower: &str) -> Self {
        Self { prefix: format!("{tower}.encoder.layers"), load: clip_layer }
    }
}

fn clip_layer<B: Kernels>(loader: &Loader<B>, name: &str, width: usize) -> Result<Layer<B>> {
    let projection = |part: &str| loader.linear(&format!("{name}.self_attn.{part}"), width, width);
    let fc1 = loader.linear(&format!("{name}.mlp.fc1"), width, 0)?;
    Ok(Layer {
        layer_norm1: loader.norm(&format!("{name}.layer_norm1"), width)?,
        layer_norm2: loader.norm(&format!("{name}.layer_norm2"), width)?,
        q_proj: projection("q_proj")?,
        k_proj: projection("k_proj")?,
        v_proj: projection("v_proj")?,
        out_proj: projection("out_proj")?,
        fc2: loader.linear(&format!("{name}.mlp.fc2"), fc1.outputs(), width)?,
        fc1,
    })
}

impl<B: Kernels> Encoder<B> {
    /// Reads as many layers as the file has.
    pub(crate) fn load(
        loader: &Loader<B>,
        format: &LayerFormat<B>,
        width: usize,
        heads: usize,
        is_causal: bool,
    ) -> Result<Self> {
        if heads == 0 || !width.is_multiple_of(heads) {
            return Err(loader.file.refuse(format!("config.json gives {heads} heads for a width of {width}")));
        }
        let names = (0..).map(|number| format!("{}.{number}", format.prefix));
        let names = names.take_while(|name| loader.file.has(&format!("{name}.mlp.fc1.weight")));
        let layers = names.map(|name| (format.load)(loader, &name, width)).collect::<Result<_>>()?;
        Ok(Self { layers, heads, is_causal, activation: loader.family.activation })
    }

    /// Both `tokens` and the result are `[sequences × length, width]`.
    pub(crate) fn forward(&self, mut tokens: Tensor<B, 2>, length: usize) -> Tensor<B, 2> {
        for layer in &self.layers {
            let input = layer.layer_norm1.forward(tokens.clone());
            let attended = B::self_attention(SelfAttention {
                query: layer.q_proj.forward(input.clone()),
                key: layer.k_proj.forward(input.clone()),
                value: layer.v_proj.forward(input),
                length,
                heads: self.heads,
                is_causal: self.is_causal,
            });
            tokens = tokens + layer.out_proj.forward(attended);
            let hidden = layer.fc1.forward(layer.layer_norm2.forward(tokens.clone()));
            tokens = tokens + layer.fc2.forward(self.activation.forward(hidden));
        }
        tokens
    }
}

/// Brings each row to unit length.
pub(crate) fn unit<B: Backend>(rows: Tensor<B, 2>) -> Tensor<B, 2> {
    rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-6)
}
