//! What the detector takes each region for, as an input of the generator.
//!
//! A name's vector is the same in every image, so few captions suffice to learn from it, and that of a
//! novel object lies near those of known ones.

use mcnoc_compute::cpu::{View, matmul, simd};

use super::classes::ClassSpace;

/// Brings a sure region's tag to about the length of a standardised feature of [`WIDTH`] values.
const LENGTH: f32 = 30.0;
const WIDTH: f32 = 512.0;

#[derive(Clone)]
pub(crate) struct Tagger {
    width: usize,
    /// `[objects, width + 1]`: each name's vector and a 1.
    detector: Vec<f32>,
    /// `[objects, width]`, centred and at unit length.
    names: Vec<f32>,
}

impl Tagger {
    /// The classes' vectors must be the detector's.
    pub(super) fn new(classes: &ClassSpace) -> Self {
        Self {
            width: classes.width(),
            detector: classes
                .table
                .objects()
                .flat_map(|class| classes.vectors[class.0].iter().copied().chain([1.0]))
                .collect(),
            names: classes.table.objects().flat_map(|class| classes.normalised(class)).collect(),
        }
    }

    /// For each row of `Nodes::detected`, its expected name, which fades with its score.
    pub(crate) fn tags(&self, detected: &[f32], scores: &[f32]) -> Vec<f32> {
        let classes = self.names.len() / self.width;
        let detector = View::new(&self.detector, self.width + 1);
        let mut beliefs = matmul(View::new(detected, self.width + 1), detector.transposed());
        for (row, score) in beliefs.chunks_mut(classes).zip(scores) {
            simd::softmax(row, 1.0, LENGTH * (score * self.width as f32 / WIDTH).sqrt());
        }
        matmul(View::new(&beliefs, classes), View::new(&self.names, self.width))
    }
}
