//! CLIP's transformer encoder, which every tower of OWL-ViT, SigLIP and DINOv2 is made of.

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::kernels::frozen_linear::Fusion;
use mcnoc_compute::kernels::norm::FrozenNorm;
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
    pub(crate) layer_norm1: FrozenNorm<B>,
    /// `q_proj`, `k_proj` and `v_proj` as one.
    pub(crate) qkv_proj: Linear<B>,
    pub(crate) out_proj: Linear<B>,
    pub(crate) layer_norm2: FrozenNorm<B>,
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
    let attention = |part: &str| format!("{name}.self_attn.{part}");
    let fc1 = loader.inner_linear(&[format!("{name}.mlp.fc1")], None, width, 0)?;
    Ok(Layer {
        layer_norm1: loader.norm(&format!("{name}.layer_norm1"), width)?,
        layer_norm2: loader.norm(&format!("{name}.layer_norm2"), width)?,
        qkv_proj: loader.inner_linear(&["q_proj", "k_proj", "v_proj"].map(attention), None, width, width)?,
        out_proj: loader.inner_linear(&[attention("out_proj")], None, width, width)?,
        fc2: loader.inner_linear(&[format!("{name}.mlp.fc2")], None, fc1.outputs(), width)?,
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
        let Self { heads, is_causal, activation, .. } = *self;
        let normed = |norm| Fusion { norm: Some(norm), ..Fusion::default() };
        let added_to = |tokens| Fusion { residual: Some(tokens), ..Fusion::default() };
        for layer in &self.layers {
            let query_key_value = layer.qkv_proj.fused(tokens.clone(), normed(&layer.layer_norm1));
            let attended = B::self_attention(SelfAttention { query_key_value, length, heads, is_causal });
            tokens = layer.out_proj.fused(attended, added_to(tokens));
            let activated = Fusion { activation: Some(activation.kernel()), ..normed(&layer.layer_norm2) };
            tokens = layer.fc2.fused(layer.fc1.fused(tokens.clone(), activated), added_to(tokens));
        }
        tokens
    }
}

/// Brings each row to unit length.
pub(crate) fn unit<B: Backend>(rows: Tensor<B, 2>) -> Tensor<B, 2> {
    rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-6)
}
