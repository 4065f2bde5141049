//! The download cache: a folder for each entry of the catalogue, shared by all profiles.

use std::path::{Path, PathBuf};

use mcnoc_runner::folder_size;
use mcnoc_runner::{Run, claim};
use mcnoc_schemas::{Layout, Result, Sources, cache_folder};

pub(super) struct Cache(PathBuf);

impl Cache {
    pub(super) fn locate() -> Result<Self> {
        cache_folder().map(Self)
    }

    /// Keeps `mcnoc storage --free` from the download in `folder` while `run` or its lock file needs it. Nothing is ever
    /// freed from a cache that cannot be written.
    pub(super) fn claim(folder: &Path, run: &Run) {
        let lock = Some(Path::new(&run.config.fetch.lock)).filter(|lock| !lock.as_os_str().is_empty());
        lock.into_iter().chain([run.out.root()]).for_each(|claimant| _ = claim(folder, claimant));
    }

    /// Claims for `run` each download that its `local` sources name where it lies in the cache.
    pub(super) fn claim_named(&self, local: &Sources, run: &Run) {
        let Ok(cache) = self.0.canonicalize() else { return };
        for path in local.listed().flat_map(|(_, path)| path.canonicalize()) {
            let folders = path.ancestors().take_while(|&folder| folder != cache && folder.starts_with(&cache));
            folders.filter(|folder| folder.join(Layout::STATE).exists()).for_each(|folder| Self::claim(folder, run));
        }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// The bytes of its file, or of the part that has come.
    pub(super) fn bytes_of(&self, entry: &str) -> u64 {
        folder_size(&self.0.join(entry))
    }

    pub(super) fn path(&self, entry: &str, file: &str) -> PathBuf {
        self.0.join(entry).join(file)
    }
}
