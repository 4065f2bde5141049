//! The copy mechanism: the generator is conditioned on one object, and writes a slot where its name belongs.
//!
//! In training that is any class which a caption names. The cue holds no weight of that
//! class's own, so it serves for a class that no caption names too.

use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;

use crate::spec::ClassSpace;

/// The numbers that follow the class's vector in a cue.
const DESCRIPTORS: usize = 6;
/// Another region is another instance if it scores this share of the best one's score.
pub(crate) const INSTANCE_SHARE: f32 = 0.5;

/// The class's vector, and a 1. Then the score, size and place of its best region, and how many there are.
pub(crate) fn cue(classes: &ClassSpace, image: &ImageFeatures, class: ClassId) -> Vec<f32> {
    let mut cue = classes.normalised(class);
    cue.push(1.0);
    let scores = Vec::from_iter(
        classes.detector_logits(image, class).unwrap_or_default().into_iter().map(|logit| 1.0 / (1.0 + (-logit).exp())),
    );
    if let Some((corners, &best)) = image.boxes.iter().zip(&scores).max_by(|a, b| a.1.total_cmp(b.1)) {
        let [x, y] = corners.centre();
        let [width, height] = [image.width, image.height].map(|side| side as f32);
        let instances = scores.iter().filter(|&&score| score >= INSTANCE_SHARE * best).count().max(1) as f32;
        let size = (corners.area().max(0.0) / (width * height)).sqrt();
        cue.extend([2.0 * best, 2.0 * size, (2.0 * x / width - 1.0).abs(), 2.0 * y / height - 1.0, instances.ln()]);
    }
    cue.resize(cue_width(classes), 0.0);
    cue
}

pub(crate) fn cue_width(classes: &ClassSpace) -> usize {
    classes.width() + DESCRIPTORS
}
