//! The CRF's training loss (Eq. 6 and 7), which touches only the manual's own triplets.

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::log_softmax;
use mcnoc_schemas::ClassId;

use crate::layers::indices;
use crate::manual::Manual;

/// Eq. 6, as the mean over images. `truth` has each image's node labels. A node without one
/// neither is predicted nor informs the others.
pub(crate) fn pseudo_likelihood<B: Backend>(
    unary: Tensor<B, 3>,
    pairwise: Tensor<B, 4>,
    manual: &Manual,
    truth: &[Vec<Option<ClassId>>],
) -> Tensor<B, 1> {
    let ([images, nodes, labels], relations, device) = (unary.dims(), pairwise.dims()[3], unary.device());
    let (mut targets, mut senders, mut receivers) = (Vec::new(), Vec::new(), Vec::new());
    for (image, classes) in truth.iter().enumerate() {
        for (node, class) in classes.iter().enumerate().filter_map(|(node, class)| Some((node, (*class)?))) {
            targets.push((image * nodes + node) * labels + class.0);
            for link in manual.links(class) {
                let direction = usize::from(link.other_is_subject);
                senders.push(((image * nodes + node) * 2 + direction) * relations + link.relation.0);
                receivers.push(image * labels + link.other.0);
            }
        }
    }

    let mut scores = unary;
    if !senders.is_empty() {
        // [images, sending node, direction × relation, receiving node]
        let messages = Tensor::cat(vec![pairwise.clone().permute([0, 1, 3, 2]), pairwise.permute([0, 2, 3, 1])], 2);
        let sent = messages.reshape([images * nodes * 2 * relations, nodes]).select(0, indices(senders, &device));
        let field = Tensor::zeros([images * labels, nodes], &device);
        let field = field.select_assign(0, indices(receivers, &device), sent, IndexingUpdateOp::Add);
        scores = scores + field.reshape([images, labels, nodes]).swap_dims(1, 2);
    }
    let conditionals = log_softmax(scores, 2).flatten::<1>(0, 2); // Eq. 7, with θ counted once
    conditionals.select(0, indices(targets, &device)).sum() / -(images as f32)
}
