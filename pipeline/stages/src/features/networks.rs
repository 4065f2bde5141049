//! The pretrained networks that a run's settings ask to look at its photos.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcnoc_compute::OpenDevice;
use mcnoc_download::model_folder_with;
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles};
use mcnoc_nets::siglip::Siglip;
use mcnoc_nets::smolvlm::{PhotoEncoder, SmolVlm};
use mcnoc_runner::Run;
use mcnoc_schemas::config::FeatureSettings;
use mcnoc_schemas::{Error, Result};
use mcnoc_vision::{EncoderIdentity, Extractor, Identity, Queries, RegionExtractor};

use super::names;

/// Their files, which have been found or downloaded but not read.
pub(super) struct Networks {
    detector: OwlVitFiles,
    smolvlm: Option<SmolVlm>,
    matcher: Option<PathBuf>,
    pub(super) identity: Identity,
}

impl Networks {
    pub(super) fn find(run: &Run) -> Result<Self> {
        let settings = &run.config.features;
        let fetch = &names::fetch_settings(run);
        let detector = names::model(run)?;
        let mut identity = Identity::new(&detector, settings)?;
        let mut smolvlm = None;
        if settings.photo_tokens {
            let name = &run.config.generator.model;
            let model = SmolVlm::open(&model_folder_with(name, &SmolVlm::FILES, "generator.model", fetch)?)?;
            identity.photo_tokens = Some(EncoderIdentity::new(name, model.weights_file())?);
            smolvlm = Some(model);
        }
        let mut matcher = None;
        if !settings.matcher.is_empty() {
            let folder = model_folder_with(&settings.matcher, &Siglip::FILES, "features.matcher", fetch)?;
            identity.matcher = Some(EncoderIdentity::new(&settings.matcher, &folder.join("model.safetensors"))?);
            matcher = Some(folder);
        }
        Ok(Self { detector, smolvlm, matcher, identity })
    }

    /// Reads their weights. The detector looks for `names`.
    pub(super) fn load(&self, settings: &FeatureSettings, names: &[String], device: &OpenDevice) -> Result<Extractor> {
        let queries =
            Queries { names: names.to_vec(), vectors: NameEncoder::load(&self.detector, device)?.vectors(names) };
        Ok(Extractor {
            detector: RegionExtractor::load(&self.detector, settings, queries, device)?,
            photo_encoder: self.smolvlm.as_ref().map(|model| PhotoEncoder::load(model, device)).transpose()?,
            matcher: self.matcher.as_ref().map(|folder| Siglip::load(folder, device).map(Arc::new)).transpose()?,
        })
    }
}

/// Fails unless the features at `path`, which come from `extractor`, have all that `settings` ask to be stored.
pub(super) fn require_asked_parts(settings: &FeatureSettings, extractor: &str, path: &Path) -> Result<()> {
    let identity = Identity::parse(extractor);
    let (photo_tokens, matcher) =
        identity.map(|identity| (identity.photo_tokens, identity.matcher)).unwrap_or_default();
    let lacking = match (photo_tokens, matcher) {
        (None, _) if settings.photo_tokens => "photo tokens, which features.photo_tokens",
        (_, None) if !settings.matcher.is_empty() => "vectors of a matcher, which features.matcher",
        _ => return Ok(()),
    };
    let remedy =
        "name the photos in SOURCES in place of these features, or extract them again with this run's settings";
    Err(Error::input(path, format!("these features have no {lacking} asks for"), remedy))
}
