//! What an output folder remembers of the command that started its run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::io::{input, json, output};
use crate::{Error, Layout, Result, Run};

const HEADER: &str = "\
# Every setting of this run. A command that is given --out and no --profile starts from them.
# mcnoc writes this file anew with each --profile. What each output was built with is in its manifest.

";

/// The layout of `record/origin.json`.
#[derive(Deserialize, Serialize)]
pub(super) struct Origin {
    /// As it was named, or empty if none was.
    pub(super) profile: String,
    /// Of its settings, without any overrides.
    pub(super) profile_hash: String,
    pub(super) sources: Option<SourcesFile>,
}

/// Two ways to a `SOURCES` file, of which one outlives a change of folder and the other a move of the whole project.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct SourcesFile {
    given: String,
    absolute: String,
}

impl SourcesFile {
    pub(super) fn new(path: &Path) -> Self {
        let absolute = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self { given: path.display().to_string(), absolute: absolute.display().to_string() }
    }

    pub(super) fn path(&self) -> PathBuf {
        let absolute = Path::new(&self.absolute);
        let is_as_given = Path::new(&self.given).canonicalize().is_ok_and(|own| own == absolute || !absolute.exists());
        if is_as_given { self.given.clone().into() } else { absolute.to_owned() }
    }
}

impl Origin {
    /// Nothing, for a folder without a record.
    pub(super) fn read(out: &Layout) -> Result<Option<Self>> {
        let path = out.path(Layout::RECORDED_ORIGIN);
        if !path.exists() || !out.path(Layout::RECORDED_SETTINGS).exists() {
            return Ok(None);
        }
        json::read(&path, "a run's record").map(Some).map_err(|_| {
            Error::input(&path, "the record of this run is damaged", "name its --profile, which writes it anew")
        })
    }

    /// Writes it, and the settings of `run`.
    pub(super) fn write(&self, run: &Run) -> Result<()> {
        let origin = serde_json::to_string_pretty(self).unwrap_or_default() + "\n";
        let settings = HEADER.to_owned() + &run.config.to_toml();
        for (name, text) in [(Layout::RECORDED_SETTINGS, settings), (Layout::RECORDED_ORIGIN, origin)] {
            let path = run.out.path(name);
            if !input::read_text(&path).is_ok_and(|stored| stored == text) {
                output::write(&path, text)?;
            }
        }
        Ok(())
    }
}
