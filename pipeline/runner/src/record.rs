//! What an output folder remembers of the commands that built its run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_schemas::config::DEFAULT_PROFILE;
use mcnoc_schemas::io::{input, json, output};
use mcnoc_schemas::{Config, Error, Layout, Result, Split};
use serde::{Deserialize, Serialize};

use crate::Run;
use crate::inputs::Inputs;

const HEADER: &str = "\
# Every setting of this run. A command that is given --out and no --profile starts from them.
# Each stage writes this file anew. What each output was built with is in its manifest.

";

/// The layout of `record/origin.json`.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Origin {
    /// The profile as it was named, or empty if none was.
    pub(crate) profile: String,
    /// The hash of the settings that the profile names. Without one, the profile is known by its name.
    #[serde(default)]
    pub(crate) profile_settings_hash: Option<String>,
    pub(crate) sources: Option<SourcesFile>,
    /// Each `KEY=VALUE` that was laid over the profile, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) overrides: Vec<String>,
    /// The flags of the last `manual build`, by their settings. They hold even where a later command names the profile.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) manual_flags: BTreeMap<String, ManualFlag>,
}

/// Both values are written as TOML.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct ManualFlag {
    pub(crate) value: String,
    /// The value that the setting returns to when a `manual build` leaves the flag out.
    pub(crate) displaced: String,
}

/// Two ways to a `SOURCES` file, of which one outlives a change of folder and the other a move of the whole project.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct SourcesFile {
    given: String,
    absolute: String,
}

impl SourcesFile {
    pub(crate) fn new(path: &Path) -> Self {
        let absolute = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Self { given: path.display().to_string(), absolute: absolute.display().to_string() }
    }

    pub(crate) fn path(&self) -> PathBuf {
        let absolute = Path::new(&self.absolute);
        let is_as_given =
            Path::new(&self.given).canonicalize().is_ok_and(|given| given == absolute || !absolute.exists());
        if is_as_given { self.given.clone().into() } else { absolute.to_owned() }
    }
}

impl Origin {
    /// Reads the record of `out`, if it has one.
    pub(crate) fn read(out: &Layout) -> Result<Option<Self>> {
        let path = out.path(Layout::RECORDED_ORIGIN);
        if !path.exists() || !out.path(Layout::RECORDED_SETTINGS).exists() {
            return Ok(None);
        }
        json::read(&path, "a run's record").map(Some).map_err(|_| {
            Error::input(&path, "the record of this run is damaged", "name its --profile, which writes it anew")
        })
    }

    pub(crate) fn profile_name(&self) -> &str {
        if self.profile.is_empty() { DEFAULT_PROFILE } else { &self.profile }
    }

    /// Writes this origin, and the settings of `run`.
    pub(crate) fn write(&self, run: &Run) -> Result<()> {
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

/// Whether a stage of the pipeline has built anything in `out`.
pub(crate) fn holds_a_run(out: &Layout) -> bool {
    ["classes", "corpus"].iter().any(|stage| out.manifest(stage).exists())
}

/// The settings of the run in `out`: those of its record or, if it has none, those of its manifests.
pub(crate) fn recorded_settings(out: &Layout) -> Result<Option<Config>> {
    let path = out.path(Layout::RECORDED_SETTINGS);
    if path.exists() {
        return Config::from_stored(&path, &input::read_text(&path)?).map(Some);
    }
    if !holds_a_run(out) {
        return Ok(None);
    }
    let is_demo = out.manifest("demo").exists() && !out.path(Layout::SOURCES_LOCK).exists();
    let config = if is_demo { Config::of_profile(DEFAULT_PROFILE)? } else { Config::defaults()? };
    let split = if out.manifest("evaluate-test").exists() { Split::Test } else { Split::Val };
    let run = Run { config, out: out.clone(), sources_file: None };
    Ok(Some(run.as_built(&Inputs::through("evaluate").on(split))?.config))
}
