//! The tuned recurrence over whole captions, as one operation with its own gradients.
//!
//! Going back a word at a time needs only the gradients of the state. Those of the weights come
//! afterwards, each in one product over all the steps.

use std::ops::Range;

use burn::prelude::*;
use mcnoc_vision::tuned::{self, Matrix, View, add_product, fused, lanes, product};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

use super::forward::{GRAIN, Inputs, Recurrence, Sizes, Tape, part, quarters, squash};
use super::{Captioner, Encoded};
use crate::captions::Packed;

impl<B: Backend> Captioner<B> {
    /// The same as [`plain_unroll`](Self::plain_unroll).
    pub(super) fn tuned_unroll(
        &self,
        images: &Encoded<B>,
        words: Tensor<B, 2>,
        fixed: Tensor<B, 2>,
        packed: &Packed,
    ) -> Tensor<B, 2> {
        let [a, b, c, d, e, f, g, h] = self.recurrent_inputs(images);
        fused([words, fixed, a, b, c, d, e, f, g, h], |[words, fixed, inputs @ ..]| {
            let (recurrence, steps, images) =
                (Recurrence::new(inputs), packed.steps(), Vec::from_iter(packed.images()));
            let (hidden, mut gates) = (recurrence.sizes.hidden, words.to_vec());
            steps.iter().for_each(|rows| lanes::add(part(&mut gates, rows, 4 * hidden), 1.0, &fixed));
            let mut tape = recurrence.tape(gates);
            for (step, rows) in steps.iter().enumerate() {
                if let Some(before) = earlier(&steps, step) {
                    for state in [&mut tape.outputs, &mut tape.memories] {
                        state.copy_within(before.start * 2 * hidden..before.end * 2 * hidden, rows.start * 2 * hidden);
                    }
                }
                recurrence.step(&mut tape, rows, &images[..rows.len()], step == 0);
            }
            let outputs = Vec::from_iter(tape.outputs.chunks(2 * hidden).map(|both| &both[hidden..])).concat();
            let unrolled = Unrolled { inputs: recurrence.inputs, sizes: recurrence.sizes, tape, steps, images };
            (Matrix::new(outputs, hidden), move |gradient: Matrix, _| unrolled.gradients(&gradient))
        })
    }
}

/// The rows that those of `step` follow.
fn earlier(steps: &[Range<usize>], step: usize) -> Option<Range<usize>> {
    let start = steps[step.checked_sub(1)?].start;
    Some(start..start + steps[step].len())
}

struct Unrolled {
    inputs: Inputs,
    sizes: Sizes,
    tape: Tape,
    steps: Vec<Range<usize>>,
    /// Of each caption.
    images: Vec<usize>,
}

/// For each row of the tape, the gradients of what lies between the two LSTMs.
struct Between {
    joined: Vec<f32>,
    /// Of the attention before its softmax.
    scores: Vec<f32>,
    queries: Vec<f32>,
}

impl Unrolled {
    fn gradients(mut self, of_outputs: &Matrix) -> [Option<Matrix>; 10] {
        let between = self.go_back(of_outputs);
        let [keys, values, score] = self.of_images(&between);
        let (Sizes { hidden, attention, projection, joined, .. }, Self { tape, steps, .. }) = (self.sizes, self);
        let (first, second) = (View::new(&tape.first, 4 * hidden), View::new(&tape.second, 4 * hidden));
        let mut fixed = vec![0.0; steps[0].len() * 4 * hidden];
        steps
            .iter()
            .for_each(|rows| lanes::add(&mut fixed, 1.0, &tape.first[rows.start * 4 * hidden..rows.end * 4 * hidden]));

        let before = (0..steps.len()).filter_map(|step| earlier(&steps, step));
        let before =
            Vec::from_iter(before.map(|rows| &tape.outputs[rows.start * 2 * hidden..rows.end * 2 * hidden])).concat();
        let from_state =
            product(View::new(&before, 2 * hidden).transposed(), first.rows(steps[0].end..first.shape()[0]));
        let attending = View::new(&tape.outputs, 2 * hidden).columns(0..hidden);
        let query = product(attending.transposed(), View::new(&between.queries, attention));
        let language = product(View::new(&tape.joined, joined).transposed(), second);
        let (bias, matrix) =
            (lanes::sum_rows(&tape.second, 4 * hidden), |values, width| Some(Matrix::new(values, width)));
        [
            matrix(tape.first, 4 * hidden),
            matrix(fixed, 4 * hidden),
            matrix(from_state, 4 * hidden),
            matrix(query, attention),
            matrix(score, 1),
            matrix(language, 4 * hidden),
            matrix(bias, 4 * hidden),
            matrix(keys, attention),
            matrix(values, projection),
            None,
        ]
    }

    /// Replaces the gates' activations on the tape by the gradients of their sums.
    fn go_back(&mut self, of_outputs: &Matrix) -> Between {
        let (Sizes { hidden, attention, projection, nodes, joined: width }, Self { inputs, tape, steps, images, .. }) =
            (self.sizes, self);
        let [from_state, query, language] = [&inputs.from_state, &inputs.query, &inputs.language]
            .map(|weight| tuned::Packed::new(weight.view().transposed()));
        let zeros = |width: usize| vec![0.0; of_outputs.len() / hidden * width];
        let mut between = Between { joined: zeros(width), scores: zeros(nodes), queries: zeros(attention) };
        // The gradients of each caption's outputs and memories, from the steps after this one.
        let [mut outputs, mut memories, nothing] = [(); 3].map(|()| vec![0.0; images.len() * 2 * hidden]);
        for (step, rows) in steps.iter().enumerate().rev() {
            let state = |rows: &Range<usize>| &tape.memories[rows.start * 2 * hidden..rows.end * 2 * hidden];
            let (old, new) = (earlier(steps, step).map_or(&nothing[..], |rows| state(&rows)), state(rows));
            let mut layer = |gates: &mut [f32], outputs: &mut [f32], more: &[f32], own: Range<usize>| {
                let states =
                    (old.par_chunks(2 * hidden), new.par_chunks(2 * hidden), memories.par_chunks_mut(2 * hidden));
                (gates.par_chunks_mut(4 * hidden), outputs.par_chunks_mut(2 * hidden), more.par_chunks(hidden), states)
                    .into_par_iter()
                    .with_min_len(GRAIN)
                    .for_each(|(gates, output, more, (old, new, memory))| {
                        lanes::add(&mut output[own.clone()], 1.0, more);
                        let values = [&old[own.clone()], &new[own.clone()], &output[own.clone()]];
                        lstm(gates, values, &mut memory[own.clone()]);
                        output[own.clone()].fill(0.0);
                    });
            };
            let (first, second) = (part(&mut tape.first, rows, 4 * hidden), part(&mut tape.second, rows, 4 * hidden));
            let (outputs, joined) = (&mut outputs[..rows.len() * 2 * hidden], part(&mut between.joined, rows, width));
            let (scores, queries) =
                (part(&mut between.scores, rows, nodes), part(&mut between.queries, rows, attention));

            layer(second, outputs, &of_outputs[rows.start * hidden..], hidden..2 * hidden);
            add_product(View::new(second, 4 * hidden), &language, joined);
            let seen = (
                tape.queries[rows.start * attention..].par_chunks(attention),
                tape.weights[rows.start * nodes..].par_chunks(nodes),
            );
            (
                &images[..],
                joined.par_chunks(width),
                seen,
                scores.par_chunks_mut(nodes),
                queries.par_chunks_mut(attention),
            )
                .into_par_iter()
                .with_min_len(GRAIN)
                .for_each_init(
                    || vec![0.0; attention],
                    |squashed, (&image, joined, (query, weights), scores, of_query)| {
                        attend(
                            inputs,
                            image * nodes,
                            [query, weights, &joined[..projection]],
                            [squashed, scores, of_query],
                        );
                    },
                );
            // The new h1 gets its gradient for this step, and the old h2 its own for the step before.
            for (output, joined) in outputs.chunks_mut(2 * hidden).zip(joined.chunks(width)) {
                lanes::add(output, 1.0, &joined[projection..]);
            }
            layer(first, outputs, &product(View::new(queries, attention), &query), 0..hidden);
            if step > 0 {
                add_product(View::new(first, 4 * hidden), &from_state, outputs);
            }
        }
        between
    }

    /// The gradients of the keys, the values and the attention's last layer. Each image sums its own rows.
    fn of_images(&self, between: &Between) -> [Vec<f32>; 3] {
        let (Sizes { attention, projection, nodes, joined, .. }, Self { inputs, tape, steps, images, .. }) =
            (self.sizes, self);
        let (mut keys, mut values) = (vec![0.0; inputs.keys.len()], vec![0.0; inputs.values.len()]);
        let (mut scores, last): (_, &[f32]) = (vec![0.0; keys.len() / nodes], &inputs.score);
        let parts = (
            keys.par_chunks_mut(nodes * attention),
            values.par_chunks_mut(nodes * projection),
            scores.par_chunks_mut(attention),
        );
        parts.into_par_iter().enumerate().for_each(|(image, (keys, values, of_last))| {
            let own = steps.iter().flat_map(|rows| rows.clone().zip(images)).filter(|(_, own)| **own == image);
            let (rows, squashed) = (Vec::from_iter(own.map(|(row, _)| row)), &mut vec![0.0; attention][..]);
            vectorised! {
                for (node, (key, value)) in keys.chunks_mut(attention).zip(values.chunks_mut(projection)).enumerate() {
                    for &row in &rows {
                        let score = between.scores[row * nodes + node];
                        squash(inputs.keys.row(image * nodes + node), &tape.queries[row * attention..], squashed);
                        lanes::add(of_last, score, squashed);
                        through_squash(key, score, last, squashed);
                        lanes::add(value, tape.weights[row * nodes + node], &between.joined[row * joined..]);
                    }
                }
            }
        });
        [keys, values, lanes::sum_rows(&scores, attention)]
    }
}

/// From the gradient of the attended region to those of the scores and of the query.
fn attend(
    inputs: &Inputs,
    first_node: usize,
    [query, weights, of_attended]: [&[f32]; 3],
    [squashed, scores, of_query]: [&mut [f32]; 3],
) {
    let last: &[f32] = &inputs.score;
    vectorised! {
        for (node, score) in scores.iter_mut().enumerate() {
            *score = lanes::dot(inputs.values.row(first_node + node), of_attended);
        }
        let mean = lanes::dot(scores, weights);
        for (node, (score, weight)) in scores.iter_mut().zip(weights).enumerate() {
            *score = weight * (*score - mean);
            squash(inputs.keys.row(first_node + node), query, squashed);
            through_squash(of_query, *score, last, squashed);
        }
    }
}

/// Adds what the gradient of one node's score gives to its key, and equally to the query.
#[inline(always)]
fn through_squash(sums: &mut [f32], score: f32, last: &[f32], squashed: &[f32]) {
    for ((sum, last), squashed) in sums.iter_mut().zip(last).zip(squashed) {
        *sum += score * last * (1.0 - squashed * squashed);
    }
}

/// Turns activations into the gradients of their sums, and the new memory's gradient into the old one's.
fn lstm(gates: &mut [f32], [old, new, of_output]: [&[f32]; 3], of_memory: &mut [f32]) {
    let [admit, keep, update, show] = quarters(gates, of_memory.len());
    vectorised! {
        for (((of_memory, show), &new), of_output) in of_memory.iter_mut().zip(show).zip(new).zip(of_output) {
            let squashed = lanes::tanh(new);
            *of_memory += of_output * *show * (1.0 - squashed * squashed);
            *show *= of_output * squashed * (1.0 - *show);
        }
        for ((admit, update), of_memory) in admit.iter_mut().zip(update).zip(&*of_memory) {
            (*admit, *update) = (of_memory * *update * *admit * (1.0 - *admit), of_memory * *admit * (1.0 - *update * *update));
        }
        for ((keep, of_memory), old) in keep.iter_mut().zip(of_memory).zip(old) {
            (*keep, *of_memory) = (*of_memory * old * *keep * (1.0 - *keep), *of_memory * *keep);
        }
    }
}
