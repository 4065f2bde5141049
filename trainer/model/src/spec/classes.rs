//! The classes, as vectors of their names.

use std::sync::Arc;

use mcnoc_compute::cpu::{PackedMatrix, View, matmul, simd};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, ClassTable};

use super::stats::DatasetStats;

#[derive(Clone)]
pub(crate) struct ClassSpace {
    pub(crate) table: ClassTable,
    /// The vector of each class's name. There is at least one, and all have one width.
    pub(crate) vectors: Vec<Vec<f32>>,
    /// Whether names and region features share a space, so that their dot product gives the detector's logit.
    pub(crate) is_the_detectors: bool,
    mean: Vec<f32>,
    /// `[width, classes]`.
    by_column: Arc<PackedMatrix>,
}

impl ClassSpace {
    pub(super) fn new(table: ClassTable, vectors: Vec<Vec<f32>>, stats: &DatasetStats) -> Self {
        let mut mean = vec![0.0; vectors[0].len()];
        let objects = table.objects().count() as f32;
        for class in table.objects() {
            simd::add(&mut mean, objects.recip(), &vectors[class.0]);
        }
        let by_column = Arc::new(PackedMatrix::new(View::new(&vectors.concat(), mean.len()).transposed()));
        Self {
            by_column,
            is_the_detectors: stats.has_logits && stats.feature_width() == mean.len(),
            table,
            vectors,
            mean,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.vectors.len()
    }

    pub(crate) fn width(&self) -> usize {
        self.mean.len()
    }

    /// The extra node's label when no novel object is named. It follows the real classes.
    pub(crate) fn none(&self) -> ClassId {
        ClassId(self.len())
    }

    /// The vector of the class's name, centred and at unit length.
    pub(crate) fn normalised(&self, class: ClassId) -> Vec<f32> {
        let centred = Vec::from_iter(self.vectors[class.0].iter().zip(&self.mean).map(|(x, mean)| x - mean));
        let length = simd::dot(&centred, &centred).sqrt() + 1e-6;
        centred.into_iter().map(|x| x / length).collect()
    }

    pub(crate) fn similarity(&self, a: ClassId, b: ClassId) -> f32 {
        self.vectors[a.0].iter().zip(&self.vectors[b.0]).map(|(a, b)| a * b).sum()
    }

    /// [`similarity`](Self::similarity) to within rounding, for where thousands are needed.
    pub(crate) fn kinship(&self, a: ClassId, b: ClassId) -> f32 {
        simd::dot(&self.vectors[a.0], &self.vectors[b.0])
    }

    /// The detector's logit for every class at each region, `[regions, classes]`, if it has any.
    pub(crate) fn all_detector_logits(&self, image: &ImageFeatures) -> Option<Vec<f32>> {
        if !self.is_the_detectors || image.logit_scale.is_empty() {
            return None;
        }
        let features = Vec::from_iter(image.features.values.iter().map(|value| value.to_f32()));
        let mut logits = matmul(View::new(&features, self.width()), &*self.by_column);
        for ((row, shift), scale) in logits.chunks_mut(self.len()).zip(&image.logit_shift).zip(&image.logit_scale) {
            row.iter_mut().for_each(|logit| *logit = (*logit + shift) * scale);
        }
        Some(logits)
    }

    /// The detector's own logit for `class` at each region, if it has one.
    pub(crate) fn detector_logits(&self, image: &ImageFeatures, class: ClassId) -> Option<Vec<f32>> {
        if !self.is_the_detectors || image.logit_scale.is_empty() {
            return None;
        }
        let logit = |((feature, shift), scale): ((&[half::f16], &f32), &f32)| {
            (feature.iter().zip(&self.vectors[class.0]).map(|(a, b)| a.to_f32() * b).sum::<f32>() + shift) * scale
        };
        Some(image.features.rows().zip(&image.logit_shift).zip(&image.logit_scale).map(logit).collect())
    }
}
