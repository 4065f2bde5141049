//! Remembers what a pretrained model made of the user's photos and names, so that many objects load in a moment.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{output, sha256};
use mcnoc_schemas::runner::remembered_hash;
use mcnoc_schemas::{Result, cache_folder};

/// A folder of the download cache, for one model's weights. Without one, everything is made anew.
#[derive(Default)]
pub(crate) struct VectorCache(Option<PathBuf>);

impl VectorCache {
    pub(crate) fn of_model(folder: &Path) -> Result<Self> {
        let weights = remembered_hash(&folder.join("model.safetensors"))?;
        Ok(Self(cache_folder().ok().map(|cache| cache.join("vectors").join(weights))))
    }

    /// The vector of `content`, which is a text or a photo's hash.
    pub(crate) fn vector(&self, content: &str, make: impl FnOnce() -> Result<Vec<f32>>) -> Result<Vec<f32>> {
        let Some(path) = self.0.as_ref().map(|folder| folder.join(sha256(content))) else { return make() };
        if let Some(stored) = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(stored);
        }
        let vector = make()?;
        // A cache that cannot be written costs only time.
        _ = output::write(&path, serde_json::json!(vector).to_string());
        Ok(vector)
    }
}
