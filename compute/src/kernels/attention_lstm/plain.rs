//! The recurrence in burn's own operations.

use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::{sigmoid, softmax};

use super::{AttentionLstm, LstmCache, PackedSequences};
use crate::Kernels;
use crate::host::indices;
use crate::kernels::linear;

/// Each is `[rows, hidden]`.
#[derive(Clone)]
struct LstmState<B: Kernels> {
    hidden: Tensor<B, 2>,
    cell: Tensor<B, 2>,
}

impl<B: Kernels> LstmState<B> {
    /// `gates` is `[rows, 4 × hidden]`, before the activations.
    fn advanced(self, gates: Tensor<B, 2>) -> Self {
        let width = self.cell.dims()[1];
        let [input_gate, forget_gate, cell_gate, output_gate] =
            std::array::from_fn(|gate| gates.clone().narrow(1, gate * width, width));
        let cell = sigmoid(forget_gate) * self.cell + sigmoid(input_gate) * cell_gate.tanh();
        Self { hidden: sigmoid(output_gate) * cell.clone().tanh(), cell }
    }
}

#[derive(Clone)]
struct State<B: Kernels> {
    attention: LstmState<B>,
    language: LstmState<B>,
}

impl<B: Kernels> State<B> {
    fn zeros(lstm: &AttentionLstm<B>, rows: usize) -> Self {
        let zeros = Tensor::zeros([rows, lstm.query.dims()[0]], &lstm.query.device());
        let layer = LstmState { hidden: zeros.clone(), cell: zeros };
        Self { attention: layer.clone(), language: layer }
    }

    fn map(self, change: impl Fn(Tensor<B, 2>) -> Tensor<B, 2>) -> Self {
        let layer = |LstmState { hidden, cell }| LstmState { hidden: change(hidden), cell: change(cell) };
        Self { attention: layer(self.attention), language: layer(self.language) }
    }
}

impl<B: Kernels> AttentionLstm<B> {
    /// With an image for each row of a state.
    fn for_rows(self, images: &[usize]) -> Self {
        let images = indices(images.iter().copied(), &self.keys.device());
        Self {
            keys: self.keys.select(0, images.clone()),
            values: self.values.select(0, images.clone()),
            padding: self.padding.select(0, images),
            ..self
        }
    }

    fn first_rows(self, rows: usize) -> Self {
        Self {
            keys: self.keys.narrow(0, 0, rows),
            values: self.values.narrow(0, 0, rows),
            padding: self.padding.narrow(0, 0, rows),
            ..self
        }
    }

    fn step(&self, input_gates: Tensor<B, 2>, State { attention, language }: State<B>, dtype: FloatDType) -> State<B> {
        let matmul = |input: Tensor<B, 2>, weight: &Tensor<B, 2>| linear::plain(input, weight.clone(), None, dtype);
        let recurrent =
            matmul(Tensor::cat(vec![attention.hidden.clone(), language.hidden.clone()], 1), &self.from_state);
        let attention = attention.advanced(recurrent + input_gates);

        let query = matmul(attention.hidden.clone(), &self.query).unsqueeze_dim(1); // [rows, 1, attention]
        let scores = matmul((self.keys.clone() + query).tanh().flatten(0, 1), &self.score).reshape(self.padding.dims());
        let weights = softmax(scores + self.padding.clone(), 1); // [rows, nodes]
        let attended = weights.unsqueeze_dim(1).matmul(self.values.clone()).squeeze_dim(1); // [rows, projection]

        let input = Tensor::cat(vec![attended, attention.hidden.clone(), language.hidden.clone()], 1);
        let language = language.advanced(matmul(input, &self.language) + self.language_bias.clone());
        State { attention, language }
    }
}

pub(crate) fn unroll<B: Kernels>(
    lstm: AttentionLstm<B>,
    sequences: PackedSequences<B>,
    dtype: FloatDType,
) -> Tensor<B, 2> {
    let PackedSequences { step_gates, mut sequence_gates, images, batch_sizes } = sequences;
    let mut state = State::zeros(&lstm, images.len());
    let mut lstm = lstm.for_rows(images);
    let mut outputs = Vec::new();
    for gates in step_gates.split_with_sizes(batch_sizes.to_vec(), 0) {
        let rows = gates.dims()[0];
        if rows < sequence_gates.dims()[0] {
            lstm = lstm.first_rows(rows);
            state = state.map(|part| part.narrow(0, 0, rows));
            sequence_gates = sequence_gates.narrow(0, 0, rows);
        }
        state = lstm.step(gates + sequence_gates.clone(), state, dtype);
        outputs.push(state.language.hidden.clone());
    }
    Tensor::cat(outputs, 0)
}

struct PlainCache<B: Kernels> {
    lstm: AttentionLstm<B>,
    state: State<B>,
    dtype: FloatDType,
}

pub(crate) fn cache<B: Kernels>(lstm: AttentionLstm<B>, dtype: FloatDType) -> Box<dyn LstmCache<B>> {
    Box::new(PlainCache { state: State::zeros(&lstm, 1), lstm, dtype })
}

impl<B: Kernels> LstmCache<B> for PlainCache<B> {
    fn step(&mut self, input_gates: Tensor<B, 2>, parents: &[usize], images: &[usize]) -> Tensor<B, 2> {
        let parents = indices(parents.iter().copied(), &input_gates.device());
        let before = self.state.clone().map(|part| part.select(0, parents.clone()));
        self.state = self.lstm.clone().for_rows(images).step(input_gates, before, self.dtype);
        self.state.language.hidden.clone()
    }
}
