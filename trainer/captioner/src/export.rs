//! Writes a run's model as one small file that a captioner can load.

use std::path::Path;

use mcnoc_compute::OpenDevice;
use mcnoc_schemas::io::Reads;
use mcnoc_schemas::{Config, Result};

use crate::checkpoints::open_language_model;
use crate::matcher::{ClassMatcher, NO_MATCHER};
use crate::options::CAPTION_SETTINGS;
use crate::trained::{ModelSource, Trained};

/// What an exported model carries for a captioner, beside what its source has. Start from the default.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// Overrides of `decode.*` and `reason.*`, such as `"decode.samples=64"`.
    pub overrides: Vec<String>,
    /// A SigLIP model, as a folder or a name on the hub, or `"none"`.
    pub matcher: Option<String>,
}

/// Writes the model of `source` to `path`, in half precision and with its threshold inside.
pub fn export(source: &ModelSource, path: &Path, options: &ExportOptions) -> Result<()> {
    Config::require_within(&options.overrides, CAPTION_SETTINGS, "export")?;
    let config = Config::overridden(&options.overrides)?;
    let reads = Reads::watch();
    let mut trained = Trained::open(source, |name| open_language_model(name, &config.fetch))?;
    trained.add_overrides(&options.overrides)?;
    let Trained { model, mut extras, .. } = trained;
    let classes = model.spec().classes();
    let load = |name: &String| {
        ClassMatcher::load(name, classes, &[], extras.name_vectors.clone(), &config.fetch, &OpenDevice::CPU)
    };
    let matcher = options
        .matcher
        .as_ref()
        .or(extras.matcher.as_ref())
        .filter(|&name| name != NO_MATCHER)
        .map(load)
        .transpose()?;
    if matcher.as_ref().is_none_or(|matcher| !matcher.is_the_models_own) {
        extras.examples.iter_mut().for_each(|(_, vectors)| vectors.matched.clear());
    }
    reads.refuse_to_replace(path)?;
    extras.with_matcher(matcher.as_ref(), classes).write(model, path)
}
