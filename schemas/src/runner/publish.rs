//! Moves a stage's finished outputs into place, and loses no file that it did not write.

use std::fs;
use std::path::{Path, PathBuf};

use tracing::warn;

use crate::io::output;
use crate::{Error, Result};

/// Under `OUT`: the user's own files that lay in a folder which a stage replaced.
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

    pub(crate) fn publish(&self, name: &str, out: &Path) -> Result<()> {
        let target = out.join(name);
        output::create_parent(&target)?;
        if target.is_dir() {
            self.set_aside(name.as_ref(), out)?;
            let old = self.0.join("old").join(name);
            output::create_parent(&old)?;
            fs::rename(&target, old).map_err(|cause| Error::writing(&target, cause))?;
        }
        fs::rename(self.new_outputs().join(name), &target).map_err(|cause| Error::writing(&target, cause))
    }

    /// Moves away whatever lies in `folder` under a name that the stage does not use. A link is only ever unlinked.
    fn set_aside(&self, folder: &Path, out: &Path) -> Result<()> {
        let path = out.join(folder);
        if path.is_symlink() {
            return Ok(());
        }
        let failed = |cause| Error::writing(&path, cause);
        for entry in path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed)? {
            let name = folder.join(entry.file_name());
            if entry.file_type().map_err(failed)?.is_dir() {
                self.set_aside(&name, out)?;
            } else if !self.new_outputs().join(&name).exists() && !is_a_part(&entry.file_name().to_string_lossy()) {
                let first = out.join(SET_ASIDE).join(&name);
                let others = (2..).map(|copy| first.with_added_extension(copy.to_string()));
                let free = [first.clone()].into_iter().chain(others).find(|place| !place.exists()).unwrap_or_default();
                output::create_parent(&free)?;
                fs::rename(entry.path(), &free).map_err(failed)?;
                warn!("{} is no output, so it was moved to {}", entry.path().display(), free.display());
            }
        }
        Ok(())
    }
}

/// An earlier run may have had more parts.
pub(super) fn is_a_part(file: &str) -> bool {
    let number = file.strip_prefix("part-").and_then(|rest| rest.strip_suffix(".parquet"));
    number.is_some_and(|number| number.len() == 5 && number.parse::<u32>().is_ok())
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
