//! What a captioner is loaded with, and what it captions with.

use std::path::PathBuf;

use mcnoc_compute::Device;
use mcnoc_schemas::config::{DecodeSettings, FetchSettings, NovelObjects, ReasonSettings};
use mcnoc_schemas::{Config, Result};

fn defaults() -> Config {
    Config::defaults().expect("the defaults are built in")
}

/// How to load a [`Captioner`](crate::Captioner). Start from the default, and set what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Where to compute.
    pub device: Device,
    /// If there are any, the only novel objects to look for. The model need never have heard of them.
    pub objects: Vec<String>,
    /// More triplets for the model's manual, as CSV, TSV or Parquet.
    pub manual: Option<PathBuf>,
    /// Whether that manual takes the place of the model's.
    pub only_manual: bool,
    /// A copy of the extractor that the model was trained with, as a folder or a name on the hub.
    pub extractor: Option<String>,
    /// How the extractor is downloaded, if it has to be.
    pub fetch: FetchSettings,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            device: Device::Auto,
            objects: Vec::new(),
            manual: None,
            only_manual: false,
            extractor: None,
            fetch: defaults().fetch,
        }
    }
}

/// How to caption. By default any class that the template cannot name may be put in, at the model's own threshold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CaptionOptions {
    /// The settings `reason.*`.
    pub reason: ReasonSettings,
    /// The settings `decode.*`.
    pub decode: DecodeSettings,
}

impl Default for CaptionOptions {
    fn default() -> Self {
        let Config { reason, decode, .. } = defaults();
        Self { reason: ReasonSettings { objects: NovelObjects::Unseen, ..reason }, decode }
    }
}

impl CaptionOptions {
    pub(super) fn validate(&self) -> Result<()> {
        Config { reason: self.reason.clone(), decode: self.decode.clone(), ..Config::defaults()? }.validate()
    }
}
