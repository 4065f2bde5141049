//! Manual-Guided Novel Object Reasoning (Eq. 1 to 7): a CRF over an image's nodes, with
//! P(classes) ∝ exp(Σ θ + Σ φ).
//!
//! Scores run over the classes and then one more label, "none", which only the extra node takes.

mod geometry;
pub(crate) mod mean_field;
pub(crate) mod pseudo_likelihood;

use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::{relu, softmax};
use mcnoc_schemas::ClassId;

use crate::Knowledge;
use crate::layers::{IMPOSSIBLE, Init, floats};
use crate::nodes::{EXTRA_INPUTS, Nodes};

/// A region's score sums L over many neighbours and relations, so L moves in small steps.
const PAIRWISE_GAIN: f32 = 0.1;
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
}

/// The frozen side of the CRF, for training or for inference.
pub(crate) struct Labels<B: Backend> {
    /// `[name, classes]`, if names and features share a space.
    detector: Option<Tensor<B, 2>>,
    /// `[classes, name]`, centred and at unit length.
    names: Tensor<B, 2>,
    /// Each `[1, 1, classes + 1]`, and 0 for the labels that such a node may take.
    region_domain: Tensor<B, 3>,
    extra_domain: Tensor<B, 3>,
    /// `[1, 1, classes + 1]`: 1 for a class that counts as novel.
    novel: Tensor<B, 3>,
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
        let centred = vectors.clone() - vectors.clone().mean_dim(0);
        let per_label = |value: &dyn Fn(ClassId) -> f32, none: f32| {
            floats(knowledge.classes.ids().map(value).chain([none]).collect(), [1, 1, shape[0] + 1], device)
        };
        let allow = |allowed: bool| if allowed { 0.0 } else { IMPOSSIBLE };
        Self {
            detector: (survey.has_logits && survey.feature_mean.len() == shape[1]).then(|| vectors.transpose()),
            names: centred.clone() / (centred.square().sum_dim(1).sqrt() + 1e-6),
            region_domain: per_label(&|class| allow(possible(class)), IMPOSSIBLE),
            extra_domain: per_label(&|class| allow(possible(class) && novel(class)), 0.0),
            novel: per_label(&|class| f32::from(novel(class)), 0.0),
        }
    }

    /// 1 − s_c of Eq. 9, `[images, nodes]`: the probability that Eq. 2 puts on novel classes.
    /// The extra node has 0, which gives the words that name nothing somewhere to look.
    pub(crate) fn novelty(&self, unary: Tensor<B, 3>) -> Tensor<B, 2> {
        let novelty = (softmax(unary.detach(), 2) * self.novel.clone()).sum_dim(2).squeeze_dim::<2>(2);
        novelty.slice_fill(s![.., 0..1], 0.0)
    }
}

impl<B: Backend> Reasoner<B> {
    pub(crate) fn new(knowledge: &Knowledge, init: &mut Init<B>) -> Self {
        let (sizes, facts) = (&knowledge.config.model, &knowledge.facts);
        Self {
            from_feature: init.linear(facts.survey.feature_mean.len() + EXTRA_INPUTS, sizes.class_rank),
            from_name: Linear { bias: None, ..init.silent(facts.class_vectors[0].len(), sizes.class_rank) },
            detector_gain: init.constant([1, 1, 1], 1.0),
            extra_gain: init.constant([1, 1, 1], 1.0),
            extra_bias: init.constant([1, 1, 1], INITIAL_EXTRA_BIAS),
            geometry_hidden: init.linear(geometry::WIDTH, sizes.geometry),
            geometry_output: init.silent(sizes.geometry, knowledge.manual.relation_count()),
        }
    }

    /// θ of Eq. 3, up to a constant for each node: `[images, nodes, classes + 1]`.
    pub(crate) fn unary(&self, nodes: &Nodes<B>, labels: &Labels<B>) -> Tensor<B, 3> {
        let [images, count] = nodes.real.dims();
        let (classes, device) = (labels.names.dims()[0], nodes.real.device());
        let rows = self.from_name.forward(labels.names.clone()).transpose(); // [rank, classes]
        let mut logits = self
            .from_feature
            .forward(nodes.inputs.clone())
            .flatten::<2>(0, 1)
            .matmul(rows)
            .reshape([images, count, classes]);
        if let Some(names) = &labels.detector {
            let cosines =
                nodes.features.clone().flatten::<2>(0, 1).matmul(names.clone()).reshape([images, count, classes]);
            logits =
                logits + (cosines + nodes.logit_shift.clone()) * nodes.logit_scale.clone() * self.detector_gain.val();
        }
        let with_none = |logits: Tensor<B, 3>| {
            let none = Tensor::zeros([images, logits.dims()[1], 1], &device);
            Tensor::cat(vec![logits, none], 2)
        };
        let extra = logits.clone().narrow(1, 0, 1) * self.extra_gain.val() + self.extra_bias.val();
        let mut parts = vec![with_none(extra) + labels.extra_domain.clone()];
        parts.extend((count > 1).then(|| with_none(logits.narrow(1, 1, count - 1)) + labels.region_domain.clone()));
        Tensor::cat(parts, 1)
    }

    /// L of Eq. 4: `[images, subject node, object node, relations]`, and 0 from a node to itself.
    pub(crate) fn pairwise(&self, nodes: &Nodes<B>) -> Tensor<B, 4> {
        let ([images, count], device) = (nodes.real.dims(), nodes.real.device());
        let pairs = images * count * count;
        let embedded = floats(geometry::embed_pairs(&nodes.boxes, count), [pairs, geometry::WIDTH], &device);
        let gain = (0..pairs).map(|pair| if pair % count == pair / count % count { 0.0 } else { PAIRWISE_GAIN });
        let relations = self.geometry_output.forward(relu(self.geometry_hidden.forward(embedded)));
        let kinds = relations.dims()[1];
        (relations * floats(gain.collect(), [pairs, 1], &device)).reshape([images, count, count, kinds])
    }
}

#[cfg(test)]
mod tests;
