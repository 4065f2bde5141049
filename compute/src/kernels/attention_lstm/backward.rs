//! The tuned recurrence over whole sequences, as one operation with its own gradients.
//!
//! Backpropagation through time needs only the gradients of the state. Those of the weights come
//! afterwards, each in one matmul over all the steps.

use std::ops::Range;

use burn::prelude::*;
use rayon::prelude::*;

use super::forward::{GRAIN, Inputs, Recurrence, Sizes, Tape, part, split_gates, tanh_of_sum};
use super::{AttentionLstm, PackedSequences};
use crate::cpu::{CpuBackend, Matrix, PackedMatrix, View, add_matmul, matmul, simd};
use crate::vectorised;

pub(crate) fn unroll<B: CpuBackend>(lstm: AttentionLstm<B>, sequences: PackedSequences<B>) -> Tensor<B, 2> {
    let PackedSequences { step_gates, sequence_gates, images, batch_sizes } = sequences;
    let [from_state, query, score, language, language_bias, keys, values, padding] = lstm.into_matrices();
    let inputs = [step_gates, sequence_gates, from_state, query, score, language, language_bias, keys, values, padding];
    B::fused(inputs, |[step_gates, sequence_gates, inputs @ ..]| {
        let recurrence = Recurrence::new(inputs, true);
        let hidden = recurrence.sizes.hidden;
        let steps =
            Vec::from_iter(batch_sizes.iter().scan(0, |end, &rows| Some(std::mem::replace(end, *end + rows)..*end)));
        let mut gates = step_gates.to_vec();
        steps.iter().for_each(|rows| simd::add(part(&mut gates, rows, 4 * hidden), 1.0, &sequence_gates));
        let mut tape = recurrence.tape(gates);
        for (step, rows) in steps.iter().enumerate() {
            if let Some(before) = earlier(&steps, step) {
                for state in [&mut tape.states, &mut tape.cells] {
                    state.copy_within(before.start * 2 * hidden..before.end * 2 * hidden, rows.start * 2 * hidden);
                }
            }
            recurrence.step(&mut tape, rows, &images[..rows.len()], step == 0);
        }
        let output = Matrix::new(tape.language_states(hidden), hidden);
        let unrolled =
            Unrolled { inputs: recurrence.inputs, sizes: recurrence.sizes, tape, steps, images: images.to_vec() };
        (output, move |gradient: Matrix, _| unrolled.gradients(&gradient))
    })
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
    /// The image of each sequence.
    images: Vec<usize>,
}

/// For each row of the tape, the gradients of what lies between the two LSTMs.
struct AttentionGradients {
    language_input: Vec<f32>,
    /// The gradient of the attention before its softmax.
    scores: Vec<f32>,
    queries: Vec<f32>,
}

impl Unrolled {
    fn gradients(mut self, grad_output: &Matrix) -> [Option<Matrix>; 10] {
        let grad_attention = self.backpropagate(grad_output);
        let [keys, values, score] = self.image_gradients(&grad_attention);
        let Sizes { hidden, attention, projection, language_input, .. } = self.sizes;
        let Self { tape, steps, .. } = self;
        let attention_gates = View::new(&tape.attention_gates, 4 * hidden);
        let language_gates = View::new(&tape.language_gates, 4 * hidden);
        let mut sequence_gates = vec![0.0; steps[0].len() * 4 * hidden];
        steps.iter().for_each(|rows| {
            simd::add(&mut sequence_gates, 1.0, &tape.attention_gates[rows.start * 4 * hidden..rows.end * 4 * hidden])
        });

        let before = (0..steps.len()).filter_map(|step| earlier(&steps, step));
        let before =
            Vec::from_iter(before.map(|rows| &tape.states[rows.start * 2 * hidden..rows.end * 2 * hidden])).concat();
        let from_state = matmul(
            View::new(&before, 2 * hidden).transposed(),
            attention_gates.rows(steps[0].end..attention_gates.shape()[0]),
        );
        let attending = View::new(&tape.states, 2 * hidden).columns(0..hidden);
        let query = matmul(attending.transposed(), View::new(&grad_attention.queries, attention));
        let language = matmul(View::new(&tape.language_input, language_input).transposed(), language_gates);
        let bias = simd::sum_rows(&tape.language_gates, 4 * hidden);
        let matrix = |values, width| Some(Matrix::new(values, width));
        [
            matrix(tape.attention_gates, 4 * hidden),
            matrix(sequence_gates, 4 * hidden),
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
    fn backpropagate(&mut self, grad_output: &Matrix) -> AttentionGradients {
        let Sizes { hidden, attention, projection, nodes, language_input: width } = self.sizes;
        let Self { inputs, tape, steps, images, .. } = self;
        let [from_state, query, language] = [&inputs.from_state, &inputs.query, &inputs.language]
            .map(|weight| PackedMatrix::new(weight.view().transposed()));
        let zeros = |width: usize| vec![0.0; grad_output.len() / hidden * width];
        let mut grad_attention =
            AttentionGradients { language_input: zeros(width), scores: zeros(nodes), queries: zeros(attention) };
        // The gradients of each sequence's hidden states and cells, from the steps after this one.
        let initial_cells = vec![0.0; images.len() * 2 * hidden];
        let mut states = initial_cells.clone();
        let mut cells = initial_cells.clone();
        for (step, rows) in steps.iter().enumerate().rev() {
            let state = |rows: &Range<usize>| &tape.cells[rows.start * 2 * hidden..rows.end * 2 * hidden];
            let old = earlier(steps, step).map_or(&initial_cells[..], |rows| state(&rows));
            let new = state(rows);
            let mut layer = |gates: &mut [f32], states: &mut [f32], grad_extra: &[f32], span: Range<usize>| {
                let own_cells =
                    (old.par_chunks(2 * hidden), new.par_chunks(2 * hidden), cells.par_chunks_mut(2 * hidden));
                (
                    gates.par_chunks_mut(4 * hidden),
                    states.par_chunks_mut(2 * hidden),
                    grad_extra.par_chunks(hidden),
                    own_cells,
                )
                    .into_par_iter()
                    .with_min_len(GRAIN)
                    .for_each(|(gates, output, grad_extra, (old, new, cell))| {
                        simd::add(&mut output[span.clone()], 1.0, grad_extra);
                        lstm_backward(
                            gates,
                            &old[span.clone()],
                            &new[span.clone()],
                            &output[span.clone()],
                            &mut cell[span.clone()],
                        );
                        output[span.clone()].fill(0.0);
                    });
            };
            let attention_gates = part(&mut tape.attention_gates, rows, 4 * hidden);
            let language_gates = part(&mut tape.language_gates, rows, 4 * hidden);
            let states = &mut states[..rows.len() * 2 * hidden];
            let language_input = part(&mut grad_attention.language_input, rows, width);
            let scores = part(&mut grad_attention.scores, rows, nodes);
            let queries = part(&mut grad_attention.queries, rows, attention);

            layer(language_gates, states, &grad_output[rows.start * hidden..], hidden..2 * hidden);
            add_matmul(View::new(language_gates, 4 * hidden), &language, language_input);
            let seen = (
                tape.queries[rows.start * attention..].par_chunks(attention),
                tape.weights[rows.start * nodes..].par_chunks(nodes),
            );
            (
                &images[..],
                language_input.par_chunks(width),
                seen,
                scores.par_chunks_mut(nodes),
                queries.par_chunks_mut(attention),
            )
                .into_par_iter()
                .with_min_len(GRAIN)
                .for_each_init(
                    || vec![0.0; attention],
                    |activated, (&image, language_input, (query, weights), scores, grad_query)| {
                        attend_backward(
                            inputs,
                            image * nodes,
                            query,
                            weights,
                            &language_input[..projection],
                            activated,
                            scores,
                            grad_query,
                        );
                    },
                );
            // The new h1 gets its gradient for this step, and the old h2 its own for the step before.
            for (output, language_input) in states.chunks_mut(2 * hidden).zip(language_input.chunks(width)) {
                simd::add(output, 1.0, &language_input[projection..]);
            }
            layer(attention_gates, states, &matmul(View::new(queries, attention), &query), 0..hidden);
            if step > 0 {
                add_matmul(View::new(attention_gates, 4 * hidden), &from_state, states);
            }
        }
        grad_attention
    }

    /// The gradients of the keys, the values and the attention's last layer. Each image sums its own rows.
    fn image_gradients(&self, grad_attention: &AttentionGradients) -> [Vec<f32>; 3] {
        let Sizes { attention, projection, nodes, language_input, .. } = self.sizes;
        let Self { inputs, tape, steps, images, .. } = self;
        let mut keys = vec![0.0; inputs.keys.len()];
        let mut values = vec![0.0; inputs.values.len()];
        let mut scores = vec![0.0; keys.len() / nodes];
        let score_weight: &[f32] = &inputs.score;
        let parts = (
            keys.par_chunks_mut(nodes * attention),
            values.par_chunks_mut(nodes * projection),
            scores.par_chunks_mut(attention),
        );
        parts.into_par_iter().enumerate().for_each(|(image, (keys, values, grad_score_weight))| {
            let image_rows = steps.iter().flat_map(|rows| rows.clone().zip(images)).filter(|(_, image_rows)| **image_rows == image);
            let rows = Vec::from_iter(image_rows.map(|(row, _)| row));
            let activated = &mut vec![0.0; attention][..];
            vectorised! {
                for (node, (key, value)) in keys.chunks_mut(attention).zip(values.chunks_mut(projection)).enumerate() {
                    for &row in &rows {
                        let score = grad_attention.scores[row * nodes + node];
                        tanh_of_sum(inputs.keys.row(image * nodes + node), &tape.queries[row * attention..], activated);
                        simd::add(grad_score_weight, score, activated);
                        tanh_backward(key, score, score_weight, activated);
                        simd::add(value, tape.weights[row * nodes + node], &grad_attention.language_input[row * language_input..]);
                    }
                }
            }
        });
        [keys, values, simd::sum_rows(&scores, attention)]
    }
}

/// From the gradient of the attended region to those of the scores and of the query.
#[expect(clippy::too_many_arguments, reason = "each is one row of another matrix")]
fn attend_backward(
    inputs: &Inputs,
    first_node: usize,
    query: &[f32],
    weights: &[f32],
    grad_attended: &[f32],
    activated: &mut [f32],
    scores: &mut [f32],
    grad_query: &mut [f32],
) {
    let score_weight: &[f32] = &inputs.score;
    vectorised! {
        for (node, score) in scores.iter_mut().enumerate() {
            *score = simd::dot(inputs.values.row(first_node + node), grad_attended);
        }
        let mean = simd::dot(scores, weights);
        for (node, (score, weight)) in scores.iter_mut().zip(weights).enumerate() {
            *score = weight * (*score - mean);
            tanh_of_sum(inputs.keys.row(first_node + node), query, activated);
            tanh_backward(grad_query, *score, score_weight, activated);
        }
    }
}

/// Adds what the gradient of one node's score gives to its key, and equally to the query.
#[inline(always)]
fn tanh_backward(sums: &mut [f32], score: f32, score_weight: &[f32], activated: &[f32]) {
    for ((sum, score_weight), activated) in sums.iter_mut().zip(score_weight).zip(activated) {
        *sum += score * score_weight * (1.0 - activated * activated);
    }
}

/// Turns activations into the gradients of their sums, and the new cell's gradient into the old one's.
fn lstm_backward(gates: &mut [f32], old: &[f32], new: &[f32], grad_hidden: &[f32], grad_cell: &mut [f32]) {
    let [input_gate, forget_gate, cell_gate, output_gate] = split_gates(gates, grad_cell.len());
    vectorised! {
        for (((grad_cell, output_gate), &new), grad_hidden) in grad_cell.iter_mut().zip(output_gate).zip(new).zip(grad_hidden) {
            let activated = simd::tanh(new);
            *grad_cell += grad_hidden * *output_gate * (1.0 - activated * activated);
            *output_gate *= grad_hidden * activated * (1.0 - *output_gate);
        }
        for ((input_gate, cell_gate), grad_cell) in input_gate.iter_mut().zip(cell_gate).zip(&*grad_cell) {
            let grad_input_gate = grad_cell * *cell_gate * *input_gate * (1.0 - *input_gate);
            *cell_gate = grad_cell * *input_gate * (1.0 - *cell_gate * *cell_gate);
            *input_gate = grad_input_gate;
        }
        for ((forget_gate, grad_cell), old) in forget_gate.iter_mut().zip(grad_cell).zip(old) {
            let grad_forget_gate = *grad_cell * old * *forget_gate * (1.0 - *forget_gate);
            *grad_cell *= *forget_gate;
            *forget_gate = grad_forget_gate;
        }
    }
}
