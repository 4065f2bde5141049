//! The model's files, in a folder.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;

use crate::weights::Family;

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
    hidden_act: Option<String>,
    layer_norm_eps: Option<f64>,
}

impl ModelConfig {
    /// Fails unless both towers, as the file at `path` describes them, compute as those of `family` do here.
    pub(crate) fn require_usual_towers(&self, path: &Path, family: Family) -> Result<()> {
        [&self.text_config, &self.vision_config].iter().try_for_each(|tower| tower.require_usual(path, family))
    }
}

impl TowerConfig {
    /// Fails if the file at `path` gives the tower another activation or epsilon than `family` has here.
    pub(crate) fn require_usual(&self, path: &Path, family: Family) -> Result<()> {
        let refuse = |key: &str, stated: String, usual: String| {
            let problem = format!("it is {stated}, and mcnoc computes this kind of model with {usual}");
            Err(Error::input(path, problem, "name a model with the usual architecture").at(format!("`{key}`")))
        };
        match (&self.hidden_act, self.layer_norm_eps) {
            (Some(activation), _) if activation != family.activation_name() => {
                refuse("hidden_act", activation.clone(), family.activation_name().to_owned())
            }
            (_, Some(epsilon)) if epsilon as f32 != family.epsilon() as f32 => {
                refuse("layer_norm_eps", epsilon.to_string(), family.epsilon().to_string())
            }
            _ => Ok(()),
        }
    }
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
        config.require_usual_towers(&config_path, Family::OwlVit)?;
        let is_a_copy = folder == Path::new(model) && !config.name.is_empty();
        Ok(Self {
            name: if is_a_copy { config.name.clone() } else { model.to_owned() },
            config,
            vocabulary: folder.join("vocab.json"),
            merges: folder.join("merges.txt"),
            weights: folder.join("model.safetensors"),
        })
    }

    /// The files that the vector of a name depends on.
    pub fn text_files(&self) -> Vec<PathBuf> {
        let config = self.weights.with_file_name("config.json");
        vec![config, self.vocabulary.clone(), self.merges.clone(), self.weights.clone()]
    }

    /// The SHA-256 of its weights.
    pub fn weights_hash(&self) -> Result<String> {
        mcnoc_runner::remembered_hash(&self.weights)
    }
}
