//! Moves a stage's finished outputs into place, and loses no file that it did not write.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Result};
use tracing::warn;

use crate::hashes::Hashes;

/// Under `OUT`: the files that lay where a stage writes, and that its manifest did not vouch for.
const SET_ASIDE: &str = "set-aside";

/// A stage's scratch folder. Its name is fixed, so the next run clears what a killed one left.
pub(crate) struct Staging(PathBuf);

impl Staging {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        if path.exists() {
            fs::remove_dir_all(&path).map_err(|cause| Error::writing(&path, cause))?;
        }
        fs::create_dir_all(&path).map_err(|cause| Error::writing(&path, cause))?;
        Ok(Self(path))
    }

    /// The folder that the work writes into.
    pub(crate) fn new_outputs(&self) -> PathBuf {
        self.0.join("new")
    }

    /// Moves the output `name` into `out`. Of what lies there, only `replaceable` files and exact copies are lost.
    pub(crate) fn publish(&self, name: &str, out: &Path, replaceable: &HashSet<PathBuf>) -> Result<()> {
        let target = out.join(name);
        output::create_parent(&target)?;
        self.set_aside(name.as_ref(), out, replaceable)?;
        if target.is_dir() || target.is_symlink() {
            let old = self.0.join("old").join(name);
            output::create_parent(&old)?;
            fs::rename(&target, old).map_err(|cause| Error::writing(&target, cause))?;
        }
        fs::rename(self.new_outputs().join(name), &target).map_err(|cause| Error::writing(&target, cause))
    }

    /// Moves away each file at or below `name` that would be lost. A link is only ever unlinked.
    fn set_aside(&self, name: &Path, out: &Path, replaceable: &HashSet<PathBuf>) -> Result<()> {
        let path = out.join(name);
        let failed = |cause| Error::writing(&path, cause);
        if path.is_symlink() || !path.exists() || replaceable.contains(&path) {
            return Ok(());
        }
        if path.is_dir() {
            let entries = path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed)?;
            return entries
                .iter()
                .try_for_each(|entry| self.set_aside(&name.join(entry.file_name()), out, replaceable));
        }
        let hash = |path: &Path| Hashes { cache: None }.of_path(path).ok();
        if path.is_file() && hash(&self.new_outputs().join(name)).is_some_and(|new| Some(new) == hash(&path)) {
            return Ok(());
        }
        let first = out.join(SET_ASIDE).join(name);
        let others = (2..).map(|copy| first.with_added_extension(copy.to_string()));
        let free = [first.clone()].into_iter().chain(others).find(|place| !place.exists()).unwrap_or_default();
        output::create_parent(&free)?;
        fs::rename(&path, &free).map_err(failed)?;
        warn!("{} is not what mcnoc wrote there, so it was moved to {}", path.display(), free.display());
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
