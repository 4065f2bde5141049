//! Which runs and lock files use a store, or a folder of the download cache.

use std::fs;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{digest, input, output};
use mcnoc_schemas::{Error, Layout, Result};

/// An output folder or a lock file that has claimed something.
pub(crate) enum Claimant {
    Present(PathBuf),
    /// It may have been deleted, but it may as well have been moved, or lie on a disk that is not mounted.
    Missing(PathBuf),
}

fn notes_folder(shared: &Path) -> PathBuf {
    shared.join(Layout::STATE).join("runs")
}

/// Notes in the folder `shared` that `claimant`, an output folder or a lock file, uses it.
pub fn claim(shared: &Path, claimant: &Path) -> Result<()> {
    let absolute = std::path::absolute(claimant).map_err(|cause| Error::reading(claimant, &cause))?;
    let text = absolute.display().to_string();
    let note = notes_folder(shared).join(&digest::of_bytes(&text)[..20]);
    if note.exists() { Ok(()) } else { output::write(&note, text) }
}

/// All that have claimed `shared`.
pub(crate) fn claimants(shared: &Path) -> Vec<Claimant> {
    let notes = input::files(&notes_folder(shared)).unwrap_or_default();
    let paths = notes.iter().filter_map(|note| fs::read_to_string(note).ok()).map(PathBuf::from);
    paths.map(|path| if path.exists() { Claimant::Present(path) } else { Claimant::Missing(path) }).collect()
}
