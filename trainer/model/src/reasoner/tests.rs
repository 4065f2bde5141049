//! The CRF against brute-force enumeration of Eq. 1 on tiny graphs.

use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::crf::{Observation, Potentials};
use mcnoc_compute::{Cpu, Kernels, Reference};
use mcnoc_schemas::table::{Class, ManualEntry};
use mcnoc_schemas::{ClassTable, Config};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::marginals::{fields, marginals};
use crate::spec::Manual;

const NODES: usize = 4;
const CLASSES: usize = 3;
const RELATIONS: usize = 2;

struct Graph {
    unary: Vec<f32>,
    pairwise: Vec<f32>,
    /// Subject, relation and object.
    triplets: Vec<[usize; 3]>,
    /// δ of each relation's triplets. Seeds from 20 on weigh them by count.
    strengths: [f32; RELATIONS],
    manual: Manual,
}

impl Graph {
    fn random(seed: u64, coupling: f32) -> Self {
        // Their strengths of up to 2 make up for the halving.
        let weighs_by_count = seed >= 20;
        let coupling = if weighs_by_count { coupling / 2.0 } else { coupling };
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let unary = (0..NODES * CLASSES).map(|_| rng.random_range(-1.0..1.0)).collect();
        let is_self = |index: usize| index / RELATIONS % NODES == index / RELATIONS / NODES;
        let pairwise = (0..NODES * NODES * RELATIONS)
            .map(|index| if is_self(index) { 0.0 } else { rng.random_range(-coupling..coupling) })
            .collect();
        let all =
            (0..CLASSES * RELATIONS * CLASSES).map(|n| [n % CLASSES, n / CLASSES % RELATIONS, n / CLASSES / RELATIONS]);
        let triplets: Vec<_> = all.filter(|&[s, _, o]| [s, o] == [0, 1] || rng.random_bool(0.4)).collect();

        let classes = (0..CLASSES).map(|n| Class { name: n.to_string(), ..Class::default() }).collect();
        let count = |relation: usize| [1, 3][relation];
        let entry = |triplet: &[usize; 3]| {
            let [subject, relation, object] = triplet.map(|n| n.to_string());
            ManualEntry { subject, relation, object, count: count(triplet[1]), ..ManualEntry::default() }
        };
        let manual =
            Manual::new(Vec::from_iter(triplets.iter().map(entry)), &ClassTable::new(classes), weighs_by_count)
                .unwrap();
        let strengths = if weighs_by_count { [1.0, 2.0] } else { [1.0; RELATIONS] };
        Self { unary, pairwise, triplets, strengths, manual }
    }

    /// exp(Σ θ + Σ φ) over the nodes that have a class, straight from Eq. 1 and 5.
    fn weight(&self, classes: &[Option<usize>]) -> f64 {
        let labelled = || classes.iter().enumerate().filter_map(|(node, class)| Some((node, (*class)?)));
        let mut total = 0.0;
        for (i, subject) in labelled() {
            total += self.unary[i * CLASSES + subject];
            for (j, object) in labelled().filter(|&(j, _)| j != i) {
                let holding = (0..RELATIONS).filter(|&k| self.triplets.contains(&[subject, k, object]));
                total +=
                    holding.map(|k| self.strengths[k] * self.pairwise[(i * NODES + j) * RELATIONS + k]).sum::<f32>();
            }
        }
        f64::from(total).exp()
    }

    fn exact_marginals(&self) -> Vec<f64> {
        let mut marginals = [0.0; NODES * CLASSES];
        for code in 0..CLASSES.pow(NODES as u32) {
            let classes: Vec<usize> = (0..NODES).map(|node| code / CLASSES.pow(node as u32) % CLASSES).collect();
            let weight = self.weight(&Vec::from_iter(classes.iter().copied().map(Some)));
            classes.iter().enumerate().for_each(|(node, class)| marginals[node * CLASSES + class] += weight);
        }
        let total: f64 = marginals[..CLASSES].iter().sum();
        marginals.iter().map(|weight| weight / total).collect()
    }

    /// The mean over graphs with these potentials, one for each of `truths`.
    fn pseudo_likelihood<B: Kernels>(&self, truths: &[[Option<usize>; NODES]]) -> f32 {
        let device = Default::default();
        let graphs = truths.len();
        let unary = floats(self.unary.repeat(graphs), [graphs, NODES, CLASSES], &device);
        let pairwise = floats(self.pairwise.repeat(graphs), [graphs, NODES, NODES, RELATIONS], &device);
        let observe =
            |(node, class): (usize, &Option<usize>)| Some(Observation { node, label: (*class)?, weight: 1.0 });
        let observed =
            Vec::from_iter(truths.iter().map(|truth| truth.iter().enumerate().filter_map(observe).collect()));
        to_host(B::crf(self.manual.links.clone(), &device).pseudo_likelihood(unary, pairwise, &observed))[0]
            / graphs as f32
    }

    fn mean_field(&self, sweeps: usize) -> Vec<f32> {
        let settings =
            Config::overridden(&[format!("reason.top_classes={CLASSES} reason.iterations={sweeps}")]).unwrap().reason;
        let (unary, pairwise) = (self.unary.clone(), self.pairwise.clone());
        let potentials = Potentials { unary, pairwise, sizes: vec![NODES], nodes: NODES, labels: CLASSES };
        let crf = Cpu::crf(self.manual.links.clone(), &Default::default());
        marginals(&self.unary, &fields(&*crf, &potentials, &settings)[0], CLASSES).concat()
    }

    fn mean_field_error(&self, sweeps: usize) -> f64 {
        let errors = self.mean_field(sweeps).into_iter().zip(self.exact_marginals());
        errors.map(|(ours, exact)| (f64::from(ours) - exact).abs()).fold(0.0, f64::max)
    }
}

#[test]
fn pseudo_likelihood_matches_conditionals_of_the_joint() {
    let truths = [[Some(0), Some(1), Some(2), Some(1)], [Some(2), None, Some(0), Some(0)]];
    for seed in 0..40 {
        let graph = Graph::random(seed, 2.0);
        let mut expected = 0.0;
        for truth in truths {
            for node in (0..NODES).filter(|&node| truth[node].is_some()) {
                let with = |class| graph.weight(&[&truth[..node], &[Some(class)], &truth[node + 1..]].concat());
                expected -= (graph.weight(&truth) / (0..CLASSES).map(with).sum::<f64>()).ln() / 2.0;
            }
        }
        for loss in [graph.pseudo_likelihood::<Reference>(&truths), graph.pseudo_likelihood::<Cpu>(&truths)] {
            assert!((f64::from(loss) - expected).abs() < 1e-4, "seed {seed}: {loss} against {expected}");
        }
    }
}

#[test]
fn mean_field_matches_enumeration_under_weak_coupling() {
    for seed in 0..40 {
        // The error is of second order in the coupling, and the error of ignoring it of first.
        let graph = Graph::random(seed, 0.03);
        let reasoned = graph.mean_field_error(10);
        let alone = graph.mean_field_error(0);
        assert!(
            reasoned < 3e-4 && reasoned < alone / 10.0,
            "seed {seed}: off by {reasoned}, and {alone} with no coupling"
        );
    }
}

#[test]
fn mean_field_reaches_a_fixed_point_under_strong_coupling() {
    for seed in 0..40 {
        let graph = Graph::random(seed, 1.0);
        let beliefs = graph.mean_field(200);
        for (node, class) in (0..NODES).flat_map(|node| (1..CLASSES).map(move |class| (node, class))) {
            // θ plus the expected φ with each other node, from two-node weights.
            let field = |class: usize| {
                let log_weight = |pairs: &[(usize, usize)]| {
                    let mut classes = [None; NODES];
                    pairs.iter().for_each(|&(node, class)| classes[node] = Some(class));
                    graph.weight(&classes).ln()
                };
                let others =
                    (0..NODES).filter(|&other| other != node).flat_map(|other| (0..CLASSES).map(move |c| (other, c)));
                let alone = log_weight(&[(node, class)]);
                let coupling =
                    |other: (usize, usize)| log_weight(&[(node, class), other]) - alone - log_weight(&[other]);
                alone
                    + others.map(|other| f64::from(beliefs[other.0 * CLASSES + other.1]) * coupling(other)).sum::<f64>()
            };
            let log_odds = f64::from(beliefs[node * CLASSES + class] / beliefs[node * CLASSES]).ln();
            assert!((log_odds - (field(class) - field(0))).abs() < 1e-3, "seed {seed}");
        }
    }
}
