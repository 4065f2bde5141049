//! SigLIP, after Zhai et al., "Sigmoid Loss for Language Image Pre-Training": how well a text fits a whole photo.

mod pooling;
mod tokeniser;

use std::path::Path;

use burn::prelude::*;
use mcnoc_compute::host::to_host;
use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::Result;

use crate::config::{Activation, Family, ModelConfig};
use crate::encoder::unit;
use crate::text_transformer::TextTransformer;
use crate::vit::{Normalisation, PatchLayout, Picture, Vit, VitFormat};
use crate::weights::Loader;
use pooling::AttentionPooling;
use tokeniser::SiglipTokeniser;

const FAMILY: Family = Family {
    name: "SigLIP model",
    model_type: "siglip",
    named_in: "--matcher",
    activation: Activation::GeluPytorchTanh,
    layer_norm_eps: 1e-6,
};
pub(crate) const NORMALISATION: Normalisation = Normalisation { mean: [0.5; 3], std: [0.5; 3] };
const DEFAULT_HEADS: usize = 12;
/// Texts encoded at once.
const BATCH: usize = 16;

/// Makes vectors of photos and of texts. The dot product of two is their logit of a match, but for a constant.
pub struct Siglip(Box<dyn Embed>);

/// [`Towers`] on any backend.
trait Embed: Send + Sync {
    fn layout(&self) -> PatchLayout;
    fn photo_vector(&self, picture: &dyn Picture) -> Vec<f32>;

    fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>>;
}

impl Siglip {
    /// What its folder must hold.
    pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

    /// Reads the model in `folder`.
    pub fn load(folder: &Path, device: &OpenDevice) -> Result<Self> {
        device.dispatch(Load(folder, device.frozen_precision()))
    }

    /// How it wants a photo.
    pub fn layout(&self) -> PatchLayout {
        self.0.layout()
    }

    /// The vector of `picture`, whose length is the model's logit scale.
    pub fn photo_vector(&self, picture: &dyn Picture) -> Vec<f32> {
        self.0.photo_vector(picture)
    }

    /// The vector of each text, at unit length. A text is cut to the length that the model reads.
    pub fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>> {
        texts.chunks(BATCH).flat_map(|batch| self.0.text_vectors(batch)).collect()
    }
}

struct Towers<B: Backend> {
    vision_model: Vit<B>,
    head: AttentionPooling<B>,
    text_model: TextTransformer<B>,
    tokeniser: SiglipTokeniser,
    logit_scale: f32,
}

struct Load<'a>(&'a Path, FrozenPrecision);

impl Task for Load<'_> {
    type Output = Result<Siglip>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        let [config_path, tokeniser_path, weights_path] = Siglip::FILES.map(|file| self.0.join(file));
        let config = ModelConfig::read(&config_path, &FAMILY)?;
        let [vision_heads, text_heads] =
            [config.vision_config, config.text_config].map(|tower| tower.num_attention_heads.unwrap_or(DEFAULT_HEADS));
        let loader = Loader::<B::InnerBackend>::open(&weights_path, &FAMILY, self.1, device)?;
        let format = VitFormat::clip("vision_model", vision_heads, NORMALISATION);
        let vision_model = Vit::load(&loader, &format, |_, trained_grid| Ok(trained_grid))?;
        let text_model = TextTransformer::load(&loader, "text_model", "text_model.head", text_heads, false)?;
        if text_model.vector_width() != vision_model.width() {
            return Err(loader.file.refuse("its towers give vectors of different widths"));
        }
        Ok(Siglip(Box::new(Towers {
            head: AttentionPooling::load(&loader, vision_model.width(), vision_heads)?,
            tokeniser: SiglipTokeniser::load(&tokeniser_path, text_model.vocabulary_size())?,
            logit_scale: loader.file.find("logit_scale", [1])?.values()[0].exp(),
            vision_model,
            text_model,
        })))
    }
}

impl<B: Kernels> Embed for Towers<B> {
    fn layout(&self) -> PatchLayout {
        self.vision_model.layout
    }
    fn photo_vector(&self, picture: &dyn Picture) -> Vec<f32> {
        let vector = B::scoped(|| {
            let tokens = self.vision_model.forward(picture.patches(self.vision_model.layout));
            to_host(unit(self.head.forward(tokens.squeeze_dim(0))))
        });
        vector.into_iter().map(|value| value * self.logit_scale).collect()
    }

    fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>> {
        let padded = texts.iter().map(|text| self.tokeniser.padded_ids(text, self.text_model.max_length()));
        B::scoped(|| self.text_model.vectors(&Vec::from_iter(padded)))
    }
}
