//! The CRF's training loss (Eq. 6 and 7), which touches only the manual's own triplets.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::log_softmax;
use mcnoc_schemas::ClassId;
use mcnoc_vision::host::{floats, indices};

use super::tuned;
use crate::layers::Kernels;
use crate::manual::Manual;

/// A node's class, and how much it counts to predict it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) node: usize,
    pub(crate) class: ClassId,
    pub(crate) weight: f32,
}

/// Eq. 6, as the mean over images. `truth` has each image's labels. A node without one neither is
/// predicted nor informs the others.
pub(crate) fn pseudo_likelihood<B: Backend>(
    unary: Tensor<B, 3>,
    pairwise: Tensor<B, 4>,
    manual: &Manual,
    truth: &[Vec<Label>],
    kernels: Kernels,
) -> Tensor<B, 1> {
    let ([images, nodes, labels], relations, device) = (unary.dims(), pairwise.dims()[3], unary.device());
    if kernels == Kernels::Tuned {
        let sum = tuned::pseudo_likelihood([unary.flatten(0, 1), pairwise.flatten(0, 2)], manual, truth);
        return sum.reshape([1]) / images as f32;
    }
    let (mut targets, mut weights) = (vec![0; images * nodes], vec![0.0; images * nodes]);
    let (mut senders, mut receivers) = (Vec::new(), Vec::new());
    for (image, Label { node, class, weight }) in
        truth.iter().enumerate().flat_map(|(image, own)| own.iter().map(move |label| (image, *label)))
    {
        (targets[image * nodes + node], weights[image * nodes + node]) = (class.0, weight);
        for link in manual.links(class) {
            senders
                .push(((image * nodes + node) * 2 + usize::from(link.other_is_subject)) * relations + link.relation.0);
            receivers.push(image * labels + link.other.0);
        }
    }
    // A GPU tunes its kernels for each shape, so the lists are filled up with links to a spare row.
    let links = senders.len().next_power_of_two();
    senders.resize(links, 0);
    receivers.resize(links, images * labels);

    // [images, sending node, direction × relation, receiving node]
    let messages = Tensor::cat(vec![pairwise.clone().permute([0, 1, 3, 2]), pairwise.permute([0, 2, 3, 1])], 2);
    let sent = messages.reshape([images * nodes * 2 * relations, nodes]).select(0, indices(senders, &device));
    let field = Tensor::zeros([images * labels + 1, nodes], &device);
    let field = field.select_assign(0, indices(receivers, &device), sent, IndexingUpdateOp::Add);
    let scores = unary + field.narrow(0, 0, images * labels).reshape([images, labels, nodes]).swap_dims(1, 2);

    let conditionals = log_softmax(scores.flatten::<2>(0, 1), 1); // Eq. 7, with θ counted once
    let right = conditionals.gather(1, indices(targets, &device).unsqueeze_dim(1));
    (right * floats(weights, [images * nodes, 1], &device)).sum() / -(images as f32)
}
