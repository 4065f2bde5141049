//! A CRF whose pairwise potentials are sparse: two labels interact only through the relations that link them.
//!
//! The CPU visits each link. A GPU holds them all as one dense table, so its work does not depend on their number.

mod links;
pub(crate) mod products;
mod tuned_loss;
mod tuned_mean_field;

use std::sync::Arc;

use burn::prelude::*;
use rayon::prelude::*;

pub use links::{Link, Links, Triplet};

use crate::cpu::CpuBackend;

/// A node whose label is known. Any other node neither is predicted nor informs the others.
#[derive(Clone, Copy)]
pub struct Observation {
    /// Its index in its graph.
    pub node: usize,
    /// Its true label.
    pub label: usize,
    /// What predicting it counts in the sum.
    pub weight: f32,
}

/// The potentials of some graphs, on the host.
pub struct Potentials {
    /// `[graphs, nodes, labels]`.
    pub unary: Vec<f32>,
    /// `[graphs, subject node, object node, relations]`, and 0 from a node to itself.
    pub pairwise: Vec<f32>,
    /// The real nodes of each graph, which come before its padding.
    pub sizes: Vec<usize>,
    /// The nodes of each graph, with padding.
    pub nodes: usize,
    /// The labels of each node.
    pub labels: usize,
}

/// One graph's share of [`Potentials`].
#[derive(Clone, Copy)]
pub struct Graph<'a> {
    /// `[real nodes, labels]`.
    pub unary: &'a [f32],
    pairwise: &'a [f32],
    stride: usize,
    labels: usize,
}

impl Potentials {
    /// The graph of this index.
    pub fn graph(&self, index: usize) -> Graph<'_> {
        let pairs = self.pairwise.len() / self.sizes.len();
        Graph {
            unary: &self.unary[index * self.nodes * self.labels..][..self.sizes[index] * self.labels],
            pairwise: &self.pairwise[index * pairs..][..pairs],
            stride: self.nodes,
            labels: self.labels,
        }
    }
}

impl Graph<'_> {
    /// What a link of the label at `sender` adds to its other label at `receiver`.
    pub fn message(&self, sender: usize, link: &Link, receiver: usize) -> f32 {
        let (subject, object) = if link.other_is_subject { (receiver, sender) } else { (sender, receiver) };
        link.strength * self.relations(subject, object)[link.relation]
    }

    fn relations(&self, subject: usize, object: usize) -> &[f32] {
        let count = self.pairwise.len() / (self.stride * self.stride);
        &self.pairwise[(subject * self.stride + object) * count..][..count]
    }

    /// The `count` likeliest labels of each node by its unary alone, one node after another. The lower wins a tie.
    fn candidates(&self, count: usize) -> Vec<usize> {
        let of_node = |unary: &[f32]| {
            let order = |a: &usize, b: &usize| unary[*b].total_cmp(&unary[*a]).then(a.cmp(b));
            let mut labels = Vec::from_iter(0..unary.len());
            labels.select_nth_unstable_by(count - 1, order);
            labels.truncate(count);
            labels.sort_by(order);
            labels
        };
        self.unary.chunks(self.labels).flat_map(of_node).collect()
    }
}

/// The settings of mean field. Both are at least 1.
#[derive(Clone, Copy)]
pub struct MeanField {
    /// The labels of each node that it keeps a belief in.
    pub top_labels: usize,
    /// In all but the last, nodes update in turn, since each such update lowers the free energy and all at once may
    /// not. The last scores every label, so that context can raise one from outside the candidates.
    pub sweeps: usize,
}

/// The CRF of one set of links, on a device.
pub trait Crf<B: Backend>: Send + Sync {
    /// The negative log pseudo-likelihood, summed over graphs. The tensors are those of [`Potentials`], and `observed`
    /// has a list for each graph.
    fn pseudo_likelihood(
        &self,
        unary: Tensor<B, 3>,
        pairwise: Tensor<B, 4>,
        observed: &[Vec<Observation>],
    ) -> Tensor<B, 1>;

    /// For each graph, `[real nodes, labels]`: what the other nodes add to each unary under their beliefs.
    fn mean_field(&self, potentials: &Potentials, settings: MeanField) -> Vec<Vec<f32>>;
}

pub(crate) struct Tuned(pub(crate) Arc<Links>);

impl<B: CpuBackend> Crf<B> for Tuned {
    fn pseudo_likelihood(
        &self,
        unary: Tensor<B, 3>,
        pairwise: Tensor<B, 4>,
        observed: &[Vec<Observation>],
    ) -> Tensor<B, 1> {
        tuned_loss::loss(unary, pairwise, observed, &self.0)
    }

    fn mean_field(&self, potentials: &Potentials, settings: MeanField) -> Vec<Vec<f32>> {
        let field = |index: usize| tuned_mean_field::field(potentials.graph(index), &self.0, settings);
        (0..potentials.sizes.len()).into_par_iter().map(field).collect()
    }
}

/// On the CPU, nodes are handled in whole vectors of this many.
const LANES: usize = 8;

/// Adds `strength` times row `from` of `values` to row `row` of `sums`. Both are `width` wide, a multiple of [`LANES`].
#[inline(always)]
fn add_row(sums: &mut [f32], row: usize, values: &[f32], from: usize, strength: f32, width: usize) {
    let sums = sums[row * width..][..width].as_chunks_mut::<LANES>().0;
    for (sums, values) in sums.iter_mut().zip(values[from * width..].as_chunks::<LANES>().0) {
        *sums = std::array::from_fn(|lane| sums[lane] + strength * values[lane]);
    }
}
