//! What the detector takes each region for, as an input of the captioner.
//!
//! A name's vector is the same in every image, so few captions suffice to learn from it, and that of a
//! novel object lies near those of known ones.

use mcnoc_vision::tuned::{View, lanes, product};

use crate::Knowledge;

/// Brings a sure region's tag to about the length of a standardised feature of [`WIDTH`] values.
const LENGTH: f32 = 30.0;
const WIDTH: f32 = 512.0;

pub(crate) struct Tagger {
    width: usize,
    /// `[classes, width + 1]`: each name's vector and a 1.
    detector: Vec<f32>,
    /// `[classes, width]`, centred and at unit length.
    names: Vec<f32>,
}

impl Tagger {
    /// Nothing, if the model has no tags, or names and features do not share a space.
    pub(crate) fn new(knowledge: &Knowledge) -> Option<Self> {
        let (survey, vectors) = (&knowledge.facts.survey, &knowledge.facts.class_vectors);
        let width = survey.feature_mean.len();
        (knowledge.config.model.tags && survey.has_logits && vectors[0].len() == width).then(|| Self {
            width,
            detector: vectors.iter().flat_map(|vector| vector.iter().copied().chain([1.0])).collect(),
            names: knowledge.classes.ids().flat_map(|class| knowledge.name_vector(class)).collect(),
        })
    }

    /// For each row of [`Nodes::detected`](crate::nodes::Nodes), its expected name, which fades with its score.
    pub(crate) fn tags(&self, detected: &[f32], scores: &[f32]) -> Vec<f32> {
        let (classes, detector) = (self.names.len() / self.width, View::new(&self.detector, self.width + 1));
        let mut beliefs = product(View::new(detected, self.width + 1), detector.transposed());
        for (row, score) in beliefs.chunks_mut(classes).zip(scores) {
            lanes::softmax(row, 1.0, LENGTH * (score * self.width as f32 / WIDTH).sqrt());
        }
        product(View::new(&beliefs, classes), View::new(&self.names, self.width))
    }
}
