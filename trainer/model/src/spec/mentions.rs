//! The stored part of the model of what deserves a mention.

use mcnoc_schemas::ClassId;
use serde::{Deserialize, Serialize};

/// The number of the regression's inputs.
pub(crate) const FEATURES: usize = 9;

/// The fitted regression, and two statistics of each class over the training images.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct MentionModel {
    pub(crate) weights: [f32; FEATURES],
    /// How far a name's best logit in an image lies above other names', on average.
    pub(crate) name_biases: Vec<f32>,
    /// The log of how often captions named it, over how often the regression expected them to. Jeans are far below 0.
    pub(crate) log_priors: Vec<f32>,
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
            earlier
                .iter()
                .map(|class| class.and_then(|class| values.get(class.0)).map_or(0.0, |&value| value))
                .collect()
        };
        Self { weights: self.weights, name_biases: moved(&self.name_biases), log_priors: moved(&self.log_priors) }
    }
}
