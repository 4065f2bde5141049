//! The range of each setting.

use std::ops::RangeInclusive;

use super::{Config, DatasetKind, ModelSettings, NovelObjects, Threshold, TrainingImages};
use crate::io::require_memory;
use crate::table::MOST_REGIONS;
use crate::{Error, Result};

/// Far above any useful size, and low enough that no product of sizes overflows.
const LARGEST_SIZE: f64 = 16_384.0;
const LARGEST_COUNT: f64 = 1e9;

fn within(key: &str, value: f64, range: RangeInclusive<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let remedy = format!("choose a value from {} to {}", range.start(), range.end());
    Err(Error::setting(key, format!("{value} is out of range"), remedy))
}

impl Config {
    /// Checks the range of each setting. Settings that were loaded have passed, so this is for those changed since.
    pub fn validate(&self) -> Result<()> {
        macro_rules! check {
            ($range:expr => $($($key:ident).+),+) => {$(
                within(&[$(stringify!($key)),+].join("."), self.$($key).+ as f64, $range)?;
            )+};
        }
        check!(1.0..=LARGEST_SIZE =>
            manual.relations, model.embedding, model.hidden, model.attention, model.projection, model.class_rank,
            model.geometry, model.max_words, train.batch_images, reason.top_classes, decode.beam, decode.positions,
            decode.donors, decode.batch_images, fetch.attempts, fetch.connections_per_host, parser.runs,
            text.batch, generator.adapter_rank, accumulation.parts, classes.suggestions);
        check!(1.0..=MOST_REGIONS as f64 => features.regions);
        check!(1.0..=2048.0 => features.side);
        check!(0.001..=LARGEST_SIZE => fetch.first_wait, fetch.longest_wait, fetch.stall);
        check!(0.0..=LARGEST_SIZE => parser.neural_epochs, model.masked_classes, reason.iterations, decode.samples, generator.regions, recipe.own_relations);
        check!(1.0..=4.0 => reason.most_objects);
        check!(2.0..=LARGEST_SIZE => train.critic_samples);
        check!(1.0..=LARGEST_COUNT =>
            demo.train_images, demo.val_images, demo.test_images, corpus.sentences_per_part, shards.images_per_shard,
            features.images_per_part, model.min_word_count, train.epochs, train.shuffle_buffer, train.reasoning_epochs, train.checkpoint_steps);
        check!(0.0..=LARGEST_COUNT =>
            train.steps, train.critic_epochs, train.critic_rate, train.patience, train.template_weight, train.reasoning_weight, train.position_weight,
            train.template.learning_rate, train.template.weight_decay, train.reasoning.learning_rate,
            train.reasoning.weight_decay, decode.position_weight, decode.repeat_penalty);
        check!(0.001..=LARGEST_COUNT => train.clip_norm);
        check!(0.0..=1.0 => manual.fraction, corpus.max_rejects, features.nms_iou, features.max_rejects, train.detector_labels, decode.sample_floor);
        check!(0.0..=1.0 => decode.novel_share, decode.known_share, generator.swap_share);
        check!(0.0..=1.0 => reason.common_share, sample.triplet_fraction, detector.name_blur);
        check!(0.0..=100.0 => detector.noise);
        check!(0.0..=LARGEST_COUNT => sample.objects, sample.triplets, monitor.every);
        check!(1.0..=LARGEST_COUNT => monitor.images);
        check!(0.01..=1.0 => shards.min_iou);
        check!(0.0..=0.95 => train.dropout, train.feature_dropout, model.copy_share);
        check!(0.0..=4.0 => decode.length_penalty, reason.size_power);
        if let Threshold::Fixed(threshold) = self.decode.threshold {
            within("decode.threshold", threshold, 0.0..=1.0)?;
        }
        if self.sample.triplets > 0 && self.sample.triplet_fraction < 1.0 {
            return Err(Error::setting("sample.triplets", "sample.triplet_fraction is set too", "give one of the two"));
        }
        if self.corpus.sources.is_empty() {
            let remedy = "name a source. For a run without a manual, set manual.control=empty";
            return Err(Error::setting("corpus.sources", "the list is empty", remedy));
        }
        Ok(())
    }

    /// Fails if a new UpDown of these sizes cannot be trained in this machine's memory. It counts the LSTMs alone, each
    /// weight with its gradient and Adam's two moments.
    pub fn require_memory_for_model(&self) -> Result<()> {
        let ModelSettings { embedding, hidden, projection, attention, .. } = self.model;
        let weights = 4 * hidden * (4 * hidden + 2 * projection + embedding) + attention * (hidden + projection);
        let sizes = [(2 * hidden, "model.hidden"), (projection, "model.projection"), (embedding, "model.embedding")];
        let (_, key) = sizes.into_iter().max().unwrap_or_default();
        let is_new = self.generator.language_model().is_none() && self.train.init_from.is_empty();
        if is_new { require_memory(4 * size_of::<f32>() as u64 * weights as u64, key) } else { Ok(()) }
    }

    /// Checks what only a whole run needs, and stored training settings do not.
    pub(super) fn validate_run(&self) -> Result<()> {
        if self.dataset.held_out.is_empty() && self.reason.objects == NovelObjects::HeldOut {
            let problem = "only held-out objects may be named, and dataset.held_out is empty";
            return Err(Error::setting("reason.objects", problem, "set it to `unseen`"));
        }
        if self.dataset.train == TrainingImages::None && self.dataset.kind != DatasetKind::Nocaps {
            let problem = "only nocaps has its val and test apart from the training images";
            return Err(Error::setting("dataset.train", problem, "choose `listed` or `rest`"));
        }
        if self.features.photo_tokens && self.generator.language_model().is_none() {
            let problem = "they come from the model of generator.model, which is UpDown";
            return Err(Error::setting(
                "features.photo_tokens",
                problem,
                "add preset=vision-language, or set it to false",
            ));
        }
        if self.features.from_class_table && !self.features.classes.is_empty() {
            let problem = "features.from_class_table names the classes too";
            return Err(Error::setting("features.classes", problem, "give one of the two"));
        }
        if self.dataset.held_out.is_empty() && self.detector.name_blur > 0.0 {
            let problem = "it blurs the held-out names, and dataset.held_out is empty";
            return Err(Error::setting("detector.name_blur", problem, "hold out some objects, or set it to 0"));
        }
        Ok(())
    }
}
