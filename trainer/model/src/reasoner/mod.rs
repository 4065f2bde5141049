//! Manual-Guided Novel Object Reasoning (Eq. 1 to 7): a CRF over an image's nodes, with
//! P(classes) ∝ exp(Σ θ + Σ φ).
//!
//! Scores run over the classes and then one more label, "none", which only the extra node takes.

pub(crate) mod geometry;
pub(crate) mod mean_field;
pub(crate) mod pseudo_likelihood;
mod tuned;

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::{relu, softmax};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::ClassWeights;
use mcnoc_vision::host::{floats, to_host};
use mcnoc_vision::tuned::{in_place, lanes};
use mcnoc_vision::vectorised;

use crate::Knowledge;
use crate::layers::{IMPOSSIBLE, Init, Kernels, Linear};
use crate::nodes::{EXTRA_INPUTS, Nodes};
use geometry::Pairs;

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

/// The frozen side of the CRF, for training or for inference.
pub(crate) struct Labels<B: Backend> {
    /// `[name + 1, classes + 1]`, if names and features share a space: each name's vector and a 1, and zeros for "none".
    detector: Option<Tensor<B, 2>>,
    /// `[classes + 1, name]`, centred and at unit length, and zeros for "none".
    names: Tensor<B, 2>,
    /// Each `[1, 1, classes + 1]`, and 0 for the labels that such a node may take.
    region_domain: Tensor<B, 3>,
    extra_domain: Tensor<B, 3>,
    /// `[1, 1, classes + 1]`: 1 for every label but "none".
    is_class: Tensor<B, 3>,
    /// `[classes + 1, 1]`: 1 for a class that counts as novel.
    novel: Tensor<B, 2>,
}

impl<B: Backend> Labels<B> {
    /// Held-out classes are impossible, and the masked ones count as novel.
    pub(crate) fn for_training(knowledge: &Knowledge, device: &B::Device) -> Self {
        let novel = |class| !knowledge.is_seen(class) || knowledge.masked.contains(&class);
        Self::new(knowledge, |class| !knowledge.held_out.hides(class), novel, device)
    }

    pub(crate) fn for_inference(knowledge: &Knowledge, device: &B::Device) -> Self {
        Self::new(knowledge, |_| true, |class| !knowledge.is_known(class), device)
    }

    fn new(
        knowledge: &Knowledge,
        possible: impl Fn(ClassId) -> bool,
        novel: impl Fn(ClassId) -> bool,
        device: &B::Device,
    ) -> Self {
        let (survey, vectors) = (&knowledge.facts.survey, &knowledge.facts.class_vectors);
        let shape = [vectors.len(), vectors[0].len()];
        let vectors: Tensor<B, 2> = floats(vectors.concat(), shape, device);
        let names = knowledge.classes.ids().flat_map(|class| knowledge.name_vector(class));
        let per_label = |value: &dyn Fn(ClassId) -> f32, none: f32| {
            floats(knowledge.classes.ids().map(value).chain([none]).collect(), [1, 1, shape[0] + 1], device)
        };
        let allow = |allowed: bool| if allowed { 0.0 } else { IMPOSSIBLE };
        let with_none = |rows: Tensor<B, 2>| rows.pad((0, 0, 0, 1), 0.0);
        let by_name = with_none(vectors.pad((0, 1, 0, 0), 1.0)).transpose();
        let shares_a_space = survey.has_logits && survey.feature_mean.len() == shape[1];
        Self {
            // Laid out anew, since a transposed view would be gathered again for each product.
            detector: shares_a_space.then(|| floats(to_host(by_name), [shape[1] + 1, shape[0] + 1], device)),
            names: with_none(floats(names.collect(), shape, device)),
            region_domain: per_label(&|class| allow(possible(class)), IMPOSSIBLE),
            extra_domain: per_label(&|class| allow(possible(class) && novel(class)), 0.0),
            is_class: per_label(&|_| 1.0, 0.0),
            novel: per_label(&|class| f32::from(novel(class)), 0.0).reshape([shape[0] + 1, 1]),
        }
    }

    /// 1 − s_c of Eq. 9, `[images, nodes]`: the probability that Eq. 2 puts on novel classes.
    /// The extra node has 0, which gives the words that name nothing somewhere to look.
    pub(crate) fn novelty(&self, unary: Tensor<B, 3>, kernels: Kernels) -> Tensor<B, 2> {
        let ([images, nodes, labels], unary) = (unary.dims(), unary.detach().flatten::<2>(0, 1));
        let beliefs = if kernels == Kernels::Tuned {
            in_place(unary, |rows| {
                rows.chunks_mut(labels).for_each(|row| _ = vectorised!(lanes::softmax(row, 1.0, 1.0)))
            })
        } else {
            softmax(unary, 1)
        };
        let novelty = beliefs.matmul(self.novel.clone()).reshape([images, nodes]);
        novelty.slice_fill(s![.., 0..1], 0.0)
    }
}

impl<B: Backend> Reasoner<B> {
    pub(crate) fn new(knowledge: &Knowledge, init: &mut Init<B>) -> Self {
        let (sizes, facts) = (&knowledge.config.model, &knowledge.facts);
        let inputs = facts.survey.feature_mean.len() + EXTRA_INPUTS;
        Self {
            from_feature: init.linear(inputs, sizes.class_rank),
            from_name: Linear { bias: None, ..init.silent(facts.class_vectors[0].len(), sizes.class_rank) },
            detector_gain: init.constant([1, 1, 1], 1.0),
            extra_gain: init.constant([1, 1, 1], 1.0),
            extra_bias: init.constant([1, 1, 1], INITIAL_EXTRA_BIAS),
            geometry_hidden: init.linear(geometry::WIDTH, sizes.geometry),
            geometry_output: init.silent(sizes.geometry, knowledge.manual.relation_count()),
            literal: (sizes.class_weights == ClassWeights::Literal)
                .then(|| init.silent(inputs, facts.classes.len() + 1)),
        }
    }

    /// θ of Eq. 3, up to a constant for each node: `[images, nodes, classes + 1]`.
    pub(crate) fn unary(&self, nodes: &Nodes<B>, labels: &Labels<B>) -> Tensor<B, 3> {
        let logits = self
            .literal
            .as_ref()
            .map_or_else(|| self.by_name(nodes, labels), |rows| rows.forward(nodes.inputs.clone()));
        let extra =
            logits.clone().narrow(1, 0, 1) * self.extra_gain.val() + labels.is_class.clone() * self.extra_bias.val();
        (logits + labels.region_domain.clone()).slice_assign(s![.., 0..1, ..], extra + labels.extra_domain.clone())
    }

    fn by_name(&self, nodes: &Nodes<B>, labels: &Labels<B>) -> Tensor<B, 3> {
        let ([images, count], kernels) = (nodes.real.dims(), self.from_name.kernels);
        let by_label = |inputs: Tensor<B, 3>, rows| {
            kernels.affine(inputs.flatten(0, 1), rows, None).reshape([images as i32, count as i32, -1])
        };
        let rows = self.from_name.forward(labels.names.clone()).transpose(); // [rank, classes + 1]
        let mut logits: Tensor<B, 3> = by_label(self.from_feature.forward(nodes.inputs.clone()), rows);
        if let Some(names) = &labels.detector {
            logits = logits + by_label(nodes.detected.clone(), names.clone()) * self.detector_gain.val();
        }
        logits
    }

    /// L of Eq. 4: `[images, subject node, object node, relations]`, and 0 from a node to itself.
    pub(crate) fn pairwise(&self, pairs: &Pairs<B>) -> Tensor<B, 4> {
        let relations = self.geometry_output.forward(relu(self.geometry_hidden.forward(pairs.embedded.clone())));
        relations * pairs.gain.clone()
    }
}

#[cfg(test)]
mod tests;
