//! Inference in the CRF: each node's probability of each label, by mean field over its likeliest ones.

use burn::prelude::Backend;
use mcnoc_compute::kernels::crf::{Crf, MeanField, Potentials};
use mcnoc_schemas::config::ReasonSettings;

/// What the manual adds to each image's θ. It is empty without a sweep.
pub(crate) fn fields<B: Backend>(
    crf: &dyn Crf<B>,
    potentials: &Potentials,
    settings: &ReasonSettings,
) -> Vec<Vec<f32>> {
    match settings.iterations {
        0 => vec![Vec::new(); potentials.sizes.len()],
        sweeps => crf.mean_field(potentials, MeanField { top_labels: settings.top_classes.max(1), sweeps }),
    }
}

/// The class probabilities of each node of one image. With an empty `field`, it is Eq. 2.
pub(crate) fn marginals(unary: &[f32], field: &[f32], labels: usize) -> Vec<Vec<f32>> {
    let mut scores = unary.to_vec();
    scores.iter_mut().zip(field).for_each(|(score, heard)| *score += heard);
    scores.chunks(labels).map(softmax).collect()
}

/// Exact far into the tail, since the logs of small beliefs are compared.
fn softmax(scores: &[f32]) -> Vec<f32> {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    let mut beliefs = Vec::from_iter(scores.iter().map(|score| (score - highest).exp()));
    let total: f32 = beliefs.iter().sum();
    beliefs.iter_mut().for_each(|belief| *belief /= total);
    beliefs
}
