//! CLIP's transformer, which both towers are made of.

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_schemas::Result;

use crate::kernels::{attention, quick_gelu};
use crate::linear::Linear;
use crate::weights::Weights;

pub(crate) struct Encoder<B: Backend> {
    layers: Vec<Layer<B>>,
    heads: usize,
    is_causal: bool,
}

struct Layer<B: Backend> {
    norms: [LayerNorm<B>; 2],
    /// Query, key and value.
    projections: [Linear<B>; 3],
    output: Linear<B>,
    widen: Linear<B>,
    narrow: Linear<B>,
}

impl<B: Backend> Encoder<B> {
    pub(crate) fn load(weights: &Weights<B>, tower: &str, width: usize, heads: usize, is_causal: bool) -> Result<Self> {
        if heads == 0 || !width.is_multiple_of(heads) {
            return Err(weights.refuse(format!("config.json gives {heads} heads for a width of {width}")));
        }
        let names = (0..).map(|layer| format!("{tower}.encoder.layers.{layer}"));
        let layer = |name: String| {
            let square = |part: &str| weights.linear(&format!("{name}.self_attn.{part}_proj"), width, width);
            let norm = |number: u8| weights.norm(&format!("{name}.layer_norm{number}"), width);
            let widen = weights.linear(&format!("{name}.mlp.fc1"), width, 0)?;
            Ok(Layer {
                norms: [norm(1)?, norm(2)?],
                projections: [square("q")?, square("k")?, square("v")?],
                output: square("out")?,
                narrow: weights.linear(&format!("{name}.mlp.fc2"), widen.outputs(), width)?,
                widen,
            })
        };
        let layers = names.take_while(|name| weights.has(&format!("{name}.mlp.fc1.weight"))).map(layer);
        Ok(Self { layers: layers.collect::<Result<_>>()?, heads, is_causal })
    }

    /// `[sequences × length, width]` to the same.
    pub(crate) fn forward(&self, mut tokens: Tensor<B, 2>, length: usize) -> Tensor<B, 2> {
        for layer in &self.layers {
            let input = layer.norms[0].forward(tokens.clone());
            let inputs = layer.projections.each_ref().map(|project| project.forward(input.clone()));
            let attended = attention(inputs, length, self.heads, self.is_causal);
            tokens = tokens + layer.output.forward(attended);
            let hidden = layer.widen.forward(layer.norms[1].forward(tokens.clone()));
            tokens = tokens + layer.narrow.forward(quick_gelu(hidden));
        }
        tokens
    }
}

/// Each row at unit length.
pub(crate) fn unit<B: Backend>(rows: Tensor<B, 2>) -> Tensor<B, 2> {
    rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-6)
}
