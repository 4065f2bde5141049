//! The model's files, in a folder.

use std::path::{Path, PathBuf};

use mcnoc_schemas::Result;

use super::FAMILY;
use crate::config::ModelConfig;

/// An OWL-ViT model as transformers saves it.
pub struct OwlVitFiles {
    /// Its name on the hub, which a copy in a folder remembers.
    pub name: String,
    /// Its `model.safetensors`.
    pub weights: PathBuf,
    pub(super) config: ModelConfig,
    pub(super) vocabulary: PathBuf,
    pub(super) merges: PathBuf,
}

impl OwlVitFiles {
    /// The files in `folder`. `model` is what the user called them: their name on the hub, or the folder itself.
    pub fn in_folder(folder: &Path, model: &str) -> Result<Self> {
        let config = ModelConfig::read(&folder.join("config.json"), &FAMILY)?;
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
}
