//! What a model's training data left out, which its evaluation must know.

use std::collections::BTreeMap;

use mcnoc_language::WordForms;
use mcnoc_schemas::config::{DatasetKind, DatasetSettings, MissingFeatures, TrainingImages};
use serde::{Deserialize, Serialize};

/// The held-out protocol that a model was trained under. Checkpoints store these fields by name.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Protocol {
    pub(crate) held_out_objects: Vec<String>,
    /// The words that name one of those, where they are not just its name and plural.
    pub(crate) word_forms: BTreeMap<String, Vec<String>>,
    pub(crate) is_synthetic: bool,
}

impl From<&DatasetSettings> for Protocol {
    fn from(settings: &DatasetSettings) -> Self {
        let mut word_forms = settings.forms.clone();
        word_forms.retain(|object, _| settings.held_out.contains(object));
        Self { held_out_objects: settings.held_out.clone(), word_forms, is_synthetic: settings.synthetic }
    }
}

impl Protocol {
    /// Whether the data was the demo's, whose scores are not results.
    pub fn is_synthetic(&self) -> bool {
        self.is_synthetic
    }

    /// Each held-out object, with the words that count as naming it in held-out F1.
    pub fn scored_forms(&self) -> Vec<(String, WordForms)> {
        self.settings().scored_forms()
    }

    pub(crate) fn settings(&self) -> DatasetSettings {
        DatasetSettings {
            held_out: self.held_out_objects.clone(),
            forms: self.word_forms.clone(),
            synthetic: self.is_synthetic,
            kind: DatasetKind::Split,
            train: TrainingImages::Listed,
            test: true,
            missing_features: MissingFeatures::Fail,
        }
    }
}
