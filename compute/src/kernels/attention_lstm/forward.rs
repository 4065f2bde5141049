//! The recurrence, tuned for the CPU: three matmuls a step, and one pass over each row between them.
//!
//! A row's hidden states are `[h₁, h₂]`, and its cells `[c₁, c₂]`. Rows name their image, so that no
//! image is copied for its sequences.

use std::ops::Range;

use burn::prelude::*;
use rayon::prelude::*;

use super::{AttentionLstm, LstmCache};
use crate::cpu::{CpuBackend, Matrix, PackedMatrix, View, add_matmul, matmul, simd};
use crate::host::{floats, to_host};
use crate::vectorised;

/// The fewest rows that are worth handing to another thread.
pub(super) const GRAIN: usize = 6;

/// What the recurrence reads. Each is [`AttentionLstm`]'s tensor of that name.
pub(super) struct Inputs {
    pub(super) from_state: Matrix,
    pub(super) query: Matrix,
    pub(super) score: Matrix,
    pub(super) language: Matrix,
    pub(super) language_bias: Matrix,
    /// `[images × nodes, attention]`.
    pub(super) keys: Matrix,
    /// `[images × nodes, projection]`.
    pub(super) values: Matrix,
    pub(super) padding: Matrix,
}

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) hidden: usize,
    pub(super) attention: usize,
    pub(super) projection: usize,
    pub(super) nodes: usize,
    /// The language LSTM's input: the attended region, the new h1 and the old h2.
    pub(super) language_input: usize,
}

/// What each row of each step computed, one step after another.
pub(super) struct Tape {
    /// The attention LSTM's gates: their sums before a step, and their activations after it.
    pub(super) attention_gates: Vec<f32>,
    /// The language LSTM's activations.
    pub(super) language_gates: Vec<f32>,
    pub(super) queries: Vec<f32>,
    /// The attention over the nodes.
    pub(super) weights: Vec<f32>,
    pub(super) language_input: Vec<f32>,
    pub(super) states: Vec<f32>,
    pub(super) cells: Vec<f32>,
}

pub(super) struct Recurrence {
    pub(super) inputs: Inputs,
    pub(super) sizes: Sizes,
    packed_from_state: PackedMatrix,
    packed_query: PackedMatrix,
    /// Without the rows of the attended region, if there are `value_gates`.
    packed_language: PackedMatrix,
    /// `[images × nodes, 4 × hidden]`: each value's term of the language LSTM's gates. Mixing these costs less than
    /// multiplying the mix, but leaves no input on the tape for a gradient.
    value_gates: Option<Matrix>,
}

impl<B: Backend> AttentionLstm<B> {
    /// In the order of the fields of [`Inputs`].
    pub(super) fn into_matrices(self) -> [Tensor<B, 2>; 8] {
        let Self { from_state, query, score, language, language_bias, keys, values, padding } = self;
        [from_state, query, score, language, language_bias, keys.flatten(0, 1), values.flatten(0, 1), padding]
    }
}

/// `rows` of a matrix that is `width` wide.
pub(super) fn part<'a>(values: &'a mut [f32], rows: &Range<usize>, width: usize) -> &'a mut [f32] {
    &mut values[rows.start * width..rows.end * width]
}

impl Tape {
    /// h₂ of each row.
    pub(super) fn language_states(&self, hidden: usize) -> Vec<f32> {
        Vec::from_iter(self.states.chunks(2 * hidden).map(|both| &both[hidden..])).concat()
    }
}

impl Recurrence {
    pub(super) fn new(inputs: [Matrix; 8], needs_gradients: bool) -> Self {
        let [from_state, query, score, language, language_bias, keys, values, padding] = inputs;
        let hidden = language.width() / 4;
        let projection = values.width();
        let sizes = Sizes {
            hidden,
            attention: keys.width(),
            projection,
            nodes: padding.width(),
            language_input: projection + 2 * hidden,
        };
        let mixed = if needs_gradients { 0 } else { projection };
        let value_gates = || Matrix::new(matmul(values.view(), language.view().rows(0..projection)), 4 * hidden);
        Self {
            value_gates: (!needs_gradients).then(value_gates),
            packed_from_state: PackedMatrix::new(from_state.view()),
            packed_query: PackedMatrix::new(query.view()),
            packed_language: PackedMatrix::new(language.view().rows(mixed..sizes.language_input)),
            inputs: Inputs { from_state, query, score, language, language_bias, keys, values, padding },
            sizes,
        }
    }

    /// `gates` are the terms of each row's attention LSTM that need no recurrence.
    pub(super) fn tape(&self, gates: Vec<f32>) -> Tape {
        let Sizes { hidden, attention, nodes, language_input, .. } = self.sizes;
        let rows = gates.len() / (4 * hidden);
        let zeros = |width: usize| vec![0.0; rows * width];
        Tape {
            attention_gates: gates,
            language_gates: self.inputs.language_bias.repeat(rows),
            queries: zeros(attention),
            weights: zeros(nodes),
            language_input: zeros(if self.value_gates.is_some() { 0 } else { language_input }),
            states: zeros(2 * hidden),
            cells: zeros(2 * hidden),
        }
    }

    /// Fills `rows` of `tape`. They hold their old hidden states and cells, which are all 0 if `is_first`.
    pub(super) fn step(&self, tape: &mut Tape, rows: &Range<usize>, images: &[usize], is_first: bool) {
        let Sizes { hidden, attention, projection, nodes, language_input: width } = self.sizes;
        let attention_gates = part(&mut tape.attention_gates, rows, 4 * hidden);
        let language_gates = part(&mut tape.language_gates, rows, 4 * hidden);
        let states = part(&mut tape.states, rows, 2 * hidden);
        let cells = part(&mut tape.cells, rows, 2 * hidden);
        let queries = part(&mut tape.queries, rows, attention);
        let layer = |gates: &mut [f32], states: &mut [f32], cells: &mut [f32], span: Range<usize>| {
            (gates.par_chunks_mut(4 * hidden), states.par_chunks_mut(2 * hidden), cells.par_chunks_mut(2 * hidden))
                .into_par_iter()
                .with_min_len(GRAIN)
                .for_each(|(gates, output, cell)| lstm(gates, &mut output[span.clone()], &mut cell[span.clone()]));
        };

        if !is_first {
            add_matmul(View::new(states, 2 * hidden), &self.packed_from_state, attention_gates);
        }
        layer(attention_gates, states, cells, 0..hidden);
        add_matmul(View::new(states, 2 * hidden).columns(0..hidden), &self.packed_query, queries);
        let weights = part(&mut tape.weights, rows, nodes);
        match &self.value_gates {
            Some(value_gates) => {
                self.attend_all(images, queries, weights, value_gates, language_gates);
                add_matmul(View::new(states, 2 * hidden), &self.packed_language, language_gates);
            }
            None => {
                let language_input = part(&mut tape.language_input, rows, width);
                self.attend_all(images, queries, weights, &self.inputs.values, language_input);
                for (input, state) in language_input.chunks_mut(width).zip(states.chunks(2 * hidden)) {
                    input[projection..].copy_from_slice(state);
                }
                add_matmul(View::new(language_input, width), &self.packed_language, language_gates);
            }
        }
        layer(language_gates, states, cells, hidden..2 * hidden);
    }

    /// Fills `weights`, and adds each row's mix of `values` to the start of its row of `sums`.
    fn attend_all(&self, images: &[usize], queries: &[f32], weights: &mut [f32], values: &Matrix, sums: &mut [f32]) {
        let Inputs { keys, score, padding, .. } = &self.inputs;
        let Sizes { attention, nodes, .. } = self.sizes;
        let score: &[f32] = score;
        let sums = sums.par_chunks_mut(sums.len() / images.len());
        let rows = (images, queries.par_chunks(attention), weights.par_chunks_mut(nodes), sums).into_par_iter();
        rows.with_min_len(GRAIN).for_each_init(
            || vec![0.0; attention],
            |activated, (&image, query, weights, sums)| {
                vectorised! {
                    for (node, (weight, padding)) in weights.iter_mut().zip(padding.row(image)).enumerate() {
                        tanh_of_sum(keys.row(image * nodes + node), query, activated);
                        *weight = simd::dot(activated, score) + padding;
                    }
                    simd::softmax(weights, 1.0, 1.0);
                    for (node, &weight) in weights.iter().enumerate() {
                        simd::add(sums, weight, values.row(image * nodes + node));
                    }
                }
            },
        );
    }
}

/// The hidden layer of the additive attention: `tanh(key + query)`.
#[inline(always)]
pub(super) fn tanh_of_sum(key: &[f32], query: &[f32], activated: &mut [f32]) {
    for ((activated, key), query) in activated.iter_mut().zip(key).zip(query) {
        *activated = simd::tanh(key + query);
    }
}

/// The input, forget, cell and output gates.
#[inline(always)]
pub(super) fn split_gates(gates: &mut [f32], hidden: usize) -> [&mut [f32]; 4] {
    let (input_gate, rest) = gates.split_at_mut(hidden);
    let (forget_gate, rest) = rest.split_at_mut(hidden);
    let (cell_gate, output_gate) = rest.split_at_mut(hidden);
    [input_gate, &mut forget_gate[..hidden], &mut cell_gate[..hidden], &mut output_gate[..hidden]]
}

/// Turns sums into activations, and the old cell into the new.
fn lstm(gates: &mut [f32], output: &mut [f32], cell: &mut [f32]) {
    let [input_gate, forget_gate, cell_gate, output_gate] = split_gates(gates, cell.len());
    vectorised! {
        for gate in [&mut *input_gate, &mut *forget_gate, &mut *output_gate] {
            for sum in gate {
                *sum = simd::sigmoid(*sum);
            }
        }
        for (((cell, cell_gate), input_gate), forget_gate) in cell.iter_mut().zip(cell_gate).zip(&*input_gate).zip(&*forget_gate) {
            *cell_gate = simd::tanh(*cell_gate);
            *cell = forget_gate * *cell + input_gate * *cell_gate;
        }
        for ((output, output_gate), &cell) in output.iter_mut().zip(&*output_gate).zip(&*cell) {
            *output = output_gate * simd::tanh(cell);
        }
    }
}

struct TunedCache {
    recurrence: Recurrence,
    previous: Option<Tape>,
}

pub(crate) fn cache<B: CpuBackend>(lstm: AttentionLstm<B>) -> Box<dyn LstmCache<B>> {
    Box::new(TunedCache { recurrence: Recurrence::new(lstm.into_matrices().map(Matrix::of), false), previous: None })
}

impl<B: CpuBackend> LstmCache<B> for TunedCache {
    fn step(&mut self, input_gates: Tensor<B, 2>, parents: &[usize], images: &[usize]) -> Tensor<B, 2> {
        let hidden = self.recurrence.sizes.hidden;
        let device = input_gates.device();
        let mut tape = self.recurrence.tape(to_host(input_gates));
        if let Some(previous) = &self.previous {
            for (new, old) in [(&mut tape.states, &previous.states), (&mut tape.cells, &previous.cells)] {
                for (state, parent) in new.chunks_mut(2 * hidden).zip(parents) {
                    state.copy_from_slice(&old[parent * 2 * hidden..][..2 * hidden]);
                }
            }
        }
        self.recurrence.step(&mut tape, &(0..parents.len()), images, self.previous.is_none());
        floats(self.previous.insert(tape).language_states(hidden), [parents.len(), hidden], &device)
    }
}
