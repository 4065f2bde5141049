//! The model's files, in a folder.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;

/// What `config.json` says that the weights' shapes do not. transformers leaves out a default.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ModelConfig {
    #[serde(rename = "_name_or_path")]
    name: String,
    pub(crate) model_type: String,
    pub(crate) text_config: TowerConfig,
    pub(crate) vision_config: TowerConfig,
}

#[derive(Default, Deserialize)]
pub(crate) struct TowerConfig {
    pub(crate) num_attention_heads: Option<usize>,
}

/// An OWL-ViT model as transformers saves it.
pub struct ModelFiles {
    /// Its name on the hub, which a copy in a folder remembers.
    pub(crate) name: String,
    pub(crate) config: ModelConfig,
    pub(crate) vocabulary: PathBuf,
    pub(crate) merges: PathBuf,
    pub(crate) weights: PathBuf,
}

impl ModelFiles {
    /// The files in `folder`. `model` is what the user called them: their name on the hub, or the folder itself.
    pub fn in_folder(folder: &Path, model: &str) -> Result<Self> {
        let config_path = folder.join("config.json");
        let config: ModelConfig = json::read(&config_path, "the config.json of an OWL-ViT model")?;
        if config.model_type != "owlvit" {
            let problem = format!("the model is of the type `{}`", config.model_type);
            return Err(
                Error::input(&config_path, problem, "name an OWL-ViT model in features.model").at("`model_type`")
            );
        }
        let is_a_copy = folder == Path::new(model) && !config.name.is_empty();
        Ok(Self {
            name: if is_a_copy { config.name.clone() } else { model.to_owned() },
            config,
            vocabulary: folder.join("vocab.json"),
            merges: folder.join("merges.txt"),
            weights: folder.join("model.safetensors"),
        })
    }

    /// The SHA-256 of its weights.
    pub fn weights_hash(&self) -> Result<String> {
        mcnoc_schemas::runner::remembered_hash(&self.weights)
    }
}
