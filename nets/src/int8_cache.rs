//! Keeps a model's layers in int8 as files of the download cache. They are mapped, so a start converts and copies
//! nothing, and processes share them.

use std::path::{Path, PathBuf};

use mcnoc_compute::cpu::int8::QuantisedMatrix;
use mcnoc_runner::remembered_hash;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Result, cache_folder};

use crate::weights::map;

/// The folder of one file of weights. Without a download cache there is none.
pub(crate) struct Int8Cache(Option<PathBuf>);

impl Int8Cache {
    pub(crate) fn of_weights(path: &Path) -> Result<Self> {
        let name = format!("{}-{}", remembered_hash(path)?, QuantisedMatrix::LAYOUT_VERSION);
        Ok(Self(cache_folder().ok().map(|cache| cache.join("int8").join(name))))
    }

    /// The layer `name`, which has these inputs and outputs.
    pub(crate) fn matrix(
        &self,
        name: &str,
        [inputs, outputs]: [usize; 2],
        quantise: impl FnOnce() -> QuantisedMatrix,
    ) -> QuantisedMatrix {
        let path = self.0.as_ref().map(|folder| folder.join(name));
        let stored = || QuantisedMatrix::from_bytes(map(path.as_ref()?).ok()?, inputs, outputs);
        stored().unwrap_or_else(|| {
            let matrix = quantise();
            // A cache that cannot be written costs only time.
            _ = path.as_ref().map(|path| output::write(path, matrix.bytes()));
            stored().unwrap_or(matrix)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_is_made_once_and_again_if_its_file_is_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Int8Cache(Some(folder.path().to_owned()));
        let matrix =
            |weight: f32| cache.matrix("fc1", [2, 1], || QuantisedMatrix::new(&[weight, 1.0], 2)).bytes().to_vec();
        let first = matrix(1.0);
        assert!(matrix(2.0) == first);
        output::write(&folder.path().join("fc1"), &first[1..]).unwrap();
        assert!(matrix(2.0) != first);
    }
}
