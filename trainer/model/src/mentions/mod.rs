//! What deserves a mention: the chance that a caption of an image names a class.
//!
//! It is a logistic regression on the evidence for the class, and knows no class by name. It is fitted on the known
//! classes as if each were hidden, with only the detector and the manual to speak for them, so it serves for a class
//! that no caption names too.

mod evidence;
mod fit;

use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;

use crate::spec::{FEATURES, MentionModel, ModelSpec};

pub(crate) use evidence::Evidence;
pub use fit::{MentionFit, NameBiases};

impl MentionModel {
    /// From the evidence alone.
    pub(crate) fn chance_without_prior(&self, evidence: &Evidence, class: ClassId) -> f32 {
        sigmoid(dot(&self.weights, &evidence.features(class)))
    }

    pub(crate) fn chance(&self, evidence: &Evidence, class: ClassId) -> f32 {
        sigmoid(dot(&self.weights, &evidence.features(class)) + self.log_priors[class.0])
    }
}

fn dot(weights: &[f32; FEATURES], features: &[f32; FEATURES]) -> f32 {
    weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum()
}

pub(crate) fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

impl ModelSpec {
    /// Its mention model and that model's evidence in `image`, if it has one and the image has logits. `before` and
    /// `after` are each region's beliefs without the manual and with it.
    pub(crate) fn mention_evidence<'a>(
        &self,
        image: &'a ImageFeatures,
        before: &[Vec<f32>],
        after: &[Vec<f32>],
    ) -> Option<(&MentionModel, Evidence<'a>)> {
        let mentions = self.mentions.as_ref()?;
        Some((mentions, Evidence::new(self, &mentions.name_biases, image, before, after)?))
    }
}
