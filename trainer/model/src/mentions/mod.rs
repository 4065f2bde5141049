//! What deserves a mention: the chance that a caption of an image names a class.
//!
//! It is a logistic regression on the evidence for the class, and knows no class by name. It is fitted on the known
//! classes as if each were hidden, with only the detector and the manual to speak for them, so it serves for a class
//! that no caption names too.

mod evidence;
mod fit;

use mcnoc_schemas::ClassId;
use serde::{Deserialize, Serialize};

pub(crate) use evidence::{Evidence, FEATURES};
pub use fit::{MentionFit, NameBiases};

/// The fitted regression, and two statistics of each class over the training images.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct MentionModel {
    weights: [f32; FEATURES],
    /// How far a name's best logit in an image lies above other names', on average.
    pub(crate) name_biases: Vec<f32>,
    /// The log of how often captions named it, over how often the regression expected them to. Jeans are far below 0.
    log_priors: Vec<f32>,
}

impl MentionModel {
    pub(crate) fn fits(&self, classes: usize) -> bool {
        self.name_biases.len() == classes && self.log_priors.len() == classes
    }

    /// For a class of which the training images say nothing.
    pub(crate) fn add_class(&mut self) {
        self.name_biases.push(0.0);
        self.log_priors.push(0.0);
    }

    /// For another class table. `earlier` has each of its classes' ids in this one's, if it has one.
    #[must_use]
    pub fn for_classes(&self, earlier: &[Option<ClassId>]) -> Self {
        let moved = |values: &[f32]| {
            earlier.iter().map(|class| class.and_then(|class| values.get(class.0)).map_or(0.0, |&own| own)).collect()
        };
        Self { weights: self.weights, name_biases: moved(&self.name_biases), log_priors: moved(&self.log_priors) }
    }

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
