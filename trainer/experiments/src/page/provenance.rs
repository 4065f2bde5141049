//! Where a run's inputs came from, and how it was set.

use mcnoc_runner::{Manifest, Run};
use mcnoc_schemas::io::input;
use mcnoc_schemas::{Config, Layout, Result};
use serde::Serialize;

/// Hashes are cut to this many digits.
const DIGITS: usize = 12;

#[derive(Default, Serialize)]
pub(crate) struct Provenance {
    version: &'static str,
    /// Each role, and its file.
    sources: Vec<[String; 2]>,
    /// Each stage, the hashes of its inputs, and its counts.
    stages: Vec<[String; 3]>,
    /// The settings that differ from the defaults.
    settings: Vec<[String; 2]>,
}

impl Provenance {
    pub(crate) fn read(run: &Run) -> Result<Self> {
        let sources = run.sources().unwrap_or_default();
        let sources = sources.listed().map(|(role, path)| [role.to_string(), path.display().to_string()]);
        let mut stages = Vec::new();
        for path in input::files(&run.out.path(Layout::MANIFESTS))? {
            if let Some(Manifest { stage, inputs, counts, .. }) =
                Manifest::read(&path).ok().filter(|manifest| manifest.stage != "report")
            {
                let inputs = Vec::from_iter(inputs.iter().map(|(role, hash)| format!("{role} {hash:.DIGITS$}")));
                stages.push([stage, inputs.join("\n"), counts.to_string()]);
            }
        }
        let [current, defaults] = [&run.config, &Config::defaults()?].map(Config::values);
        let settings = current
            .into_iter()
            .filter(|setting| !defaults.contains(setting))
            .map(|(key, value)| [key, value.to_string()]);
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            sources: sources.collect(),
            stages,
            settings: settings.collect(),
        })
    }
}
