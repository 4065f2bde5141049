//! Held-out F1 (Hendricks et al., "Deep Compositional Captioning"): whether a caption names an
//! object when, and only when, one of the image's references does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One object's scores.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ObjectScore {
    /// The images whose references name it.
    pub images: usize,
    /// Of the captions that name it, the share that should.
    pub precision: f64,
    /// Of the captions that should name it, the share that do.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
}

impl ObjectScore {
    /// From each image's pair: whether it was predicted, and whether it is true.
    pub fn new(outcomes: impl Iterator<Item = (bool, bool)>) -> Self {
        let (mut hits, mut predicted, mut images) = (0, 0, 0);
        for (is_predicted, is_true) in outcomes {
            hits += usize::from(is_predicted && is_true);
            predicted += usize::from(is_predicted);
            images += usize::from(is_true);
        }
        let share = |part: usize, whole: usize| 100.0 * part as f64 / whole.max(1) as f64;
        Self {
            images,
            precision: share(hits, predicted),
            recall: share(hits, images),
            f1: share(2 * hits, predicted + images),
        }
    }
}

/// Each held-out object's scores, and their mean.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct HeldOutF1 {
    /// The mean F1 over all the objects. One that no reference names counts as 0.
    pub mean: f64,
    /// By the object's name.
    pub objects: BTreeMap<String, ObjectScore>,
}

impl FromIterator<(String, ObjectScore)> for HeldOutF1 {
    fn from_iter<I: IntoIterator<Item = (String, ObjectScore)>>(objects: I) -> Self {
        let objects = BTreeMap::from_iter(objects);
        let total = objects.values().fold(0.0, |total, score| total + score.f1);
        Self { mean: total / objects.len().max(1) as f64, objects }
    }
}
