//! CLIP's transformer, which the towers of OWL-ViT, SigLIP and DINOv2 are made of.

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::kernels::self_attention::SelfAttention;
use mcnoc_schemas::Result;

use crate::weights::{Family, Linear, Weights};

pub(crate) struct Encoder<B: Backend> {
    layers: Vec<Layer<B>>,
    heads: usize,
    is_causal: bool,
    activation: fn(Tensor<B, 2>) -> Tensor<B, 2>,
}

struct Layer<B: Backend> {
    attention_norm: LayerNorm<B>,
    query: Linear<B>,
    key: Linear<B>,
    value: Linear<B>,
    output: Linear<B>,
    mlp_norm: LayerNorm<B>,
    widen: Linear<B>,
    narrow: Linear<B>,
}

impl<B: Kernels> Layer<B> {
    /// Nothing, past the last layer.
    fn of_clip(weights: &Weights<B>, name: &str, width: usize) -> Result<Option<Self>> {
        let Some(widen) = widening(weights, name, width)? else { return Ok(None) };
        let square = |part: &str| weights.linear(&format!("{name}.self_attn.{part}_proj"), width, width);
        let norm = |number: u8| weights.norm(&format!("{name}.layer_norm{number}"), width);
        Ok(Some(Self {
            attention_norm: norm(1)?,
            mlp_norm: norm(2)?,
            query: square("q")?,
            key: square("k")?,
            value: square("v")?,
            output: square("out")?,
            narrow: weights.linear(&format!("{name}.mlp.fc2"), widen.outputs(), width)?,
            widen,
        }))
    }

    /// Its LayerScale is folded into the two linear layers before it.
    fn of_dinov2(weights: &Weights<B>, name: &str, width: usize) -> Result<Option<Self>> {
        let Some(widen) = widening(weights, name, width)? else { return Ok(None) };
        let square = |part: &str| weights.linear(&format!("{name}.attention.attention.{part}"), width, width);
        let norm = |number: u8| weights.norm(&format!("{name}.norm{number}"), width);
        let scaled = |part: &str, number: u8, inputs: usize| {
            weights.scaled_linear(
                &format!("{name}.{part}"),
                &format!("{name}.layer_scale{number}.lambda1"),
                inputs,
                width,
            )
        };
        Ok(Some(Self {
            attention_norm: norm(1)?,
            mlp_norm: norm(2)?,
            query: square("query")?,
            key: square("key")?,
            value: square("value")?,
            output: scaled("attention.output.dense", 1, width)?,
            narrow: scaled("mlp.fc2", 2, widen.outputs())?,
            widen,
        }))
    }
}

fn widening<B: Kernels>(weights: &Weights<B>, layer: &str, width: usize) -> Result<Option<Linear<B>>> {
    let name = format!("{layer}.mlp.fc1");
    weights.has(&format!("{name}.weight")).then(|| weights.linear(&name, width, 0)).transpose()
}

impl<B: Kernels> Encoder<B> {
    pub(crate) fn load(weights: &Weights<B>, tower: &str, width: usize, heads: usize, is_causal: bool) -> Result<Self> {
        if heads == 0 || !width.is_multiple_of(heads) {
            return Err(weights.refuse(format!("config.json gives {heads} heads for a width of {width}")));
        }
        let layers = (0..).map_while(|number| match weights.family {
            Family::Dinov2 => Layer::of_dinov2(weights, &format!("encoder.layer.{number}"), width).transpose(),
            _ => Layer::of_clip(weights, &format!("{tower}.encoder.layers.{number}"), width).transpose(),
        });
        let activation = match weights.family {
            Family::OwlVit => B::quick_gelu,
            // DINOv2's exact GELU differs from this by less than 0.001.
            Family::Siglip | Family::Dinov2 => B::tanh_gelu,
        };
        Ok(Self { layers: layers.collect::<Result<_>>()?, heads, is_causal, activation })
    }

    /// `[sequences × length, width]` to the same.
    pub(crate) fn forward(&self, mut tokens: Tensor<B, 2>, length: usize) -> Tensor<B, 2> {
        for layer in &self.layers {
            let input = layer.attention_norm.forward(tokens.clone());
            let attended = B::self_attention(SelfAttention {
                query: layer.query.forward(input.clone()),
                key: layer.key.forward(input.clone()),
                value: layer.value.forward(input),
                length,
                heads: self.heads,
                is_causal: self.is_causal,
            });
            tokens = tokens + layer.output.forward(attended);
            let hidden = layer.widen.forward(layer.mlp_norm.forward(tokens.clone()));
            tokens = tokens + layer.narrow.forward((self.activation)(hidden));
        }
        tokens
    }
}

/// Each row at unit length.
pub(crate) fn unit<B: Backend>(rows: Tensor<B, 2>) -> Tensor<B, 2> {
    rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-6)
}
