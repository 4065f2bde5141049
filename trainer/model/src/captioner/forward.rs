//! The recurrence, tuned for the CPU: three products a word, and one pass over each row between them.
//!
//! A row's outputs are `[h1, h2]`, and its memories `[c1, c2]`. Rows name their image, so that no
//! image is copied for its captions.

use std::ops::Range;

use burn::prelude::*;
use mcnoc_vision::tuned::{Matrix, Packed, View, add_product, lanes};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

use super::{Captioner, Encoded};

/// The fewest rows that are worth handing to another thread.
pub(super) const GRAIN: usize = 6;

/// What the recurrence reads. Each is the [`Captioner`]'s or the [`Encoded`] tensor of that name.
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
    pub(super) joined: usize,
}

/// What each row of each step computed, one step after another.
pub(super) struct Tape {
    /// The attention LSTM's gates: their sums before a step, and their activations after it.
    pub(super) first: Vec<f32>,
    /// The language LSTM's activations.
    pub(super) second: Vec<f32>,
    pub(super) queries: Vec<f32>,
    /// The attention over the nodes.
    pub(super) weights: Vec<f32>,
    pub(super) joined: Vec<f32>,
    pub(super) outputs: Vec<f32>,
    pub(super) memories: Vec<f32>,
}

pub(super) struct Recurrence {
    pub(super) inputs: Inputs,
    pub(super) sizes: Sizes,
    /// `from_state`, `query` and `language`.
    packed: [Packed; 3],
}

impl<B: Backend> Captioner<B> {
    /// In the order of the fields of [`Inputs`].
    pub(super) fn recurrent_inputs(&self, images: &Encoded<B>) -> [Tensor<B, 2>; 8] {
        let gates = self.language.weight.dims()[1];
        let no_bias = || Tensor::zeros([1, gates], &self.embedding.device());
        [
            self.from_state.weight.val(),
            self.query.weight.val(),
            self.score.weight.val(),
            self.language.weight.val(),
            self.language.bias.as_ref().map_or_else(no_bias, |bias| bias.val().unsqueeze()),
            images.keys.clone().flatten(0, 1),
            images.values.clone().flatten(0, 1),
            images.padding.clone(),
        ]
    }
}

/// `rows` of a matrix that is `width` wide.
pub(super) fn part<'a>(values: &'a mut [f32], rows: &Range<usize>, width: usize) -> &'a mut [f32] {
    &mut values[rows.start * width..rows.end * width]
}

impl Recurrence {
    pub(super) fn new([from_state, query, score, language, language_bias, keys, values, padding]: [Matrix; 8]) -> Self {
        let (hidden, projection) = (language.width() / 4, values.width());
        let sizes = Sizes {
            hidden,
            attention: keys.width(),
            projection,
            nodes: padding.width(),
            joined: projection + 2 * hidden,
        };
        let packed = [&from_state, &query, &language].map(|weight| Packed::new(weight.view()));
        Self {
            inputs: Inputs { from_state, query, score, language, language_bias, keys, values, padding },
            sizes,
            packed,
        }
    }

    /// `gates` are the terms of each row's attention LSTM that need no recurrence.
    pub(super) fn tape(&self, gates: Vec<f32>) -> Tape {
        let Sizes { hidden, attention, nodes, joined, .. } = self.sizes;
        let rows = gates.len() / (4 * hidden);
        let [queries, weights, joined, outputs, memories] =
            [attention, nodes, joined, 2 * hidden, 2 * hidden].map(|width| vec![0.0; rows * width]);
        Tape {
            first: gates,
            second: self.inputs.language_bias.repeat(rows),
            queries,
            weights,
            joined,
            outputs,
            memories,
        }
    }

    /// Fills `rows` of `tape`. They hold their old outputs and memories, which are all 0 if `is_first`.
    pub(super) fn step(&self, tape: &mut Tape, rows: &Range<usize>, images: &[usize], is_first: bool) {
        let (Sizes { hidden, attention, projection, nodes, joined: width }, [from_state, query, language]) =
            (self.sizes, &self.packed);
        let (first, second) = (part(&mut tape.first, rows, 4 * hidden), part(&mut tape.second, rows, 4 * hidden));
        let (outputs, memories) =
            (part(&mut tape.outputs, rows, 2 * hidden), part(&mut tape.memories, rows, 2 * hidden));
        let (queries, joined) = (part(&mut tape.queries, rows, attention), part(&mut tape.joined, rows, width));
        let layer = |gates: &mut [f32], outputs: &mut [f32], memories: &mut [f32], own: Range<usize>| {
            (gates.par_chunks_mut(4 * hidden), outputs.par_chunks_mut(2 * hidden), memories.par_chunks_mut(2 * hidden))
                .into_par_iter()
                .with_min_len(GRAIN)
                .for_each(|(gates, output, memory)| lstm(gates, &mut output[own.clone()], &mut memory[own.clone()]));
        };

        if !is_first {
            add_product(View::new(outputs, 2 * hidden), from_state, first);
        }
        layer(first, outputs, memories, 0..hidden);
        add_product(View::new(outputs, 2 * hidden).columns(0..hidden), query, queries);
        let weights = part(&mut tape.weights, rows, nodes).par_chunks_mut(nodes);
        (images, queries.par_chunks(attention), weights, outputs.par_chunks(2 * hidden), joined.par_chunks_mut(width))
            .into_par_iter()
            .with_min_len(GRAIN)
            .for_each_init(
                || vec![0.0; attention],
                |squashed, (&image, query, weights, output, joined)| {
                    self.attend(image, query, squashed, weights, &mut joined[..projection]);
                    joined[projection..].copy_from_slice(output);
                },
            );
        add_product(View::new(joined, width), language, second);
        layer(second, outputs, memories, hidden..2 * hidden);
    }

    fn attend(&self, image: usize, query: &[f32], squashed: &mut [f32], weights: &mut [f32], attended: &mut [f32]) {
        let (Inputs { keys, values, score, padding, .. }, start) = (&self.inputs, image * self.sizes.nodes);
        let score: &[f32] = score;
        vectorised! {
            for (node, (weight, padding)) in weights.iter_mut().zip(padding.row(image)).enumerate() {
                squash(keys.row(start + node), query, squashed);
                *weight = lanes::dot(squashed, score) + padding;
            }
            lanes::softmax(weights, 1.0, 1.0);
            for (node, &weight) in weights.iter().enumerate() {
                lanes::add(attended, weight, values.row(start + node));
            }
        }
    }
}

/// The hidden layer of the attention.
#[inline(always)]
pub(super) fn squash(key: &[f32], query: &[f32], squashed: &mut [f32]) {
    for ((squashed, key), query) in squashed.iter_mut().zip(key).zip(query) {
        *squashed = lanes::tanh(key + query);
    }
}

/// The gates that admit, keep, update and show.
#[inline(always)]
pub(super) fn quarters(gates: &mut [f32], hidden: usize) -> [&mut [f32]; 4] {
    let (admit, rest) = gates.split_at_mut(hidden);
    let (keep, rest) = rest.split_at_mut(hidden);
    let (update, show) = rest.split_at_mut(hidden);
    [admit, &mut keep[..hidden], &mut update[..hidden], &mut show[..hidden]]
}

/// Turns sums into activations, and the old memory into the new.
fn lstm(gates: &mut [f32], output: &mut [f32], memory: &mut [f32]) {
    let [admit, keep, update, show] = quarters(gates, memory.len());
    vectorised! {
        for gate in [&mut *admit, &mut *keep, &mut *show] {
            for sum in gate {
                *sum = lanes::sigmoid(*sum);
            }
        }
        for (((memory, update), admit), keep) in memory.iter_mut().zip(update).zip(&*admit).zip(&*keep) {
            *update = lanes::tanh(*update);
            *memory = keep * *memory + admit * *update;
        }
        for ((output, show), &memory) in output.iter_mut().zip(&*show).zip(&*memory) {
            *output = show * lanes::tanh(memory);
        }
    }
}
