//! The captioner as a language model that advances many captions a word at a time.

use burn::prelude::*;
use mcnoc_vision::host::{indices, to_host};
use mcnoc_vision::tuned::{Matrix, Packed, View, add_product, affine, lanes};
use mcnoc_vision::vectorised;
use rayon::prelude::*;

use super::forward::{Recurrence, Tape};
use super::plain::State;
use super::{Captioner, Encoded, Start};
use crate::dropout::Dropout;
use crate::layers::Kernels;
use crate::vocabulary::WordId;

/// A caption to advance by one word.
pub(crate) struct Row {
    /// The index of its search.
    pub(crate) search: usize,
    /// Its row at the step before, and 0 at the first step.
    pub(crate) parent: usize,
    /// The word that it reads.
    pub(crate) word: WordId,
}

pub(crate) struct Stepper<'a, B: Backend> {
    captioner: &'a Captioner<B>,
    encoded: &'a Encoded<B>,
    /// The image of each search.
    images: Vec<usize>,
    /// `[searches, 4 × hidden]`.
    gates: Tensor<B, 2>,
    /// The vocabulary's, and then that of any other words to be read.
    embedding: Tensor<B, 2>,
    state: Engine<B>,
}

enum Engine<B: Backend> {
    Plain(Box<State<B>>),
    Tuned(Box<Tuned>),
}

struct Tuned {
    recurrence: Recurrence,
    /// `from_word`, `output` and the embedding.
    packed: [Packed; 3],
    last: Option<Tape>,
}

impl<'a, B: Backend> Stepper<'a, B> {
    pub(crate) fn new(
        captioner: &'a Captioner<B>,
        encoded: &'a Encoded<B>,
        starts: &[Start],
        embedding: Tensor<B, 2>,
    ) -> Self {
        let state = if captioner.kernels() == Kernels::Tuned {
            let [from_word, output, words] =
                [&captioner.from_word.weight, &captioner.output.weight, &captioner.embedding]
                    .map(|weight| Matrix::of(weight.val()));
            let packed = [from_word.view(), output.view(), words.view().transposed()].map(Packed::new);
            let recurrence = Recurrence::new(captioner.recurrent_inputs(encoded).map(Matrix::of));
            Engine::Tuned(Box::new(Tuned { recurrence, packed, last: None }))
        } else {
            Engine::Plain(Box::new(captioner.start(1)))
        };
        let gates = captioner.fixed_gates(encoded, starts, &mut { Dropout::OFF });
        Self { captioner, encoded, images: starts.iter().map(|start| start.image).collect(), gates, embedding, state }
    }

    /// Advances `rows`, and returns their next-word log-probabilities, one row after another.
    pub(crate) fn step(&mut self, rows: &[Row]) -> Vec<f32> {
        let (captioner, device) = (self.captioner, self.embedding.device());
        let images = Vec::from_iter(rows.iter().map(|row| self.images[row.search]));
        let words = self.embedding.clone().select(0, indices(rows.iter().map(|row| row.word.0), &device));
        let gates = self.gates.clone().select(0, indices(rows.iter().map(|row| row.search), &device));
        match &mut self.state {
            Engine::Plain(state) => {
                let parents = indices(rows.iter().map(|row| row.parent), &device);
                let before = state.clone().map(|part| part.select(0, parents.clone()));
                **state = captioner.step(
                    &Encoded { gates, ..self.encoded.select(indices(images, &device)) },
                    captioner.from_word.forward(words),
                    before,
                );
                to_host(captioner.log_probabilities(captioner.output.forward(state[2].clone())))
            }
            Engine::Tuned(tuned) => {
                let bias = captioner.output.bias.as_ref().map(|bias| to_host(bias.val()));
                let biases = [bias.unwrap_or_else(|| vec![0.0; words.dims()[1]]), to_host(captioner.word_bias.val())];
                tuned.step(rows, &images, &Matrix::of(words), to_host(gates), &biases)
            }
        }
    }
}

impl Tuned {
    fn step(
        &mut self,
        rows: &[Row],
        images: &[usize],
        words: &Matrix,
        mut gates: Vec<f32>,
        biases: &[Vec<f32>; 2],
    ) -> Vec<f32> {
        let (hidden, [from_word, output, embedding]) = (self.recurrence.sizes.hidden, &self.packed);
        add_product(words.view(), from_word, &mut gates);
        let mut tape = self.recurrence.tape(gates);
        if let Some(last) = &self.last {
            for (new, old) in [(&mut tape.outputs, &last.outputs), (&mut tape.memories, &last.memories)] {
                for (state, row) in new.chunks_mut(2 * hidden).zip(rows) {
                    state.copy_from_slice(&old[row.parent * 2 * hidden..][..2 * hidden]);
                }
            }
        }
        self.recurrence.step(&mut tape, &(0..rows.len()), images, self.last.is_none());
        let outputs = affine(View::new(&tape.outputs, 2 * hidden).columns(hidden..2 * hidden), output, &biases[0]);
        let mut logits = affine(View::new(&outputs, words.width()), embedding, &biases[1]);
        logits.par_chunks_mut(biases[1].len()).for_each_init(Vec::new, |spare, row| {
            row.clone_into(spare);
            vectorised! {
                let total = lanes::softmax(spare, 1.0, 1.0);
                for logit in row {
                    *logit -= total;
                }
            }
        });
        self.last = Some(tape);
        logits
    }
}
