//! The sizes and switches that a model is built with.

use mcnoc_nets::Pretrained;
use mcnoc_schemas::config::{ClassWeights, GeneratorSettings, MaskedWords, ModelSettings, ObjectSettings};
use serde::{Deserialize, Serialize};

/// A model's sizes and switches. Checkpoints store these fields by name, so they stay when a setting is renamed.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Architecture {
    pub(crate) embedding_width: usize,
    /// The width of the generator's hidden states.
    pub(crate) hidden_width: usize,
    pub(crate) attention_width: usize,
    /// The width of the generator's encoded regions.
    pub(crate) region_width: usize,
    pub(crate) geometry_width: usize,
    /// The rank of the map from class names to rows of W (Eq. 2).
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
    /// The template generator, unless that is UpDown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) language_model: Option<AdaptedModel>,
    /// Whether a novel name bars the words that its region was mistaken for, and agrees in number.
    #[serde(default)]
    pub(crate) names_take_place: bool,
    /// Whether unseen classes keep the detector's logits, and seen ones are anchored to those.
    #[serde(default)]
    pub(crate) is_calibrated: bool,
    /// Whether δ of Eq. 5 grows with how often a triplet is said.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) weighs_by_count: bool,
}

/// A pretrained language model, and how it is adapted and prompted.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct AdaptedModel {
    /// Its name on the hub, or its folder.
    pub(crate) name: String,
    pub(crate) fingerprint: String,
    /// Whether only its sizes and tokens are used.
    #[serde(default)]
    pub(crate) has_random_weights: bool,
    pub(crate) adapter_rank: usize,
    pub(crate) shown_regions: usize,
    pub(crate) has_triplets: bool,
    pub(crate) swap_probability: f64,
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
            language_model: None,
            names_take_place: false,
            is_calibrated: false,
            weighs_by_count: false,
        }
    }
}

impl Architecture {
    /// With `pretrained`, which `settings` name, as its template generator.
    #[must_use]
    pub fn with_language_model(self, settings: &GeneratorSettings, pretrained: &Pretrained) -> Self {
        let adapted = AdaptedModel {
            name: settings.model.clone(),
            fingerprint: pretrained.fingerprint().to_owned(),
            has_random_weights: settings.random_weights,
            adapter_rank: settings.adapter_rank,
            shown_regions: settings.regions,
            has_triplets: settings.triplets,
            swap_probability: settings.swap_share,
        };
        Self { language_model: Some(adapted), ..self }
    }

    /// With the rules of reasoning that `settings` ask for. They add no weights.
    #[must_use]
    pub fn with_object_settings(self, settings: &ObjectSettings) -> Self {
        let is_calibrated = settings.calibrate && self.may_use_detector_logits();
        Self { names_take_place: settings.take_place, is_calibrated, weighs_by_count: settings.weigh_by_count, ..self }
    }

    /// Whether calibration and learned mentions apply. They read the detector's logits, which would hide what the
    /// literal W is there to show: how the paper's own unary fares on unseen classes.
    pub fn may_use_detector_logits(&self) -> bool {
        !self.has_literal_classes
    }

    /// The name or the folder of its pretrained language model, if it has one.
    pub fn language_model(&self) -> Option<&str> {
        self.language_model.as_ref().map(|model| &*model.name)
    }

    /// Whether it has a language model, but with random weights in place of the pretrained ones.
    pub fn has_random_weights(&self) -> bool {
        self.language_model.as_ref().is_some_and(|model| model.has_random_weights)
    }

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
