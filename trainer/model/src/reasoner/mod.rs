//! Manual-Guided Novel Object Reasoning (Eq. 1 to 7): a CRF over an image's nodes, with
//! P(classes) ∝ exp(Σ θ + Σ φ).
//!
//! Scores run over the classes and then one more label, "none", which only the extra node takes.

pub(crate) mod calibration;
pub(crate) mod geometry;
pub(crate) mod labels;
pub(crate) mod marginals;

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::relu;
use mcnoc_compute::Kernels;

use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::spec::ModelSpec;
use geometry::PairTensors;
use labels::Labels;

/// Most images hold no novel object, so the extra node starts out saying so.
const INITIAL_EXTRA_BIAS: f32 = -3.0;

#[derive(Debug, Module)]
pub(crate) struct Reasoner<B: Backend> {
    // W of Eq. 2 is the detector's own, times a gain, plus a low-rank map of the class names.
    from_feature: Linear<B>,
    from_name: Linear<B>,
    detector_gain: Param<Tensor<B, 3>>,
    extra_gain: Param<Tensor<B, 3>>,
    extra_bias: Param<Tensor<B, 3>>,
    geometry_hidden: Linear<B>,
    geometry_output: Linear<B>,
    /// W as printed, in place of all that: a free row for each class.
    literal: Option<Linear<B>>,
}

impl<B: Backend> Reasoner<B> {
    pub(crate) fn new(spec: &ModelSpec, init: &mut Init<B>) -> Self {
        let architecture = &spec.architecture;
        let inputs = spec.stats.feature_width() + EXTRA_INPUTS;
        Self {
            from_feature: init.linear(inputs, architecture.class_rank),
            from_name: Linear { bias: None, ..init.zeroed(spec.classes.width(), architecture.class_rank) },
            detector_gain: init.constant([1, 1, 1], 1.0),
            extra_gain: init.constant([1, 1, 1], 1.0),
            extra_bias: init.constant([1, 1, 1], INITIAL_EXTRA_BIAS),
            geometry_hidden: init.linear(geometry::WIDTH, architecture.geometry_width),
            geometry_output: init.zeroed(architecture.geometry_width, spec.manual.relation_count()),
            literal: architecture.has_literal_classes.then(|| init.zeroed(inputs, spec.classes.len() + 1)),
        }
    }
}

impl<B: Kernels> Reasoner<B> {
    /// θ of Eq. 3, up to a constant for each node: `[images, nodes, classes + 1]`.
    pub(crate) fn unary(&self, nodes: &NodeTensors<B>, labels: &Labels<B>) -> Tensor<B, 3> {
        let logits = match &self.literal {
            Some(rows) => rows.forward(nodes.inputs.clone()),
            None => self.by_name(nodes, labels),
        };
        let extra =
            logits.clone().narrow(1, 0, 1) * self.extra_gain.val() + labels.is_class.clone() * self.extra_bias.val();
        (B::broadcast(labels.region_domain.clone(), logits.dims()) + logits)
            .slice_assign(s![.., 0..1, ..], extra + labels.extra_domain.clone())
    }

    fn by_name(&self, nodes: &NodeTensors<B>, labels: &Labels<B>) -> Tensor<B, 3> {
        let [images, count] = nodes.real.dims();
        let precision = self.from_name.precision;
        let by_label = |inputs: Tensor<B, 3>, rows| {
            precision.affine(inputs.flatten(0, 1), rows, None).reshape([images as i32, count as i32, -1])
        };
        let rows = self.from_name.forward(labels.names.clone()).transpose(); // [rank, classes + 1]
        let mut logits: Tensor<B, 3> = by_label(self.from_feature.forward(nodes.inputs.clone()), rows);
        if let Some(names) = &labels.detector {
            let gain = B::broadcast(self.detector_gain.val(), logits.dims());
            logits = logits + by_label(nodes.detected.clone(), names.clone()) * gain;
        }
        logits
    }

    /// L of Eq. 4: `[images, subject node, object node, relations]`, and 0 from a node to itself.
    pub(crate) fn pairwise(&self, pairs: &PairTensors<B>) -> Tensor<B, 4> {
        let relations = self.geometry_output.forward(relu(self.geometry_hidden.forward(pairs.embedded.clone())));
        B::broadcast(pairs.gain.clone(), relations.dims()) * relations
    }
}

#[cfg(test)]
mod tests;
