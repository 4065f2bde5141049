//! The image tower with its box and class heads: a box and a feature for each patch of a photo.

use burn::nn::LayerNorm;
use burn::prelude::*;
use burn::tensor::activation::{gelu, sigmoid};
use mcnoc_compute::Kernels;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::linear::WeightLayout;
use mcnoc_schemas::{Error, Result};

use crate::encoder::{Encoder, unit};
use crate::files::ModelFiles;
use crate::photo::{Normalisation, Photo};
use crate::positions;
use crate::weights::{Family, Linear, Weights};

const TOWER: &str = "owlvit.vision_model";
const DEFAULT_HEADS: usize = 12;

pub(crate) struct ImageTower<B: Backend> {
    patch: usize,
    /// Patches along one side.
    grid: usize,
    /// From a patch's `3 × patch × patch` values.
    embed: Linear<B>,
    /// `[1, width]` and `[patches, width]`: the class token with its position, and the patches' positions.
    class_token: Tensor<B, 2>,
    positions: Tensor<B, 2>,
    encoder: Encoder<B>,
    pre_norm: LayerNorm<B>,
    post_norm: LayerNorm<B>,
    /// After the class token is merged in.
    merged_norm: LayerNorm<B>,
    box_head: [Linear<B>; 3],
    /// `[patches, 4]`: the logits of each patch's own cell, from which its box departs.
    box_bias: Tensor<B, 2>,
    feature_head: Linear<B>,
    logit_shift: Linear<B>,
    logit_scale: Linear<B>,
}

/// What the tower sees in each patch of some photos. Each tensor has a row a patch.
pub(crate) struct Patches<B: Backend> {
    /// The centre, width and height of its box, as shares of the photo.
    pub(crate) boxes: Tensor<B, 2>,
    /// At unit length.
    pub(crate) features: Tensor<B, 2>,
    pub(crate) shifts: Tensor<B, 2>,
    /// Before their activation.
    pub(crate) scales: Tensor<B, 2>,
}

impl<B: Kernels> ImageTower<B> {
    /// A tower for photos that are stretched to `side` by `side` pixels.
    pub(crate) fn load(files: &ModelFiles, side: usize, device: &B::Device) -> Result<Self> {
        let weights = Weights::<B>::open(&files.weights, Family::OwlVit, device)?;
        let (kernel, [width, _, patch, columns]) =
            weights.read(&format!("{TOWER}.embeddings.patch_embedding.weight"), [0, 3, 0, 0])?;
        if !side.is_multiple_of(patch) {
            return Err(Error::setting(
                "features.side",
                format!("{side} is no multiple of the patch size"),
                format!("choose a multiple of {patch}"),
            ));
        }
        let (trained, [places, _]) =
            weights.read(&format!("{TOWER}.embeddings.position_embedding.weight"), [0, width])?;
        let grid = side / patch;
        let trained_grid = (places - 1).isqrt();
        if columns != patch || trained_grid == 0 || trained_grid * trained_grid + 1 != places {
            return Err(weights.refuse("its patches or their grid are not square"));
        }
        let (first, rest) = trained.split_at(width);
        let class_token = weights.tensor(&format!("{TOWER}.embeddings.class_embedding"), [width])?.unsqueeze();
        let logit = |cells: usize| {
            let share = cells as f32 / grid as f32;
            (share + 1e-4).ln() - (1e-4 - share).ln_1p()
        };
        let box_bias = (0..grid * grid).flat_map(|index| [index % grid + 1, index / grid + 1, 1, 1].map(logit));
        let heads = files.config.vision_config.num_attention_heads.unwrap_or(DEFAULT_HEADS);
        let norm = |name: &str| weights.norm(name, width);
        let head = |name: &str, outputs| weights.linear(name, width, outputs);
        Ok(Self {
            patch,
            grid,
            embed: B::freeze(floats(kernel, [width, 3 * patch * patch], device), WeightLayout::OutputMajor, None),
            class_token: class_token + floats(first.to_vec(), [1, width], device),
            positions: floats(positions::interpolate(rest, trained_grid, grid, width), [grid * grid, width], device),
            encoder: Encoder::load(&weights, TOWER, width, heads, false)?,
            pre_norm: norm(&format!("{TOWER}.pre_layernorm"))?,
            post_norm: norm(&format!("{TOWER}.post_layernorm"))?,
            merged_norm: norm("layer_norm")?,
            box_head: [head("box_head.dense0", width)?, head("box_head.dense1", width)?, head("box_head.dense2", 4)?],
            box_bias: floats(box_bias.collect(), [grid * grid, 4], device),
            feature_head: head("class_head.dense0", 0)?,
            logit_shift: head("class_head.logit_shift", 1)?,
            logit_scale: head("class_head.logit_scale", 1)?,
        })
    }

    pub(crate) fn feature_width(&self) -> usize {
        self.feature_head.outputs()
    }

    /// A photo as the tower reads it. It uses no tensor.
    pub(crate) fn pixels(&self, photo: &Photo) -> Vec<f32> {
        photo.patches(self.grid, self.patch, Normalisation::CLIP)
    }

    /// `pixels` are those of one photo after another.
    pub(crate) fn forward(&self, pixels: Vec<f32>) -> Patches<B> {
        let [count, width] = self.positions.dims();
        let values = 3 * self.patch * self.patch;
        let photos = pixels.len() / (count * values);
        let embedded = self.embed.forward(floats(pixels, [photos * count, values], &self.positions.device()));
        let patches = embedded.reshape([photos, count, width]) + self.positions.clone().unsqueeze();
        let tokens =
            Tensor::cat(vec![self.class_token.clone().unsqueeze().repeat_dim(0, photos), patches], 1).flatten(0, 1);
        let tokens = self.post_norm.forward(self.encoder.forward(self.pre_norm.forward(tokens), count + 1));
        let tokens = tokens.reshape([photos, count + 1, width]);
        let merged =
            self.merged_norm.forward((tokens.clone().narrow(1, 1, count) * tokens.narrow(1, 0, 1)).flatten(0, 1));

        let [first, second, last] = &self.box_head;
        let boxes = last.forward(gelu(second.forward(gelu(first.forward(merged.clone())))));
        let [features, shifts, scales] =
            [&self.feature_head, &self.logit_shift, &self.logit_scale].map(|head| head.forward(merged.clone()));
        let boxes = sigmoid(boxes.reshape([photos, count, 4]) + self.box_bias.clone().unsqueeze()).flatten(0, 1);
        Patches { boxes, features: unit(features), shifts, scales }
    }
}
