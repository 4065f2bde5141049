//! What a captioner is loaded with, and what it captions with.

use std::path::PathBuf;

use mcnoc_compute::Device;
use mcnoc_schemas::config::{DecodeSettings, FetchSettings, ReasonSettings, lies_in};
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{Config, Error, Result};

/// The sections of settings that say how to caption.
pub const CAPTION_SETTINGS: &[&str] = &["decode", "reason"];
/// The settings that say where the pretrained models come from.
const LOAD_SETTINGS: &[&str] = &["features.model", "generator.model", "fetch"];

/// The assignments among `overrides` that say how to caption.
pub fn caption_overrides(overrides: &[String]) -> Vec<String> {
    let is_for_captions = |text: &&str| text.split_once('=').is_some_and(|(key, _)| lies_in(key, CAPTION_SETTINGS));
    Config::assignments(overrides).filter(is_for_captions).map(str::to_owned).collect()
}

fn defaults() -> Config {
    Config::defaults().expect("the defaults are built in")
}

/// How to load a [`Captioner`](crate::Captioner). Start from the default, and set what you need.
#[derive(Clone, Debug)]
pub struct LoadOptions {
    /// Where to compute.
    pub device: Device,
    /// If there are any, the only novel objects to look for. The model need never have heard of them.
    pub objects: Vec<String>,
    /// Objects to look for beside all that the model knows, as [`UserObject::read_file`] gives them.
    pub added_objects: Vec<UserObject>,
    /// More triplets for the model's manual, as CSV, TSV or Parquet.
    pub manual: Option<PathBuf>,
    /// Whether that manual takes the place of the model's.
    pub only_manual: bool,
    /// A copy of the extractor that the model was trained with, as a folder or a name on the hub.
    pub extractor: Option<String>,
    /// A copy of the model's language model, if it has one, as a folder or a name on the hub.
    pub language_model: Option<String>,
    /// A SigLIP model that checks names and captions against each photo, or `"none"`. Without one, that which the model
    /// was exported with is used.
    pub matcher: Option<String>,
    /// The DINOv2 model that compares a photo with the added objects' examples, in place of `facebook/dinov2-small`.
    pub example_encoder: Option<String>,
    /// How those are downloaded, if they have to be.
    pub fetch: FetchSettings,
    /// Settings of `decode` and `reason`, such as `"decode.threshold=0.3"`, which are laid over the model's own.
    pub overrides: Vec<String>,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            device: Device::Auto,
            objects: Vec::new(),
            added_objects: Vec::new(),
            manual: None,
            only_manual: false,
            extractor: None,
            language_model: None,
            matcher: None,
            example_encoder: None,
            fetch: defaults().fetch,
            overrides: Vec::new(),
        }
    }
}

impl LoadOptions {
    /// The default, with `overrides` of `decode.*`, `reason.*`, `fetch.*`, `features.model` and `generator.model`. Any
    /// other setting is refused.
    pub fn overridden(overrides: &[String]) -> Result<Self> {
        Self::overridden_for("caption", overrides, CAPTION_SETTINGS)
    }

    /// The default, with the `overrides` of a `command` that reads `sections` besides the settings for loading.
    pub fn overridden_for(command: &str, overrides: &[String], sections: &[&str]) -> Result<Self> {
        Config::require_within(overrides, &[sections, LOAD_SETTINGS].concat(), command)?;
        let Config { fetch, features, generator, .. } = Config::overridden(overrides)?;
        if generator.language_model().is_none() && Config::keys_named(None, overrides)?.contains("generator.model") {
            return Err(Error::setting("generator.model", "a trained model keeps its generator", "name another model"));
        }
        Ok(Self {
            overrides: caption_overrides(overrides),
            extractor: Some(features.model).filter(|model| *model != defaults().features.model),
            language_model: generator.language_model().map(str::to_owned),
            fetch,
            ..Self::default()
        })
    }
}

/// How to caption. Start from [`Captioner::options`](crate::Captioner::options), and set what you need.
#[derive(Clone, Debug)]
pub struct CaptionOptions {
    /// The settings `reason.*`.
    pub reason: ReasonSettings,
    /// The settings `decode.*`.
    pub decode: DecodeSettings,
}

impl CaptionOptions {
    pub(crate) fn of(Config { reason, decode, .. }: Config) -> Self {
        Self { reason, decode }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        Config { reason: self.reason.clone(), decode: self.decode.clone(), ..Config::defaults()? }.validate()
    }
}
