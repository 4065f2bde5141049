//! The two LSTMs and the attention between them, in burn's own operations.

use burn::prelude::*;
use burn::tensor::activation::{log_softmax, sigmoid, softmax};
use mcnoc_vision::host::indices;

use super::{Captioner, Encoded};
use crate::captions::Packed;

/// The outputs and memories of the attention LSTM and the language LSTM, each `[rows, hidden]`.
pub(super) type State<B> = [Tensor<B, 2>; 4];

impl<B: Backend> Encoded<B> {
    pub(super) fn select(&self, rows: Tensor<B, 1, Int>) -> Self {
        Self {
            values: self.values.clone().select(0, rows.clone()),
            keys: self.keys.clone().select(0, rows.clone()),
            gates: self.gates.clone().select(0, rows.clone()),
            padding: self.padding.clone().select(0, rows),
        }
    }

    fn first(self, rows: usize) -> Self {
        Self {
            values: self.values.narrow(0, 0, rows),
            keys: self.keys.narrow(0, 0, rows),
            gates: self.gates.narrow(0, 0, rows),
            padding: self.padding.narrow(0, 0, rows),
        }
    }
}

impl<B: Backend> Captioner<B> {
    pub(super) fn start(&self, rows: usize) -> State<B> {
        std::array::from_fn(|_| Tensor::zeros([rows, self.output.weight.dims()[0]], &self.embedding.device()))
    }

    /// One word. `image` has a row for each row of the state, and `word` is the word's share of the gates.
    pub(super) fn step(&self, image: &Encoded<B>, word: Tensor<B, 2>, [h1, c1, h2, c2]: State<B>) -> State<B> {
        let recurrent = self.from_state.forward(Tensor::cat(vec![h1, h2.clone()], 1));
        let (h1, c1) = lstm(recurrent + word + image.gates.clone(), c1);

        let query = self.query.forward(h1.clone()).unsqueeze_dim(1); // [rows, 1, attention]
        let scores = self.score.forward((image.keys.clone() + query).tanh()).squeeze_dim::<2>(2); // [rows, nodes]
        let weights = softmax(scores + image.padding.clone(), 1);
        let attended = weights.unsqueeze_dim(1).matmul(image.values.clone()).squeeze_dim(1); // [rows, projection]

        let (h2, c2) = lstm(self.language.forward(Tensor::cat(vec![attended, h1.clone(), h2], 1)), c2);
        [h1, c1, h2, c2]
    }

    /// `words` has a row of gates for each packed step, and `fixed` one for each caption.
    pub(super) fn plain_unroll(
        &self,
        images: &Encoded<B>,
        words: Tensor<B, 2>,
        fixed: Tensor<B, 2>,
        packed: &Packed,
    ) -> Tensor<B, 2> {
        let mut state = self.start(fixed.dims()[0]);
        let mut images = Encoded { gates: fixed, ..images.select(indices(packed.images(), &words.device())) };
        let mut outputs = Vec::new();
        for word in words.split_with_sizes(packed.running.clone(), 0) {
            let rows = word.dims()[0];
            if rows < images.gates.dims()[0] {
                (images, state) = (images.first(rows), state.map(|part| part.narrow(0, 0, rows)));
            }
            state = self.step(&images, word, state);
            outputs.push(state[2].clone());
        }
        Tensor::cat(outputs, 0)
    }

    /// `[rows, embedding]` to `[rows, words]`.
    pub(super) fn log_probabilities(&self, outputs: Tensor<B, 2>) -> Tensor<B, 2> {
        let bias = Some(self.word_bias.val().unsqueeze());
        log_softmax(self.kernels().affine(outputs, self.embedding.val().transpose(), bias), 1)
    }
}

/// `[rows, 4 × hidden]` and the old memory to the output and the new memory.
fn lstm<B: Backend>(gates: Tensor<B, 2>, memory: Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
    let hidden = memory.dims()[1];
    let [admit, keep, update, show] = std::array::from_fn(|gate| gates.clone().narrow(1, gate * hidden, hidden));
    let memory = sigmoid(keep) * memory + sigmoid(admit) * update.tanh();
    (sigmoid(show) * memory.clone().tanh(), memory)
}
