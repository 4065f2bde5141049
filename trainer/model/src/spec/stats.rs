//! What one pass over the training shards tells the model before it is built.

use std::collections::BTreeSet;

use mcnoc_language::tokenise;
use mcnoc_metrics::DocumentFrequencies;
use mcnoc_schemas::table::{Example, ImageFeatures};
use mcnoc_schemas::{ClassId, ClassTable, ImageId};
use serde::{Deserialize, Serialize};

/// Statistics of the training split.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct DatasetStats {
    /// The images trained on, which evaluation refuses.
    pub images: BTreeSet<ImageId>,
    /// The other images that it has read about: in text without photos, or in fine-tuning. Evaluation refuses them too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub described_images: BTreeSet<ImageId>,
    /// The number of captions.
    pub captions: u64,
    /// For each class, the number of captions that name it.
    pub mentions: Vec<u64>,
    /// For each class, the number of images in which a fairly sure region has it as its label.
    #[serde(default)]
    pub sightings: Vec<u64>,
    /// The mean of each feature over all regions.
    pub feature_mean: Vec<f32>,
    /// The standard deviation of each feature, never 0.
    pub feature_spread: Vec<f32>,
    /// Whether regions come with the shift and scale of the detector's logits.
    pub has_logits: bool,
    /// The captions' document frequencies, for CIDEr-D's IDF.
    #[serde(default)]
    pub ngrams: DocumentFrequencies,
}

/// An image that a model cannot take.
#[derive(Debug, thiserror::Error)]
#[error("image {image_id}: {problem}")]
pub struct ImageError {
    /// Which one.
    pub image_id: ImageId,
    /// What is wrong with it.
    pub problem: String,
}

impl DatasetStats {
    pub(crate) fn feature_width(&self) -> usize {
        self.feature_mean.len()
    }

    pub(crate) fn check_all(&self, images: &[&ImageFeatures]) -> Result<(), ImageError> {
        images
            .iter()
            .try_for_each(|image| self.check(image).map_err(|problem| ImageError { image_id: image.image_id, problem }))
    }

    /// How much `class` deserves a mention, up to 1. One that people saw in many training images and did not name,
    /// such as jeans, has little. It is a half for one that is never named and seen in `common_share` of them.
    pub(crate) fn mention_prior(&self, class: ClassId, common_share: f64) -> f32 {
        let prior = common_share * self.images.len() as f64;
        ((self.mentions[class.0] as f64 + prior) / (self.sighted_images(class) + prior)).min(1.0) as f32
    }

    /// About what share of the captions of an image that shows `class` name it.
    pub(crate) fn naming_rate(&self, class: ClassId) -> f32 {
        let chances = self.sighted_images(class) * self.captions as f64 / self.images.len().max(1) as f64;
        (self.mentions[class.0] as f64 / (chances + 1.0)).min(1.0) as f32
    }

    /// The share of the captions that name `class`.
    pub(crate) fn mention_share(&self, class: ClassId) -> f64 {
        self.mentions[class.0] as f64 / self.captions as f64
    }

    pub(crate) fn sighted_images(&self, class: ClassId) -> f64 {
        self.sightings.get(class.0).map_or(0.0, |&seen| seen as f64)
    }

    /// Says what is wrong, if `image` has features of another width than the training images.
    pub fn check(&self, image: &ImageFeatures) -> Result<(), String> {
        match (image.image_feature.0.len(), self.feature_mean.len()) {
            (found, expected) if found == expected && found > 0 => image.check(),
            (found, expected) => Err(format!("its features are {found} wide, and the model's are {expected}")),
        }
    }
}

/// Collects [`DatasetStats`], an image at a time.
pub struct StatsCollector<'a> {
    classes: &'a ClassTable,
    stats: DatasetStats,
    regions: f64,
    /// The sum and the sum of squares of each feature.
    moments: Vec<(f64, f64)>,
}

impl<'a> StatsCollector<'a> {
    /// Starts with no image.
    pub fn new(classes: &'a ClassTable) -> Self {
        let stats = DatasetStats {
            mentions: vec![0; classes.rows().len()],
            sightings: vec![0; classes.rows().len()],
            ..DatasetStats::default()
        };
        Self { classes, stats, regions: 0.0, moments: Vec::new() }
    }

    /// Counts `example`, or says why it does not fit with those before it.
    pub fn add(&mut self, Example { image, annotations }: &Example) -> Result<(), String> {
        if self.stats.images.is_empty() {
            self.moments = vec![(0.0, 0.0); image.image_feature.0.len()];
            self.stats.feature_mean = vec![0.0; self.moments.len()];
        }
        self.stats.check(image)?;
        if annotations.captions.is_empty() {
            return Err("it has no caption".to_owned());
        }
        self.stats.images.insert(image.image_id);
        self.stats.has_logits |= !image.logit_scale.is_empty();
        for row in image.features.rows() {
            self.regions += 1.0;
            for ((sum, squares), value) in self.moments.iter_mut().zip(row) {
                let value = f64::from(value.to_f32());
                *sum += value;
                *squares += value * value;
            }
        }
        let sure = image.labels.iter().enumerate().filter(|&(region, _)| image.is_sighting(region));
        let seen = BTreeSet::from_iter(sure.filter_map(|(_, label)| self.classes.find(label.as_deref()?)));
        seen.into_iter().for_each(|class| self.stats.sightings[class.0] += 1);
        let captions = Vec::from_iter(annotations.captions.iter().map(|caption| tokenise(caption)));
        self.stats.ngrams.add(&captions);
        for tokens in &captions {
            self.stats.captions += 1;
            let named: BTreeSet<_> = self.classes.mentions(tokens).into_iter().map(|(class, _)| class).collect();
            named.into_iter().for_each(|class| self.stats.mentions[class.0] += 1);
        }
        Ok(())
    }

    /// The statistics of the images added.
    pub fn finish(self) -> DatasetStats {
        let count = self.regions.max(1.0);
        let moments = self.moments.iter().map(|(sum, squares)| (sum / count, squares / count - (sum / count).powi(2)));
        let standard =
            |(mean, variance): (f64, f64)| (mean as f32, if variance > 1e-12 { variance.sqrt() as f32 } else { 1.0 });
        let (feature_mean, feature_spread) = moments.map(standard).unzip();
        DatasetStats { feature_mean, feature_spread, ngrams: self.stats.ngrams.pruned(), ..self.stats }
    }
}
