//! The labels that a node may take.

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_schemas::ClassId;

use crate::layers::IMPOSSIBLE;
use crate::spec::ModelSpec;

/// The frozen side of the CRF, for training or for inference.
pub(crate) struct Labels<B: Backend> {
    /// `[name + 1, classes + 1]`, if names and features share a space: each name's vector and a 1, and zeros for "none".
    pub(super) detector: Option<Tensor<B, 2>>,
    /// `[classes + 1, name]`, centred and at unit length, and zeros for "none".
    pub(super) names: Tensor<B, 2>,
    /// Each `[1, 1, classes + 1]`, and 0 for the labels that such a node may take.
    pub(super) region_domain: Tensor<B, 3>,
    pub(super) extra_domain: Tensor<B, 3>,
    /// `[1, 1, classes + 1]`: 1 for every label but "none".
    pub(super) is_class: Tensor<B, 3>,
    /// `[classes + 1, 1]`: 1 for a class that counts as novel.
    novel: Tensor<B, 2>,
}

impl<B: Kernels> Labels<B> {
    /// Held-out classes are impossible, and the masked ones count as novel.
    pub(crate) fn for_training(spec: &ModelSpec, device: &B::Device) -> Self {
        let roles = &spec.roles;
        let novel = |class| !roles.is_seen(class) || roles.masked.contains(&class);
        Self::new(spec, |class| !roles.held_out.hides(class), novel, device)
    }

    pub(crate) fn for_inference(spec: &ModelSpec, device: &B::Device) -> Self {
        Self::new(spec, |_| true, |class| !spec.is_known(class), device)
    }

    fn new(
        spec: &ModelSpec,
        possible: impl Fn(ClassId) -> bool,
        novel: impl Fn(ClassId) -> bool,
        device: &B::Device,
    ) -> Self {
        let classes = &spec.classes;
        let possible = |class| spec.is_label(class) && possible(class);
        let novel = |class| !classes.table.is_place(class) && novel(class);
        let vectors = &classes.vectors;
        let shape = [vectors.len(), vectors[0].len()];
        let vectors: Tensor<B, 2> = floats(vectors.concat(), shape, device);
        let names = classes.table.ids().flat_map(|class| classes.normalised(class));
        let per_label = |value: &dyn Fn(ClassId) -> f32, none: f32| {
            floats(classes.table.ids().map(value).chain([none]).collect(), [1, 1, shape[0] + 1], device)
        };
        let allow = |allowed: bool| if allowed { 0.0 } else { IMPOSSIBLE };
        let with_none = |rows: Tensor<B, 2>| rows.pad((0, 0, 0, 1), 0.0);
        let by_name = with_none(vectors.pad((0, 1, 0, 0), 1.0)).transpose();
        Self {
            // Laid out anew, since a transposed view would be gathered again for each product.
            detector: classes.is_the_detectors.then(|| floats(to_host(by_name), [shape[1] + 1, shape[0] + 1], device)),
            names: with_none(floats(names.collect(), shape, device)),
            region_domain: per_label(&|class| allow(possible(class)), IMPOSSIBLE),
            extra_domain: per_label(&|class| allow(possible(class) && novel(class)), 0.0),
            is_class: per_label(&|_| 1.0, 0.0),
            novel: per_label(&|class| f32::from(novel(class)), 0.0).reshape([shape[0] + 1, 1]),
        }
    }

    /// 1 − s_c of Eq. 9, `[images, nodes]`: the probability that Eq. 2 puts on novel classes.
    /// The extra node has 0, which gives the words that name nothing somewhere to look.
    pub(crate) fn novelty(&self, unary: Tensor<B, 3>) -> Tensor<B, 2> {
        let [images, nodes, _] = unary.dims();
        let beliefs = B::softmax_rows(unary.detach().flatten(0, 1));
        let novelty = B::product(beliefs, self.novel.clone()).reshape([images, nodes]);
        novelty.slice_fill(s![.., 0..1], 0.0)
    }
}
