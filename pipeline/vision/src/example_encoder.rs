//! DINOv2, after Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision": how alike two photos
//! are. It has never read a word, so it serves as well for an object whose name means nothing.

use std::path::Path;

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::linear::WeightLayout;
use mcnoc_compute::{Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;

use crate::encoder::{Encoder, unit};
use crate::files::TowerConfig;
use crate::photo::{Normalisation, Photo};
use crate::positions::interpolate;
use crate::weights::{Family, Linear, Weights};

/// Patches along one side, unless the model has fewer. At 14 pixels each, that is its usual 224.
const GRID: usize = 16;
/// transformers leaves this number of heads out of `config.json`.
const DEFAULT_HEADS: usize = 12;

/// Makes vectors of photos. The dot product of two is their cosine.
pub struct ExampleEncoder(Box<dyn EncodePhoto>);

/// A [`Tower`] on any backend.
trait EncodePhoto: Send + Sync {
    fn vector(&self, photo: &Photo) -> Vec<f32>;
}

impl ExampleEncoder {
    /// What its folder must hold.
    pub const FILES: [&str; 2] = ["config.json", "model.safetensors"];

    /// Reads a DINOv2 model as transformers saves it.
    pub fn load(folder: &Path, device: &OpenDevice) -> Result<Self> {
        struct Load<'a>(&'a Path);
        impl Task for Load<'_> {
            type Output = Result<ExampleEncoder>;

            fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
                Ok(ExampleEncoder(Box::new(Tower::<B::InnerBackend>::load(self.0, device)?)))
            }
        }
        device.dispatch(Load(folder))
    }

    /// Its class token, at unit length.
    pub fn vector(&self, photo: &Photo) -> Vec<f32> {
        self.0.vector(photo)
    }
}

struct Tower<B: Backend> {
    patch: usize,
    grid: usize,
    embed: Linear<B>,
    /// `[1, width]`, with its position.
    class_token: Tensor<B, 2>,
    /// `[patches, width]`.
    positions: Tensor<B, 2>,
    encoder: Encoder<B>,
    norm: LayerNorm<B>,
}

impl<B: Kernels> Tower<B> {
    fn load(folder: &Path, device: &B::Device) -> Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ModelConfig {
            model_type: String,
            #[serde(flatten)]
            tower: TowerConfig,
            use_swiglu_ffn: bool,
        }
        let [config_path, weights_path] = ExampleEncoder::FILES.map(|file| folder.join(file));
        let config: ModelConfig = json::read(&config_path, "the config.json of a DINOv2 model")?;
        if config.model_type != "dinov2" || config.use_swiglu_ffn {
            let problem = format!("the model is of the type `{}`, or a giant one", config.model_type);
            return Err(Error::input(&config_path, problem, "name a small, base or large DINOv2 in --example-encoder"));
        }
        config.tower.require_usual(&config_path, Family::Dinov2)?;
        let weights = Weights::<B>::open(&weights_path, Family::Dinov2, device)?;
        let kernel = weights.tensor("embeddings.patch_embeddings.projection.weight", [0, 3, 0, 0])?;
        let [width, _, patch, columns] = kernel.dims();
        let bias = weights.tensor("embeddings.patch_embeddings.projection.bias", [width])?;
        let (positions, [_, count, _]) = weights.read("embeddings.position_embeddings", [1, 0, width])?;
        let stored_grid = (count - 1).isqrt();
        if columns != patch || stored_grid == 0 || stored_grid * stored_grid != count - 1 {
            return Err(weights.refuse("its patches or their grid are not square"));
        }
        let grid = GRID.min(stored_grid);
        let (of_class, of_patches) = positions.split_at(width);
        let class_token = weights.tensor("embeddings.cls_token", [1, 1, width])?.reshape([1, width]);
        Ok(Self {
            patch,
            grid,
            embed: B::freeze(
                kernel.reshape([width, 3 * patch * patch]),
                WeightLayout::OutputMajor,
                Some(bias.unsqueeze()),
            ),
            class_token: class_token + floats(of_class.to_vec(), [1, width], device),
            positions: floats(interpolate(of_patches, stored_grid, grid, width), [grid * grid, width], device),
            encoder: Encoder::load(
                &weights,
                "",
                width,
                config.tower.num_attention_heads.unwrap_or(DEFAULT_HEADS),
                false,
            )?,
            norm: weights.norm("layernorm", width)?,
        })
    }
}

impl<B: Kernels> EncodePhoto for Tower<B> {
    fn vector(&self, photo: &Photo) -> Vec<f32> {
        let count = self.grid * self.grid;
        let pixels = photo.patches(self.grid, self.patch, Normalisation::IMAGENET);
        B::scoped(|| {
            let pixels = floats(pixels, [count, 3 * self.patch * self.patch], &self.positions.device());
            let patches = self.embed.forward(pixels) + self.positions.clone();
            let tokens = self.encoder.forward(Tensor::cat(vec![self.class_token.clone(), patches], 0), 1 + count);
            to_host(unit(self.norm.forward(tokens.narrow(0, 0, 1))))
        })
    }
}
