//! A batch of images as padded tensors. Node 0 of each is the whole image, and its regions follow.

use burn::prelude::*;
use mcnoc_schemas::Corners;
use mcnoc_schemas::table::ImageFeatures;

use crate::Survey;
use crate::layers::{IMPOSSIBLE, floats};

/// The numbers appended to a standardised feature: the box, its area and the detector's score.
pub(crate) const EXTRA_INPUTS: usize = 6;

pub(crate) struct Nodes<B: Backend> {
    /// `[images, nodes, feature]`, as the extractor gave them.
    pub(crate) features: Tensor<B, 3>,
    /// `[images, nodes, feature + EXTRA_INPUTS]`, standardised.
    pub(crate) inputs: Tensor<B, 3>,
    /// `[images, nodes, 1]`.
    pub(crate) logit_shift: Tensor<B, 3>,
    /// `[images, nodes, 1]`, and 0 where the extractor has no logits.
    pub(crate) logit_scale: Tensor<B, 3>,
    /// `[images, nodes]`: 1 for a real node, and 0 for padding.
    pub(crate) real: Tensor<B, 2>,
    /// The boxes of each image's real nodes.
    pub(crate) boxes: Vec<Vec<Corners>>,
}

impl<B: Backend> Nodes<B> {
    /// Every image must have passed [`Survey::check`].
    pub(crate) fn new(images: &[&ImageFeatures], survey: &Survey, device: &B::Device) -> Self {
        let nodes = 1 + images.iter().map(|image| image.boxes.len()).max().unwrap_or(0);
        let (slots, width) = (images.len() * nodes, survey.feature_mean.len());
        let (mut features, mut inputs) = (vec![0.0; slots * width], vec![0.0; slots * (width + EXTRA_INPUTS)]);
        let (mut shift, mut scale, mut real) = (vec![0.0; slots], vec![0.0; slots], vec![0.0; slots]);
        let mut boxes = Vec::new();
        for (index, image) in images.iter().enumerate() {
            let (w, h) = (image.width as f32, image.height as f32);
            let corners: Vec<Corners> =
                [Corners([0.0, 0.0, w, h])].into_iter().chain(image.boxes.iter().copied()).collect();
            let rows = [image.image_feature.0.as_slice()].into_iter().chain(image.features.rows());
            for (node, (row, corners)) in rows.zip(&corners).enumerate() {
                let slot = index * nodes + node;
                let feature = &mut features[slot * width..][..width];
                half::slice::HalfFloatSliceExt::convert_to_f32_slice(row, feature);
                let input = &mut inputs[slot * (width + EXTRA_INPUTS)..][..width + EXTRA_INPUTS];
                for (n, value) in feature.iter().enumerate() {
                    input[n] = (value - survey.feature_mean[n]) / survey.feature_spread[n];
                }
                let [x1, y1, x2, y2] = corners.0;
                let extra = [x1 / w, y1 / h, x2 / w, y2 / h, corners.area() / (w * h), confidence(image, node)];
                input[width..].copy_from_slice(&extra);
                (shift[slot], scale[slot]) = (of_node(&image.logit_shift, node), of_node(&image.logit_scale, node));
                real[slot] = 1.0;
            }
            boxes.push(corners);
        }
        let count = images.len();
        Self {
            features: floats(features, [count, nodes, width], device),
            inputs: floats(inputs, [count, nodes, width + EXTRA_INPUTS], device),
            logit_shift: floats(shift, [count, nodes, 1], device),
            logit_scale: floats(scale, [count, nodes, 1], device),
            real: floats(real, [count, nodes], device),
            boxes,
        }
    }

    /// `[images, nodes]`, to add to attention scores: 0 for a real node.
    pub(crate) fn padding(&self) -> Tensor<B, 2> {
        (self.real.clone().neg() + 1.0) * IMPOSSIBLE
    }
}

/// The detector's score of a node. The whole image, and regions without scores, have 1.
pub(crate) fn confidence(image: &ImageFeatures, node: usize) -> f32 {
    node.checked_sub(1).and_then(|region| image.scores.get(region)).copied().unwrap_or(1.0)
}

/// A region's value, the regions' mean for the whole image, and 0 if there are no values.
fn of_node(values: &[f32], node: usize) -> f32 {
    match node {
        0 => values.iter().sum::<f32>() / values.len().max(1) as f32,
        _ => values.get(node - 1).copied().unwrap_or(0.0),
    }
}
