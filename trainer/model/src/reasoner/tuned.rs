//! The pseudo-likelihood and its gradients in one pass over each image, tuned for the CPU.

use burn::prelude::*;
use mcnoc_vision::tuned::{Matrix, fused, lanes};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

use super::pseudo_likelihood::Label;
use crate::manual::Manual;

/// Nodes are handled in whole vectors of this many.
const LANES: usize = 8;

/// The sum over images. The inputs are θ, `[images × nodes, labels]`, and L, `[images × nodes × nodes, relations]`.
pub(super) fn pseudo_likelihood<B: Backend>(
    inputs: [Tensor<B, 2>; 2],
    manual: &Manual,
    truth: &[Vec<Label>],
) -> Tensor<B, 2> {
    fused(inputs, |[unary, pairwise]| {
        let (labels, relations) = (unary.width(), pairwise.width());
        let nodes = unary.len() / labels / truth.len();
        let (mut of_unary, mut of_pairwise) = (vec![0.0; unary.len()], vec![0.0; pairwise.len()]);
        let potentials = (unary.par_chunks(nodes * labels), pairwise.par_chunks(nodes * nodes * relations));
        let gradients =
            (of_unary.par_chunks_mut(nodes * labels), of_pairwise.par_chunks_mut(nodes * nodes * relations));
        let of_image = |(truth, (unary, pairwise), (of_unary, of_pairwise)): (&Vec<Label>, _, _)| {
            Image { nodes, labels, relations, manual, truth }.loss([unary, pairwise], [of_unary, of_pairwise])
        };
        let losses: Vec<f32> = (truth, potentials, gradients).into_par_iter().map(of_image).collect();
        let reverse = move |of_loss: Matrix, _| {
            [(of_unary, labels), (of_pairwise, relations)].map(|(mut values, width)| {
                let factor = of_loss[0];
                values.iter_mut().for_each(|value| *value *= factor);
                Some(Matrix::new(values, width))
            })
        };
        (Matrix::new(vec![losses.iter().sum()], 1), reverse)
    })
}

struct Image<'a> {
    nodes: usize,
    labels: usize,
    relations: usize,
    manual: &'a Manual,
    truth: &'a [Label],
}

impl Image<'_> {
    /// Where L holds what `sender` says to `receiver`: as the subject, and then as the object.
    fn pairs(&self, sender: usize, receiver: usize) -> [usize; 2] {
        [sender * self.nodes + receiver, receiver * self.nodes + sender].map(|pair| pair * self.relations)
    }

    /// For each triplet of `label`'s class: its row among a sender's messages, and the class that it speaks for.
    fn links(&self, label: &Label) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.manual.links(label.class).iter();
        rows.map(|link| (usize::from(link.other_is_subject) * self.relations + link.relation.0, link.other.0))
    }

    fn loss(&self, [unary, pairwise]: [&[f32]; 2], [of_unary, of_pairwise]: [&mut [f32]; 2]) -> f32 {
        // Only the nodes that count are receivers. Each has a column of the messages and of the field.
        let receivers = Vec::from_iter(self.truth.iter().filter(|label| label.weight != 0.0));
        let width = receivers.len().max(1).next_multiple_of(LANES);
        let (mut messages, mut field) = (vec![0.0; 2 * self.relations * width], vec![0.0; self.labels * width]);
        let add = |sums: &mut [f32], row: usize, values: &[f32], from: usize| {
            let (sums, values) = (
                sums[row * width..][..width].as_chunks_mut::<LANES>().0,
                values[from * width..].as_chunks::<LANES>().0,
            );
            sums.iter_mut().zip(values).for_each(|(sums, values)| *sums = std::array::from_fn(|n| sums[n] + values[n]));
        };
        for sender in self.truth {
            for (column, receiver) in receivers.iter().enumerate() {
                let halves = messages.chunks_mut(self.relations * width).zip(self.pairs(sender.node, receiver.node));
                for (rows, start) in halves {
                    rows.chunks_exact_mut(width).zip(&pairwise[start..]).for_each(|(row, &value)| row[column] = value);
                }
            }
            self.links(sender).for_each(|(message, class)| add(&mut field, class, &messages, message));
        }

        // The field becomes its own gradient.
        let mut loss = 0.0;
        for (column, &&Label { node, class, weight }) in receivers.iter().enumerate() {
            let scores = &mut of_unary[node * self.labels..][..self.labels];
            for ((score, own), row) in
                scores.iter_mut().zip(&unary[node * self.labels..]).zip(field.chunks_exact(width))
            {
                *score = own + row[column];
            }
            let right = scores[class.0];
            loss += weight * (vectorised!(lanes::softmax(scores, 1.0, weight)) - right);
            scores[class.0] -= weight;
            field.chunks_exact_mut(width).zip(&*scores).for_each(|(row, &score)| row[column] = score);
        }

        for sender in self.truth {
            messages.fill(0.0);
            self.links(sender).for_each(|(message, class)| add(&mut messages, message, &field, class));
            for (column, receiver) in receivers.iter().enumerate() {
                for (rows, start) in messages.chunks(self.relations * width).zip(self.pairs(sender.node, receiver.node))
                {
                    rows.chunks_exact(width).zip(&mut of_pairwise[start..]).for_each(|(row, sum)| *sum += row[column]);
                }
            }
        }
        loss
    }
}
