//! The download cache: a folder for each entry of the catalogue, shared by all profiles.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input;
use mcnoc_schemas::{Result, Run, cache_folder};

pub(super) struct Cache(PathBuf);

impl Cache {
    pub(super) fn locate() -> Result<Self> {
        cache_folder().map(Self)
    }

    /// Keeps `mcnoc storage --free` from the download in `folder` while `run` is there. Nothing is ever freed from a
    /// cache that cannot be written.
    pub(super) fn claim(folder: &Path, run: &Run) {
        _ = mcnoc_schemas::runner::claim(folder, run.out.root());
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// Of its file, or of the part that has come.
    pub(super) fn bytes_of(&self, entry: &str) -> u64 {
        let files = input::files(&self.0.join(entry)).unwrap_or_default();
        files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    pub(super) fn path(&self, entry: &str, file: &str) -> PathBuf {
        self.0.join(entry).join(file)
    }
}
