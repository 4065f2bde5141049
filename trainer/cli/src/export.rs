//! `mcnoc export`: a run's model as one small file to pass on.

use std::path::Path;

use mcnoc_model::checkpoint::{self, Storage};
use mcnoc_schemas::Result;
use serde_json::json;

use crate::trained::Ready;

/// Writes the checkpoint that `run` names to `path`, in half precision and with its threshold inside.
pub fn run(run: &Path, path: &Path) -> Result<()> {
    let Ready { stored, threshold, .. } = Ready::find(run)?;
    checkpoint::save(path, &stored.knowledge, &stored.weights, json!({ "threshold": threshold }), Storage::Float16)
}
