//! DINOv2, after Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision": how alike two photos
//! are. It has never read a word, so it serves as well for an object whose name means nothing.

use std::path::Path;

use mcnoc_compute::host::to_host;
use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::{Error, Result};

use crate::config::{Activation, Family, ModelConfig};
use crate::encoder::{Layer, LayerFormat, unit};
use crate::vit::{Normalisation, Picture, Vit, VitFormat};
use crate::weights::Loader;

const FAMILY: Family = Family {
    name: "DINOv2 model",
    model_type: "dinov2",
    named_in: "--example-encoder",
    activation: Activation::Gelu,
    layer_norm_eps: 1e-6,
};
const IMAGENET: Normalisation = Normalisation { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };
/// Patches along one side, unless the model has fewer. At 14 pixels each, that is its usual 224.
const GRID: usize = 16;
/// A part of a photo is read at half that side, for a quarter of the cost.
const PART_GRID: usize = 8;
const DEFAULT_HEADS: usize = 12;

type EncodePictures = dyn Fn(&[&dyn Picture]) -> Vec<Vec<f32>> + Send + Sync;

/// Makes vectors of photos. The dot product of two is their cosine.
pub struct Dinov2 {
    of_wholes: Box<EncodePictures>,
    of_parts: Box<EncodePictures>,
}

impl Dinov2 {
    /// What its folder must hold.
    pub const FILES: [&str; 2] = ["config.json", "model.safetensors"];

    /// Reads the model in `folder`.
    pub fn load(folder: &Path, device: &OpenDevice) -> Result<Self> {
        device.dispatch(Load(folder, device.frozen_precision()))
    }

    /// The class token of `picture`, at unit length.
    pub fn vector(&self, picture: &dyn Picture) -> Vec<f32> {
        (self.of_wholes)(&[picture]).remove(0)
    }

    /// The vector of each of some crops. They compare with each other, and not with those of whole pictures.
    pub fn part_vectors(&self, crops: &[&dyn Picture]) -> Vec<Vec<f32>> {
        if crops.is_empty() { Vec::new() } else { (self.of_parts)(crops) }
    }
}

struct Load<'a>(&'a Path, FrozenPrecision);

impl Task for Load<'_> {
    type Output = Result<Dinov2>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        let [config_path, weights_path] = Dinov2::FILES.map(|file| self.0.join(file));
        let config = ModelConfig::read(&config_path, &FAMILY)?;
        if config.use_swiglu_ffn {
            let remedy = "name a small, base or large DINOv2 in --example-encoder";
            return Err(Error::input(&config_path, "the model is a giant one", remedy));
        }
        let format = VitFormat {
            patch_embedding: "embeddings.patch_embeddings.projection".into(),
            position_embedding: "embeddings.position_embeddings".into(),
            class_embedding: Some("embeddings.cls_token".into()),
            pre_layernorm: None,
            layers: LayerFormat { prefix: "encoder.layer".into(), load: layer },
            post_layernorm: "layernorm".into(),
            heads: config.only_tower.num_attention_heads.unwrap_or(DEFAULT_HEADS),
            normalisation: IMAGENET,
        };
        let loader = Loader::<B::InnerBackend>::open(&weights_path, &FAMILY, self.1, device)?;
        let encoder = |grid: usize| -> Result<Box<EncodePictures>> {
            let vit = Vit::load(&loader, &format, |_, trained_grid| Ok(grid.min(trained_grid)))?;
            Ok(Box::new(move |pictures| {
                let pixels = Vec::from_iter(pictures.iter().map(|picture| picture.patches(vit.layout))).concat();
                let vectors =
                    B::InnerBackend::scoped(|| to_host(unit(vit.forward(pixels).narrow(1, 0, 1).squeeze_dim(1))));
                vectors.chunks(vit.width()).map(<[f32]>::to_vec).collect()
            }))
        };
        Ok(Dinov2 { of_wholes: encoder(GRID)?, of_parts: encoder(PART_GRID)? })
    }
}

/// Each LayerScale is folded into the linear layer before it.
fn layer<B: Kernels>(loader: &Loader<B>, name: &str, width: usize) -> Result<Layer<B>> {
    let projection = |part: &str| format!("{name}.attention.attention.{part}");
    let scaled = |part: &str, scale: &str, inputs: usize| {
        loader.inner_linear(&[format!("{name}.{part}")], Some(&format!("{name}.{scale}.lambda1")), inputs, width)
    };
    let fc1 = loader.inner_linear(&[format!("{name}.mlp.fc1")], None, width, 0)?;
    Ok(Layer {
        layer_norm1: loader.norm(&format!("{name}.norm1"), width)?,
        layer_norm2: loader.norm(&format!("{name}.norm2"), width)?,
        qkv_proj: loader.inner_linear(&["query", "key", "value"].map(projection), None, width, width)?,
        out_proj: scaled("attention.output.dense", "layer_scale1", width)?,
        fc2: scaled("mlp.fc2", "layer_scale2", fc1.outputs())?,
        fc1,
    })
}
