//! The sizes and switches that a model is built with.

use mcnoc_schemas::config::{ClassWeights, MaskedWords, ModelSettings};
use serde::{Deserialize, Serialize};

/// A model's sizes and switches. Checkpoints store these fields by name, so they stay when a setting is renamed.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Architecture {
    pub(crate) embedding_width: usize,
    /// Of the generator's hidden states.
    pub(crate) hidden_width: usize,
    pub(crate) attention_width: usize,
    /// Of the generator's encoded regions.
    pub(crate) region_width: usize,
    pub(crate) geometry_width: usize,
    /// Of the map from class names to rows of W (Eq. 2).
    pub(crate) class_rank: usize,
    /// Whether W has a free row for each class, as the paper prints it.
    pub(crate) has_literal_classes: bool,
    pub(crate) has_tags: bool,
    /// Whether training replaces the names of masked classes by those of their nearest known ones.
    pub(crate) has_stand_ins: bool,
    /// The share of training captions in which a name becomes a slot. At 0 there is no copy mechanism.
    pub(crate) copy_probability: f64,
    /// A word or a class that fewer training captions have is unknown.
    pub(crate) least_count: u64,
    pub(crate) longest_caption: usize,
}

impl From<&ModelSettings> for Architecture {
    fn from(settings: &ModelSettings) -> Self {
        Self {
            embedding_width: settings.embedding,
            hidden_width: settings.hidden,
            attention_width: settings.attention,
            region_width: settings.projection,
            geometry_width: settings.geometry,
            class_rank: settings.class_rank,
            has_literal_classes: settings.class_weights == ClassWeights::Literal,
            has_tags: settings.tags,
            has_stand_ins: settings.masked_words == MaskedWords::StandIn,
            copy_probability: settings.copy_share,
            least_count: settings.min_word_count,
            longest_caption: settings.max_words,
        }
    }
}

impl Architecture {
    /// For fine-tuning: the same layers, which read captions as `settings` say.
    #[must_use]
    pub fn with_text_settings(&self, settings: &ModelSettings) -> Self {
        let Self { has_stand_ins, least_count, longest_caption, .. } = settings.into();
        Self { has_stand_ins, least_count, longest_caption, ..self.clone() }
    }

    /// The settings that give it.
    pub(crate) fn settings(&self, masked_classes: usize) -> ModelSettings {
        ModelSettings {
            embedding: self.embedding_width,
            hidden: self.hidden_width,
            attention: self.attention_width,
            projection: self.region_width,
            class_weights: if self.has_literal_classes { ClassWeights::Literal } else { ClassWeights::Names },
            class_rank: self.class_rank,
            geometry: self.geometry_width,
            min_word_count: self.least_count,
            max_words: self.longest_caption,
            masked_classes,
            masked_words: if self.has_stand_ins { MaskedWords::StandIn } else { MaskedWords::Seen },
            copy_share: self.copy_probability,
            tags: self.has_tags,
        }
    }
}
