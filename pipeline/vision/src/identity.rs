//! What made a table's features, so that a model is never given others than it was trained on.

use std::fmt;
use std::path::Path;

use mcnoc_nets::owlvit::OwlVitFiles;
use mcnoc_runner::remembered_hash;
use mcnoc_schemas::Result;
use mcnoc_schemas::config::FeatureSettings;
use serde::{Deserialize, Serialize};

/// What made a table's features. Its text is the table's metadata `extractor`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Identity {
    model: String,
    side: usize,
    regions: usize,
    nms_iou: f64,
    /// The SHA-256 of the weights, if the table states it.
    #[serde(default)]
    weights: Option<String>,
    /// What the networks computed in. A table that does not say is of f32.
    #[serde(default)]
    pub precision: Option<String>,
    /// What made the photo tokens, if there are any.
    #[serde(default)]
    pub photo_tokens: Option<EncoderIdentity>,
    /// What made the matcher's vectors, if there are any.
    #[serde(default)]
    pub matcher: Option<EncoderIdentity>,
}

/// A pretrained model that has looked at the photos, beside the detector.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct EncoderIdentity {
    /// Its name on the hub, or its folder.
    pub model: String,
    /// The SHA-256 of its weights.
    weights: String,
}

impl EncoderIdentity {
    /// The identity of the model of that name, whose weights are in the file `weights`.
    pub fn new(model: &str, weights: &Path) -> Result<Self> {
        Ok(Self { model: model.to_owned(), weights: remembered_hash(weights)? })
    }

    /// Whether the file `weights` holds this model, under whatever name.
    pub fn is_of(&self, weights: &Path) -> Result<bool> {
        Ok(self.weights == remembered_hash(weights)?)
    }
}

impl Identity {
    /// The identity of the features that `files` give under `settings`.
    pub fn new(files: &OwlVitFiles, settings: &FeatureSettings) -> Result<Self> {
        let FeatureSettings { side, regions, nms_iou, .. } = *settings;
        Ok(Self {
            model: files.name.clone(),
            side,
            regions,
            nms_iou,
            weights: Some(remembered_hash(&files.weights)?),
            precision: None,
            photo_tokens: None,
            matcher: None,
        })
    }

    /// Whether `files` give such features. Their weights are read only if it has a hash to hold them to.
    pub fn is_of(&self, files: &OwlVitFiles) -> Result<bool> {
        let hash = self.weights.as_ref().map(|_| remembered_hash(&files.weights)).transpose()?;
        Ok(self.model == files.name && self.weights == hash)
    }

    /// Nothing if `extractor` names features from elsewhere.
    pub fn parse(extractor: &str) -> Option<Self> {
        serde_json::from_str(extractor).ok()
    }

    /// `others`, changed so that they give such features.
    pub fn settings(&self, others: &FeatureSettings) -> FeatureSettings {
        FeatureSettings {
            model: self.model.clone(),
            side: self.side,
            regions: self.regions,
            nms_iou: self.nms_iou,
            ..others.clone()
        }
    }
}

/// Spaced as Python's `json.dumps` does, so that features made with transformers can carry the same text.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, side, regions, nms_iou, weights, precision, photo_tokens, matcher } = self;
        let mut rest = weights.as_ref().map(|hash| format!(r#", "weights": "{hash}""#)).unwrap_or_default();
        rest.extend(precision.as_ref().map(|name| format!(r#", "precision": {}"#, serde_json::json!(name))));
        for (key, encoder) in [("photo_tokens", photo_tokens), ("matcher", matcher)] {
            rest.extend(encoder.as_ref().map(|encoder| format!(r#", "{key}": {}"#, serde_json::json!(encoder))));
        }
        write!(
            f,
            r#"{{"model": {}, "side": {side}, "regions": {regions}, "nms_iou": {nms_iou:?}{rest}}}"#,
            serde_json::json!(model)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_comes_back_from_its_text() {
        let text = r#"{"model": "a/b", "side": 576, "regions": 20, "nms_iou": 0.5}"#;
        assert_eq!(Identity::parse(text).unwrap().to_string(), text);
        assert_eq!(Identity::parse(r#"{"imported": "vinvl"}"#), None);
    }
}
