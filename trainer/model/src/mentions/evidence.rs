//! What one image says for each class, with nothing that training learned of that class.

use mcnoc_compute::cpu::simd;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;

use super::sigmoid;
use crate::spec::{FEATURES, ModelSpec};
use crate::tuning::{INSTANCE_SHARE, RIVAL_LOGIT_GAP, SIZE_WEIGHT};

pub(crate) struct Evidence<'a> {
    image: &'a ImageFeatures,
    classes: usize,
    /// `[regions, classes]`: the detector's logit, less the name's bias, plus the manual's message.
    logits: Vec<f32>,
    /// `[regions, classes]`: the manual's messages alone.
    messages: Vec<f32>,
    regions: Vec<RegionSummary>,
    /// The highest of `logits`, among the classes that can be named.
    highest: f32,
}

/// Over the classes that can be named.
struct RegionSummary {
    highest: f32,
    log_sum_exp: f32,
    /// The log of its share of the image.
    log_area: f32,
}

impl<'a> Evidence<'a> {
    /// `before` and `after` are each region's beliefs without the manual and with it. Nothing, for an image without
    /// regions or logits.
    pub(crate) fn new(
        spec: &ModelSpec,
        name_biases: &[f32],
        image: &'a ImageFeatures,
        before: &[Vec<f32>],
        after: &[Vec<f32>],
    ) -> Option<Self> {
        let classes = spec.classes.len();
        let mut logits = spec.classes.all_detector_logits(image)?;
        let mut messages = Vec::with_capacity(logits.len());
        let mut regions = Vec::new();
        let objects = Some(Vec::from_iter(spec.classes().objects())).filter(|objects| !objects.is_empty())?;
        for (region, logits) in logits.chunks_mut(classes).enumerate() {
            let change = |class: usize| {
                after[region][class].max(f32::MIN_POSITIVE).ln() - before[region][class].max(f32::MIN_POSITIVE).ln()
            };
            let mut changes = Vec::from_iter((0..classes).map(change));
            // Most classes get no message, so the median change is that of the normaliser.
            let mut of_objects = Vec::from_iter(objects.iter().map(|class| changes[class.0]));
            let normaliser = *of_objects.select_nth_unstable_by(objects.len() / 2, f32::total_cmp).1;
            for ((logit, change), bias) in logits.iter_mut().zip(&mut changes).zip(name_biases) {
                *change -= normaliser;
                *logit += *change - bias;
            }
            messages.extend(changes);

            let spoken = logits.iter().zip(spec.classes().rows()).filter(|(_, class)| !class.spoken.is_empty());
            let mut spoken = Vec::from_iter(spoken.map(|(&logit, _)| logit));
            let area = image.boxes[region].area() / (image.width as f32 * image.height as f32);
            regions.push(RegionSummary {
                highest: spoken.iter().copied().reduce(f32::max)?,
                log_sum_exp: simd::softmax(&mut spoken, 1.0, 1.0),
                log_area: area.clamp(1e-4, 1.0).ln(),
            });
        }
        let highest = regions.iter().map(|region| region.highest).reduce(f32::max)?;
        Some(Self { image, classes, logits, messages, regions, highest })
    }

    pub(crate) fn logit(&self, region: usize, class: ClassId) -> f32 {
        self.logits[region * self.classes + class.0]
    }

    pub(crate) fn best_region(&self, class: ClassId) -> usize {
        let rank = |&region: &usize| self.logit(region, class) + SIZE_WEIGHT * self.regions[region].log_area;
        (0..self.regions.len()).max_by(|a, b| rank(a).total_cmp(&rank(b))).unwrap_or(0)
    }

    /// How many regions seem to hold one.
    pub(crate) fn instances(&self, class: ClassId) -> usize {
        let least = INSTANCE_SHARE * sigmoid(self.logit(self.best_region(class), class));
        (0..self.regions.len()).filter(|&region| sigmoid(self.logit(region, class)) >= least).count().max(1)
    }

    /// How far the class lies below the image's best name.
    pub(crate) fn shortfall(&self, class: ClassId) -> f32 {
        self.highest - self.logit(self.best_region(class), class)
    }

    /// Whether `class` may be only another name for the object that is called `chosen`.
    pub(crate) fn is_rival(&self, class: ClassId, chosen: ClassId) -> bool {
        let region = self.best_region(class);
        region == self.best_region(chosen) || self.logit(region, chosen) > self.logit(region, class) - RIVAL_LOGIT_GAP
    }

    pub(super) fn features(&self, class: ClassId) -> [f32; FEATURES] {
        let region = self.best_region(class);
        let RegionSummary { highest, log_sum_exp, log_area } = self.regions[region];
        let logit = self.logit(region, class);
        let [x, y] = self.image.boxes[region].centre();
        let off_centre = (2.0 * x / self.image.width as f32 - 1.0).hypot(2.0 * y / self.image.height as f32 - 1.0);
        [
            1.0,
            logit,
            (logit - log_sum_exp).max(-8.0),
            (logit - highest).max(-4.0),
            (logit - self.highest).max(-6.0),
            log_area,
            off_centre.min(2.0),
            (self.instances(class) as f32).ln(),
            self.messages[region * self.classes + class.0],
        ]
    }
}
