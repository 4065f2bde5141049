//! The CRF as batched products with a dense table of its links.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use burn::prelude::*;
use burn::tensor::activation::{log_softmax, softmax};

use super::{Crf, Links, MeanField, Observation, Potentials};
use crate::Kernels;
use crate::host::{floats, indices};

/// Graphs are taken a few at a time, so that no tensor outgrows the 128 MiB that every wgpu device can bind.
const MOST_VALUES: usize = 24 << 20;
/// The field is read back in this many steps on either side of 0.
const LEVELS: f32 = 32_767.0;

pub(crate) struct Products<B: Backend> {
    links: Arc<Links>,
    /// `[subject, object, relation]`. It is large, and a phase that fits only the generator never needs it.
    table: OnceLock<Tensor<B, 3>>,
    device: B::Device,
}

/// The labels that each node may have, and how likely each is. Both are `[graphs, nodes, candidates]`.
struct Beliefs<B: Backend> {
    labels: Tensor<B, 3, Int>,
    weights: Tensor<B, 3>,
}

fn chunks(graphs: usize, values_a_graph: usize) -> impl Iterator<Item = Range<usize>> {
    let size = (MOST_VALUES / values_a_graph).max(1);
    (0..graphs).step_by(size).map(move |first| first..graphs.min(first + size))
}

impl<B: Kernels> Products<B> {
    pub(crate) fn new(links: Arc<Links>, device: &B::Device) -> Self {
        Self { links, table: OnceLock::new(), device: device.clone() }
    }

    fn table(&self, labels: usize) -> Tensor<B, 3> {
        let upload = || floats(self.links.dense(labels), [labels, labels, self.links.relations], &self.device);
        self.table.get_or_init(upload).clone()
    }

    /// `[graphs, nodes, labels]`: what the other nodes add to each label under `beliefs`.
    fn field(&self, beliefs: &Beliefs<B>, pairwise: Tensor<B, 4>, labels: usize) -> Tensor<B, 3> {
        let [graphs, nodes, candidates] = beliefs.weights.dims();
        let relations = self.links.relations;
        let table = self.table(labels);
        let of_chunk = |chunk: Range<usize>| {
            let senders = chunk.len() * nodes;
            // [senders, labels, relations]: the sender's expected link with each label, when it lies on `axis`
            let expected_links = |axis: usize| {
                let of_candidate = |candidate: usize| {
                    let place = s![chunk.clone(), .., candidate..candidate + 1];
                    let links = table.clone().select(axis, beliefs.labels.clone().slice(place).reshape([senders]));
                    links.swap_dims(0, axis) * beliefs.weights.clone().slice(place).reshape([senders, 1, 1])
                };
                (1..candidates).map(of_candidate).fold(of_candidate(0), Tensor::add)
            };
            // [senders, relations, receiving node]
            let messages = |axes: [usize; 4]| {
                pairwise.clone().slice(chunk.clone()).permute(axes).reshape([senders, relations, nodes])
            };
            let sent = B::product(expected_links(0), messages([0, 1, 3, 2]))
                + B::product(expected_links(1), messages([0, 2, 3, 1]));
            sent.reshape([chunk.len(), nodes, labels * nodes]).sum_dim(1).reshape([chunk.len(), labels, nodes])
        };
        Tensor::cat(chunks(graphs, nodes * labels * relations.max(nodes)).map(of_chunk).collect(), 0).swap_dims(1, 2)
    }

    /// `[graphs, nodes × candidates, nodes × candidates]`: the potential between each two candidates.
    fn couplings(&self, candidates: &Tensor<B, 3, Int>, pairwise: Tensor<B, 4>, labels: usize) -> Tensor<B, 3> {
        let [graphs, nodes, count] = candidates.dims();
        let relations = self.links.relations;
        let by_pair = self.table(labels).reshape([labels * labels, relations]);
        let of_chunk = |chunk: Range<usize>| {
            let size = chunk.len();
            let chunk_labels = candidates.clone().slice(chunk.clone());
            let subjects = chunk_labels.clone().reshape([size, nodes, 1, count, 1]);
            let pairs = subjects * labels as i32 + chunk_labels.reshape([size, 1, nodes, 1, count]);
            let links = by_pair.clone().select(0, pairs.reshape([-1])).reshape([
                size * nodes * nodes,
                count * count,
                relations,
            ]);
            let potentials =
                B::product(links, pairwise.clone().slice(chunk).reshape([size * nodes * nodes, relations, 1]));
            let potentials = potentials.reshape([size, nodes, nodes, count, count]).swap_dims(2, 3);
            let one_way = potentials.reshape([size, nodes * count, nodes * count]);
            one_way.clone() + one_way.swap_dims(1, 2)
        };
        Tensor::cat(chunks(graphs, (nodes * count).pow(2) * relations).map(of_chunk).collect(), 0)
    }
}

impl<B: Kernels> Crf<B> for Products<B> {
    fn pseudo_likelihood(
        &self,
        unary: Tensor<B, 3>,
        pairwise: Tensor<B, 4>,
        observed: &[Vec<Observation>],
    ) -> Tensor<B, 1> {
        let [graphs, nodes, labels] = unary.dims();
        let mut targets = vec![0; graphs * nodes];
        let mut is_observed = vec![0.0; graphs * nodes];
        let mut weights = vec![0.0; graphs * nodes];
        for (graph, observations) in observed.iter().enumerate() {
            for &Observation { node, label, weight } in observations {
                targets[graph * nodes + node] = label;
                is_observed[graph * nodes + node] = 1.0;
                weights[graph * nodes + node] = weight;
            }
        }
        let shape = [graphs, nodes, 1];
        let truth = Beliefs {
            labels: indices(targets, &self.device).reshape(shape),
            weights: floats(is_observed, shape, &self.device),
        };
        let conditionals = log_softmax(unary + self.field(&truth, pairwise, labels), 2);
        -(conditionals.gather(2, truth.labels) * floats(weights, shape, &self.device)).sum()
    }

    fn mean_field(&self, potentials: &Potentials, MeanField { top_labels, sweeps }: MeanField) -> Vec<Vec<f32>> {
        let &Potentials { ref sizes, nodes, labels, .. } = potentials;
        let device = &self.device;
        let graphs = sizes.len();
        let count = top_labels.min(labels);
        let shape = [graphs, nodes, count];
        let mut candidates = Vec::new();
        for graph in 0..graphs {
            candidates.extend(potentials.graph(graph).candidates(count));
            candidates.resize((graph + 1) * nodes * count, 0);
        }
        let unary =
            candidates.iter().enumerate().map(|(index, label)| potentials.unary[index / count * labels + label]);
        let unary = floats::<B, 3>(unary.collect(), shape, device);
        let is_real = sizes.iter().flat_map(|&size| (0..nodes).map(move |node| f32::from(node < size)));
        let is_real = floats::<B, 3>(is_real.collect(), [graphs, nodes, 1], device);
        let pairwise = floats(potentials.pairwise.clone(), [graphs, nodes, nodes, self.links.relations], device);
        let candidates = indices(candidates, device).reshape(shape);

        let mut weights = softmax(unary.clone(), 2) * is_real.clone();
        if sweeps > 1 {
            let couplings = self.couplings(&candidates, pairwise.clone(), labels).chunk(nodes, 1);
            for node in (1..sweeps).flat_map(|_| 0..nodes) {
                let node_slice = s![.., node..node + 1, ..];
                let heard = B::product(couplings[node].clone(), weights.clone().reshape([graphs, nodes * count, 1]));
                let belief = softmax(unary.clone().slice(node_slice) + heard.reshape([graphs, 1, count]), 2);
                weights = weights.slice_assign(node_slice, belief * is_real.clone().slice(node_slice));
            }
        }
        let field =
            read_in_16_bits(self.field(&Beliefs { labels: candidates, weights }, pairwise, labels).flatten(0, 1));
        field.chunks(nodes * labels).zip(sizes).map(|(field, size)| field[..size * labels].to_vec()).collect()
    }
}

/// The field is most of what decoding reads back, so it comes as two values to a word, with a scale for each row.
fn read_in_16_bits<B: Backend>(values: Tensor<B, 2>) -> Vec<f32> {
    let width = values.dims()[1];
    let half = width.div_ceil(2);
    let scales = values.clone().abs().max_dim(1).floor() + 1.0;
    let levels = (values / scales.clone() * LEVELS).round().pad((0, 2 * half - width, 0, 0), 0.0).int();
    let words = levels.clone().narrow(1, 0, half) * 0x1_0000 + levels.narrow(1, half, half) + 0x8000;
    let rows = Vec::from_iter(Tensor::cat(vec![scales.int(), words], 1).into_data().iter::<i32>());
    let unpack = |row: &[i32]| {
        let step = row[0] as f32 / LEVELS;
        let levels = row[1..].iter().map(|word| word >> 16).chain(row[1..].iter().map(|word| (word & 0xffff) - 0x8000));
        Vec::from_iter(levels.take(width).map(|level| level as f32 * step))
    };
    rows.chunks(1 + half).flat_map(unpack).collect()
}
