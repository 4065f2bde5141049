//! The pseudo-likelihood of a CRF whose pairwise potentials are sparse: two labels interact only through the
//! relations that link them.

pub(crate) mod tuned;

use burn::prelude::*;
use burn::tensor::IndexingUpdateOp;
use burn::tensor::activation::log_softmax;

use crate::host::{floats, indices};

/// A node whose label is known. Any other node neither is predicted nor informs the others.
pub struct Observation {
    /// Its index in its graph.
    pub node: usize,
    /// Its true label.
    pub label: usize,
    /// What predicting it counts in the sum.
    pub weight: f32,
    /// The links of that label.
    pub edges: Vec<Edge>,
}

/// A relation between an observed label and another.
pub struct Edge {
    /// The other label.
    pub label: usize,
    /// The last index of the pairwise potentials.
    pub relation: usize,
    /// Whether the other label is the relation's subject.
    pub other_is_subject: bool,
    /// What its message is multiplied by.
    pub strength: f32,
}

impl Edge {
    /// Its row among a node's messages: first those that the node sends as the subject, and then as the object.
    fn message(&self, relations: usize) -> usize {
        usize::from(self.other_is_subject) * relations + self.relation
    }
}

pub(crate) fn plain<B: Backend>(
    unary: Tensor<B, 3>,
    pairwise: Tensor<B, 4>,
    observed: &[Vec<Observation>],
) -> Tensor<B, 1> {
    let [graphs, nodes, labels] = unary.dims();
    let relations = pairwise.dims()[3];
    let device = unary.device();
    let mut targets = vec![0; graphs * nodes];
    let mut weights = vec![0.0; graphs * nodes];
    let mut senders = Vec::new();
    let mut receivers = Vec::new();
    let mut strengths = Vec::new();
    for (graph, observations) in observed.iter().enumerate() {
        for Observation { node, label, weight, edges } in observations {
            let row = graph * nodes + node;
            targets[row] = *label;
            weights[row] = *weight;
            senders.extend(edges.iter().map(|edge| row * 2 * relations + edge.message(relations)));
            receivers.extend(edges.iter().map(|edge| graph * labels + edge.label));
            strengths.extend(edges.iter().map(|edge| edge.strength));
        }
    }
    // A GPU tunes its kernels for each shape, so the lists are filled up with edges to a spare row.
    let edges = senders.len().next_power_of_two();
    senders.resize(edges, 0);
    receivers.resize(edges, graphs * labels);
    strengths.resize(edges, 0.0);

    // [graphs, sending node, direction × relation, receiving node]
    let messages = Tensor::cat(vec![pairwise.clone().permute([0, 1, 3, 2]), pairwise.permute([0, 2, 3, 1])], 2);
    let sent = messages.reshape([graphs * nodes * 2 * relations, nodes]).select(0, indices(senders, &device));
    let sent = sent * floats(strengths, [edges, 1], &device);
    let field = Tensor::zeros([graphs * labels + 1, nodes], &device);
    let field = field.select_assign(0, indices(receivers, &device), sent, IndexingUpdateOp::Add);
    let scores = unary + field.narrow(0, 0, graphs * labels).reshape([graphs, labels, nodes]).swap_dims(1, 2);

    let conditionals = log_softmax(scores.flatten::<2>(0, 1), 1);
    let of_targets = conditionals.gather(1, indices(targets, &device).unsqueeze_dim(1));
    -(of_targets * floats(weights, [graphs * nodes, 1], &device)).sum()
}
