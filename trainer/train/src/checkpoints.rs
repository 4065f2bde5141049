//! Reads checkpoints, along with the language models that they adapt.

use std::path::Path;

use mcnoc_model::{Checkpoint, Pretrained};
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::{Error, Result};

/// Reads a checkpoint. If it adapts a language model that the hub's cache lacks, that is downloaded.
pub fn read_checkpoint(path: &Path, fetch: &FetchSettings) -> Result<Checkpoint> {
    Checkpoint::from_bytes(path, &read_bytes(path)?, |name| open_language_model(name, fetch))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    mcnoc_schemas::io::note_read(path);
    std::fs::read(path).map_err(|cause| Error::reading(path, &cause))
}

pub(crate) fn open_language_model(name: &str, fetch: &FetchSettings) -> Result<Pretrained> {
    Pretrained::open(&mcnoc_download::model_folder(name, "generator.model", fetch)?)
}
