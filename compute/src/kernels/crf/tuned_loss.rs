//! The pseudo-likelihood and its gradients in one pass over each graph, tuned for the CPU.

use burn::prelude::*;
use rayon::prelude::*;

use super::{LANES, Links, Observation, add_row};
use crate::cpu::{CpuBackend, Matrix, simd};
use crate::vectorised;

pub(super) fn loss<B: CpuBackend>(
    unary: Tensor<B, 3>,
    pairwise: Tensor<B, 4>,
    observed: &[Vec<Observation>],
    links: &Links,
) -> Tensor<B, 1> {
    let sum = B::fused([unary.flatten(0, 1), pairwise.flatten(0, 2)], |[unary, pairwise]| {
        let labels = unary.width();
        let relations = pairwise.width();
        let nodes = unary.len() / labels / observed.len();
        let mut grad_unary = vec![0.0; unary.len()];
        let mut grad_pairwise = vec![0.0; pairwise.len()];
        let potentials = (unary.par_chunks(nodes * labels), pairwise.par_chunks(nodes * nodes * relations));
        let gradients =
            (grad_unary.par_chunks_mut(nodes * labels), grad_pairwise.par_chunks_mut(nodes * nodes * relations));
        let of_graph = |(observed, (unary, pairwise), (grad_unary, grad_pairwise)): (&Vec<Observation>, _, _)| {
            Graph { nodes, labels, relations, observed, links }.loss(unary, pairwise, grad_unary, grad_pairwise)
        };
        let losses: Vec<f32> = (observed, potentials, gradients).into_par_iter().map(of_graph).collect();
        let backward = move |grad_loss: Matrix, _| {
            [(grad_unary, labels), (grad_pairwise, relations)].map(|(mut values, width)| {
                let factor = grad_loss[0];
                values.iter_mut().for_each(|value| *value *= factor);
                Some(Matrix::new(values, width))
            })
        };
        (Matrix::new(vec![losses.iter().sum()], 1), backward)
    });
    sum.reshape([1])
}

struct Graph<'a> {
    nodes: usize,
    labels: usize,
    relations: usize,
    observed: &'a [Observation],
    links: &'a Links,
}

impl Graph<'_> {
    /// Where `pairwise` holds what `sender` says to `receiver`: as the subject, and then as the object.
    fn pairs(&self, sender: usize, receiver: usize) -> [usize; 2] {
        [sender * self.nodes + receiver, receiver * self.nodes + sender].map(|pair| pair * self.relations)
    }

    fn loss(&self, unary: &[f32], pairwise: &[f32], grad_unary: &mut [f32], grad_pairwise: &mut [f32]) -> f32 {
        // Only the nodes that count are receivers. Each has a column of the messages and of the field.
        let receivers = Vec::from_iter(self.observed.iter().filter(|observation| observation.weight != 0.0));
        let width = receivers.len().max(1).next_multiple_of(LANES);
        let mut messages = vec![0.0; 2 * self.relations * width];
        let mut field = vec![0.0; self.labels * width];
        for sender in self.observed {
            for (column, receiver) in receivers.iter().enumerate() {
                let halves = messages.chunks_mut(self.relations * width).zip(self.pairs(sender.node, receiver.node));
                for (rows, start) in halves {
                    rows.chunks_exact_mut(width).zip(&pairwise[start..]).for_each(|(row, &value)| row[column] = value);
                }
            }
            for link in self.links.of(sender.label) {
                add_row(&mut field, link.other, &messages, link.message(self.relations), link.strength, width);
            }
        }

        // The field becomes its own gradient.
        let mut loss = 0.0;
        for (column, &&Observation { node, label, weight }) in receivers.iter().enumerate() {
            let scores = &mut grad_unary[node * self.labels..][..self.labels];
            for ((score, base), row) in
                scores.iter_mut().zip(&unary[node * self.labels..]).zip(field.chunks_exact(width))
            {
                *score = base + row[column];
            }
            let of_target = scores[label];
            loss += weight * (vectorised!(simd::softmax(scores, 1.0, weight)) - of_target);
            scores[label] -= weight;
            field.chunks_exact_mut(width).zip(&*scores).for_each(|(row, &score)| row[column] = score);
        }

        for sender in self.observed {
            messages.fill(0.0);
            for link in self.links.of(sender.label) {
                add_row(&mut messages, link.message(self.relations), &field, link.other, link.strength, width);
            }
            for (column, receiver) in receivers.iter().enumerate() {
                for (rows, start) in messages.chunks(self.relations * width).zip(self.pairs(sender.node, receiver.node))
                {
                    rows.chunks_exact(width)
                        .zip(&mut grad_pairwise[start..])
                        .for_each(|(row, sum)| *sum += row[column]);
                }
            }
        }
        loss
    }
}
