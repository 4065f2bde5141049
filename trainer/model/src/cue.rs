//! The copy mechanism: the captioner is told of one object, and writes a slot where its name belongs.
//!
//! In training that is any class which a caption names. What it is told holds no weight of that
//! class's own, so it serves for a class that no caption names too.

use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;

use crate::Knowledge;

/// The numbers that follow the class's vector in a cue.
pub(crate) const DESCRIPTORS: usize = 6;
/// Another region is another instance if it scores this share of the best one's score.
pub(crate) const INSTANCE_SHARE: f32 = 0.5;

impl Knowledge {
    /// The detector's own logit for `class` at each region, if its names and features share a space.
    pub(crate) fn detect(&self, image: &ImageFeatures, class: ClassId) -> Option<Vec<f32>> {
        let name = &self.facts.class_vectors[class.0];
        let logit = |((feature, shift), scale): ((&[half::f16], &f32), &f32)| {
            (feature.iter().zip(name).map(|(a, b)| a.to_f32() * b).sum::<f32>() + shift) * scale
        };
        let can = self.facts.survey.has_logits && name.len() == image.features.width && !image.logit_scale.is_empty();
        can.then(|| image.features.rows().zip(&image.logit_shift).zip(&image.logit_scale).map(logit).collect())
    }

    /// The class's vector, and a 1. Then the score, size and place of its best region, and how many there are.
    pub(crate) fn cue(&self, image: &ImageFeatures, class: ClassId) -> Vec<f32> {
        let mut cue = self.name_vector(class);
        cue.push(1.0);
        let scores =
            Vec::from_iter(self.detect(image, class).into_iter().flatten().map(|logit| 1.0 / (1.0 + (-logit).exp())));
        if let Some((corners, &best)) = image.boxes.iter().zip(&scores).max_by(|a, b| a.1.total_cmp(b.1)) {
            let ([x, y], [width, height]) = (corners.centre(), [image.width, image.height].map(|side| side as f32));
            let instances = scores.iter().filter(|&&score| score >= INSTANCE_SHARE * best).count().max(1) as f32;
            let size = (corners.area().max(0.0) / (width * height)).sqrt();
            cue.extend([2.0 * best, 2.0 * size, (2.0 * x / width - 1.0).abs(), 2.0 * y / height - 1.0, instances.ln()]);
        }
        cue.resize(self.cue_width(), 0.0);
        cue
    }

    pub(crate) fn cue_width(&self) -> usize {
        self.facts.class_vectors[0].len() + DESCRIPTORS
    }
}
