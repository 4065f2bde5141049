//! The threshold that evaluation chose for a run's checkpoint.

use std::path::{Path, PathBuf};

use mcnoc_runner::{Manifest, remembered_hash};
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Layout, Result};
use serde::{Deserialize, Serialize};

/// The layout of `run/calibration.json`.
#[derive(Deserialize, Serialize)]
pub struct Calibration {
    /// The score that a novel object needs.
    pub threshold: f64,
    /// The SHA-256 of the checkpoint that it was chosen for.
    #[serde(default)]
    pub checkpoint: Option<String>,
    /// For each fold of val, the threshold that the other folds give.
    #[serde(default)]
    pub fold_thresholds: Vec<f64>,
    /// Each threshold tried, and the mean F1 of the objects on val if every object above it is named.
    pub curve: Vec<(f64, f64)>,
}

/// The threshold that lies beside a run's checkpoint.
pub(crate) enum StoredThreshold {
    Absent,
    Current(f64),
    /// The calibration at this path was chosen for another model.
    Stale(PathBuf),
}

impl Calibration {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        json::read(path, "a calibration")
    }

    /// What the calibration beside `checkpoint` has for that model.
    pub(crate) fn beside(checkpoint: &Path) -> Result<StoredThreshold> {
        let path = checkpoint.with_file_name(Path::new(Layout::CALIBRATION).file_name().unwrap_or_default());
        if !path.exists() {
            return Ok(StoredThreshold::Absent);
        }
        let calibration = Self::read(&path)?;
        // A calibration without the hash has it in its manifest.
        let manifest = Layout::new(&path.with_file_name("..")).manifest("calibrate");
        let chosen_for = calibration.checkpoint.or_else(|| Manifest::read(&manifest).ok()?.inputs.remove("checkpoint"));
        if let Some(hash) = chosen_for
            && hash != remembered_hash(checkpoint)?
        {
            return Ok(StoredThreshold::Stale(path));
        }
        Ok(StoredThreshold::Current(calibration.threshold))
    }
}
