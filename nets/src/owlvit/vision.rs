//! The image tower with its box and class heads: a box and a feature for each patch of a photo.

use burn::prelude::*;
use burn::tensor::activation::{gelu, sigmoid};
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_compute::{FrozenPrecision, Kernels};
use mcnoc_schemas::{Error, Result};

use super::FAMILY;
use super::files::OwlVitFiles;
use crate::encoder::unit;
use crate::vit::{Normalisation, PatchLayout, Vit, VitFormat};
use crate::weights::{Linear, Loader};

const TOWER: &str = "owlvit.vision_model";
const DEFAULT_HEADS: usize = 12;
const CLIP: Normalisation =
    Normalisation { mean: [0.481_454_66, 0.457_827_5, 0.408_210_73], std: [0.268_629_54, 0.261_302_6, 0.275_777_1] };

/// OWL-ViT without its text tower.
pub struct VisionModel<B: Backend> {
    vit: Vit<B>,
    /// It follows the product of each patch with the class token.
    layer_norm: FrozenNorm<B>,
    box_head: [Linear<B>; 3],
    /// `[patches, 4]`: the logits of each patch's own cell, from which its box departs.
    box_bias: Tensor<B, 2>,
    class_head: Linear<B>,
    logit_shift: Linear<B>,
    logit_scale: Linear<B>,
}

/// What the tower sees in each patch of some photos. Each tensor has a row for each patch.
pub struct Patches<B: Backend> {
    /// The centre, width and height of its box, as shares of the photo.
    pub boxes: Tensor<B, 2>,
    /// Its class embedding, at unit length.
    pub features: Tensor<B, 2>,
    /// The shift of its logits.
    pub shifts: Tensor<B, 2>,
    /// The scale of its logits, before the activation.
    pub scales: Tensor<B, 2>,
}

impl<B: Kernels> VisionModel<B> {
    /// A tower for photos that are stretched to `side` by `side` pixels.
    pub fn load(files: &OwlVitFiles, side: usize, precision: FrozenPrecision, device: &B::Device) -> Result<Self> {
        let loader = Loader::<B>::open(&files.weights, &FAMILY, precision, device)?;
        let heads = files.config.vision_config.num_attention_heads.unwrap_or(DEFAULT_HEADS);
        let format = VitFormat {
            class_embedding: Some(format!("{TOWER}.embeddings.class_embedding")),
            pre_layernorm: Some(format!("{TOWER}.pre_layernorm")),
            ..VitFormat::clip(TOWER, heads, CLIP)
        };
        let vit = Vit::load(&loader, &format, |patch_size, _| {
            let problem = format!("{side} is no multiple of the patch size");
            let refuse = || Error::setting("features.side", problem, format!("choose a multiple of {patch_size}"));
            side.is_multiple_of(patch_size).then_some(side / patch_size).ok_or_else(refuse)
        })?;
        let grid = vit.layout.grid;
        let width = vit.width();
        let logit = |cells: usize| {
            let share = cells as f32 / grid as f32;
            (share + 1e-4).ln() - (1e-4 - share).ln_1p()
        };
        let box_bias = (0..grid * grid).flat_map(|index| [index % grid + 1, index / grid + 1, 1, 1].map(logit));
        let head = |name: &str, outputs| loader.linear(name, width, outputs);
        Ok(Self {
            vit,
            layer_norm: loader.norm("layer_norm", width)?,
            box_head: [head("box_head.dense0", width)?, head("box_head.dense1", width)?, head("box_head.dense2", 4)?],
            box_bias: floats(box_bias.collect(), [grid * grid, 4], device),
            class_head: head("class_head.dense0", 0)?,
            logit_shift: head("class_head.logit_shift", 1)?,
            logit_scale: head("class_head.logit_scale", 1)?,
        })
    }

    /// The values of a patch's feature.
    pub fn feature_width(&self) -> usize {
        self.class_head.outputs()
    }

    /// How it wants a photo.
    pub fn layout(&self) -> PatchLayout {
        self.vit.layout
    }

    /// `pixels` are the patches of one photo after another.
    pub fn forward(&self, pixels: Vec<f32>) -> Patches<B> {
        let tokens = self.vit.forward(pixels);
        let photos = tokens.dims()[0];
        let count = self.box_bias.dims()[0];
        let merged = B::frozen_norm(
            (tokens.clone().narrow(1, 1, count) * tokens.narrow(1, 0, 1)).flatten(0, 1),
            &self.layer_norm,
        );

        let [dense0, dense1, dense2] = &self.box_head;
        let boxes = dense2.forward(gelu(dense1.forward(gelu(dense0.forward(merged.clone())))));
        let [features, shifts, scales] =
            [&self.class_head, &self.logit_shift, &self.logit_scale].map(|head| head.forward(merged.clone()));
        let boxes = sigmoid(boxes.reshape([photos, count, 4]) + self.box_bias.clone().unsqueeze()).flatten(0, 1);
        Patches { boxes, features: unit(features), shifts, scales }
    }
}
