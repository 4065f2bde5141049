//! Remembers what a pretrained model made of the user's photos and names, so that many objects load in a moment.

use std::path::PathBuf;

use mcnoc_compute::OpenDevice;
use mcnoc_runner::remembered_hash;
use mcnoc_schemas::fault::require_no_fault;
use mcnoc_schemas::io::{output, sha256};
use mcnoc_schemas::{Result, cache_folder};

/// Texts are encoded and saved this many at a time, so that a start that is stopped loses little.
const TEXTS_AT_ONCE: usize = 256;

/// A folder of the download cache, for one model. Without one, everything is made anew.
#[derive(Default)]
pub(crate) struct VectorCache(Option<PathBuf>);

impl VectorCache {
    /// The cache of the model that consists of `files`, in the precision of `device`.
    pub(crate) fn of_model(files: impl IntoIterator<Item = PathBuf>, device: &OpenDevice) -> Result<Self> {
        let hashes = files.into_iter().map(|file| remembered_hash(&file)).collect::<Result<String>>()?;
        let hashes = hashes + device.frozen_precision().name();
        Ok(Self(cache_folder().ok().map(|cache| cache.join("vectors").join(sha256(hashes)))))
    }

    /// The vector of the photo with that `hash`.
    pub(crate) fn of_photo(&self, hash: &str, encode: impl FnOnce() -> Result<Vec<f32>>) -> Result<Vec<f32>> {
        self.read(hash).map_or_else(|| encode().and_then(|vector| self.keep(hash, vector)), Ok)
    }

    /// The vector of each of `texts`.
    pub(crate) fn of_texts(
        &self,
        texts: &[String],
        encode: impl Fn(&[String]) -> Vec<Vec<f32>>,
    ) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::from_iter(texts.iter().map(|text| self.read(text)));
        let missing = Vec::from_iter((0..texts.len()).filter(|&index| vectors[index].is_none()));
        for batch in missing.chunks(TEXTS_AT_ONCE) {
            let encoded = encode(&Vec::from_iter(batch.iter().map(|&index| texts[index].clone())));
            for (&index, vector) in batch.iter().zip(encoded) {
                vectors[index] = Some(self.keep(&texts[index], vector)?);
            }
        }
        Ok(vectors.into_iter().flatten().collect())
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        self.0.as_ref().map(|folder| folder.join(sha256(key)))
    }

    fn read(&self, key: &str) -> Option<Vec<f32>> {
        serde_json::from_slice(&std::fs::read(self.path(key)?).ok()?).ok()
    }

    fn keep(&self, key: &str, vector: Vec<f32>) -> Result<Vec<f32>> {
        require_no_fault()?;
        // A cache that cannot be written costs only time.
        _ = self.path(key).map(|path| output::write(&path, serde_json::json!(vector).to_string()));
        Ok(vector)
    }
}
