//! Which runs use a store, or a folder of the download cache.

use std::fs;
use std::path::{Path, PathBuf};

use crate::io::{digest, input, output};
use crate::{Error, Layout, Result};

fn folder(shared: &Path) -> PathBuf {
    shared.join(Layout::STATE).join("runs")
}

/// Notes in the folder `shared` that the run in `out` uses it.
pub fn claim(shared: &Path, out: &Path) -> Result<()> {
    let out = std::path::absolute(out).map_err(|cause| Error::reading(out, &cause))?.display().to_string();
    let note = folder(shared).join(&digest::of_bytes(&out)[..20]);
    if note.exists() { Ok(()) } else { output::write(&note, out) }
}

/// The folders of the runs that have claimed `shared`, whether they are still there or not.
pub(super) fn claimants(shared: &Path) -> Vec<PathBuf> {
    let notes = input::files(&folder(shared)).unwrap_or_default();
    notes.iter().filter_map(|note| fs::read_to_string(note).ok()).map(PathBuf::from).collect()
}
