//! SigLIP, after Zhai et al., "Sigmoid Loss for Language Image Pre-Training": how well a text fits a whole photo.

mod image_tower;
mod text_tower;

use std::path::Path;

use burn::prelude::*;
use mcnoc_compute::{Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};

use crate::files::ModelConfig;
use crate::photo::Photo;
use crate::weights::{Family, Weights};
use image_tower::ImageTower;
use text_tower::TextTower;

const DEFAULT_HEADS: usize = 12;
/// Texts encoded at once.
const BATCH: usize = 16;

/// Makes vectors of photos and of texts. The dot product of two is their logit of a match, but for a constant.
pub struct Matcher(Box<dyn Embed>);

/// [`Towers`] on any backend.
trait Embed: Send + Sync {
    fn photo_vector(&self, photo: &Photo) -> Vec<f32>;
    fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>>;
}

impl Matcher {
    /// What its folder must hold.
    pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

    /// Reads a SigLIP model as transformers saves it.
    pub fn load(folder: &Path, device: &OpenDevice) -> Result<Self> {
        struct Load<'a>(&'a Path);
        impl Task for Load<'_> {
            type Output = Result<Matcher>;

            fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
                Ok(Matcher(Box::new(Towers::<B::InnerBackend>::load(self.0, device)?)))
            }
        }
        device.dispatch(Load(folder))
    }

    /// Its length is the model's logit scale.
    pub fn photo_vector(&self, photo: &Photo) -> Vec<f32> {
        self.0.photo_vector(photo)
    }

    /// Each at unit length. A text is cut to the length that the model reads.
    pub fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>> {
        texts.chunks(BATCH).flat_map(|batch| self.0.text_vectors(batch)).collect()
    }
}

struct Towers<B: Backend> {
    image: ImageTower<B>,
    text: TextTower<B>,
    logit_scale: f32,
}

impl<B: Kernels> Towers<B> {
    fn load(folder: &Path, device: &B::Device) -> Result<Self> {
        let [config_path, tokeniser_path, weights_path] = Matcher::FILES.map(|file| folder.join(file));
        let config: ModelConfig = json::read(&config_path, "the config.json of a SigLIP model")?;
        if config.model_type != "siglip" {
            let problem = format!("the model is of the type `{}`", config.model_type);
            return Err(Error::input(&config_path, problem, "name a SigLIP model in --matcher").at("`model_type`"));
        }
        config.require_usual_towers(&config_path, Family::Siglip)?;
        let weights = Weights::<B>::open(&weights_path, Family::Siglip, device)?;
        let image = ImageTower::load(&weights, config.vision_config.num_attention_heads.unwrap_or(DEFAULT_HEADS))?;
        let text_heads = config.text_config.num_attention_heads.unwrap_or(DEFAULT_HEADS);
        Ok(Self {
            text: TextTower::load(&weights, &tokeniser_path, text_heads, image.width())?,
            image,
            logit_scale: weights.read("logit_scale", [1])?.0[0].exp(),
        })
    }
}

impl<B: Kernels> Embed for Towers<B> {
    fn photo_vector(&self, photo: &Photo) -> Vec<f32> {
        B::scoped(|| self.image.forward(photo)).into_iter().map(|value| value * self.logit_scale).collect()
    }

    fn text_vectors(&self, texts: &[String]) -> Vec<Vec<f32>> {
        B::scoped(|| self.text.forward(texts))
    }
}
