//! Template Generation (Figure 2): the UpDown captioner of Anderson et al., "Bottom-Up and
//! Top-Down Attention for Image Captioning and Visual Question Answering".

use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::activation::{log_softmax, relu, sigmoid, softmax};

use crate::Knowledge;
use crate::captions::Packed;
use crate::dropout::Dropout;
use crate::layers::{Init, indices};
use crate::nodes::{EXTRA_INPUTS, Nodes};

#[derive(Debug, Module)]
pub(crate) struct Captioner<B: Backend> {
    /// `[words, embedding]`, shared by the input and the output.
    pub(crate) embedding: Param<Tensor<B, 2>>,
    word_bias: Param<Tensor<B, 1>>,
    project: Linear<B>,
    // The attention LSTM's gates are a sum of three terms, two of which need no recurrence.
    from_word: Linear<B>,
    from_image: Linear<B>,
    from_state: Linear<B>,
    key: Linear<B>,
    query: Linear<B>,
    score: Linear<B>,
    language: Linear<B>,
    output: Linear<B>,
}

/// What the decoder needs of an image, one row an image or one row a caption.
#[derive(Clone)]
pub(crate) struct Encoded<B: Backend> {
    /// `[rows, nodes, projection]`: the paper's image patches.
    pub(crate) values: Tensor<B, 3>,
    /// `[rows, nodes, attention]`.
    keys: Tensor<B, 3>,
    /// `[rows, 4 × hidden]`: the mean region's share of the attention LSTM's gates.
    gates: Tensor<B, 2>,
    /// `[rows, nodes]`.
    pub(crate) padding: Tensor<B, 2>,
}

/// The outputs and memories of the attention LSTM and the language LSTM, each `[rows, hidden]`.
pub(crate) struct State<B: Backend>([Tensor<B, 2>; 4]);

impl<B: Backend> Encoded<B> {
    pub(crate) fn select(&self, rows: Tensor<B, 1, Int>) -> Self {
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

impl<B: Backend> State<B> {
    pub(crate) fn select(&self, rows: Tensor<B, 1, Int>) -> Self {
        Self(self.0.clone().map(|part| part.select(0, rows.clone())))
    }

    /// The language LSTM's output: the paper's h.
    pub(crate) fn output(&self) -> Tensor<B, 2> {
        self.0[2].clone()
    }
}

impl<B: Backend> Captioner<B> {
    pub(crate) fn new(knowledge: &Knowledge, init: &mut Init<B>) -> Self {
        let sizes = &knowledge.config.model;
        let (words, feature) = (knowledge.vocabulary.len(), knowledge.facts.survey.feature_mean.len());
        let gates = 4 * sizes.hidden;
        Self {
            embedding: init.uniform([words, sizes.embedding], 0.1),
            word_bias: init.constant([words], 0.0),
            project: init.linear(feature + EXTRA_INPUTS, sizes.projection),
            from_word: init.matrix(sizes.embedding, gates),
            from_image: init.linear(sizes.projection, gates),
            from_state: init.matrix(2 * sizes.hidden, gates),
            key: init.linear(sizes.projection, sizes.attention),
            query: init.matrix(sizes.hidden, sizes.attention),
            score: init.matrix(sizes.attention, 1),
            language: init.linear(sizes.projection + 2 * sizes.hidden, gates),
            output: init.linear(sizes.hidden, sizes.embedding),
        }
    }

    pub(crate) fn encode(&self, nodes: &Nodes<B>, dropout: &mut Dropout) -> Encoded<B> {
        let values = dropout.apply(relu(self.project.forward(nodes.inputs.clone())));
        let shares = nodes.real.clone() / nodes.real.clone().sum_dim(1);
        let mean = shares.unsqueeze_dim(1).matmul(values.clone()).squeeze_dim(1); // [images, projection]
        Encoded {
            keys: self.key.forward(values.clone()),
            gates: self.from_image.forward(mean),
            values,
            padding: nodes.padding(),
        }
    }

    pub(crate) fn start(&self, rows: usize) -> State<B> {
        let hidden = self.output.weight.dims()[0];
        State(std::array::from_fn(|_| Tensor::zeros([rows, hidden], &self.embedding.device())))
    }

    /// The words' share of the attention LSTM's gates: `[rows, embedding]` to `[rows, 4 × hidden]`.
    pub(crate) fn read(&self, embedded: Tensor<B, 2>) -> Tensor<B, 2> {
        self.from_word.forward(embedded)
    }

    /// One word: `word` comes from [`read`](Self::read).
    pub(crate) fn step(&self, image: &Encoded<B>, word: Tensor<B, 2>, State([h1, c1, h2, c2]): State<B>) -> State<B> {
        let recurrent = self.from_state.forward(Tensor::cat(vec![h1, h2.clone()], 1));
        let (h1, c1) = lstm(recurrent + word + image.gates.clone(), c1);

        let [rows, nodes, attention] = image.keys.dims();
        let query = self.query.forward(h1.clone()).unsqueeze_dim(1); // [rows, 1, attention]
        let scores = self.score.forward(tanh(image.keys.clone() + query).reshape([rows * nodes, attention]));
        let weights = softmax(scores.reshape([rows, nodes]) + image.padding.clone(), 1);
        let attended = weights.unsqueeze_dim(1).matmul(image.values.clone()).squeeze_dim(1); // [rows, projection]

        let (h2, c2) = lstm(self.language.forward(Tensor::cat(vec![attended, h1.clone(), h2], 1)), c2);
        State([h1, c1, h2, c2])
    }

    /// `[rows, hidden]` to log-probabilities, `[rows, words]`.
    pub(crate) fn predict(&self, outputs: Tensor<B, 2>) -> Tensor<B, 2> {
        let logits = self.output.forward(outputs).matmul(self.embedding.val().transpose());
        log_softmax(logits + self.word_bias.val().unsqueeze(), 1)
    }

    /// The output before each word of the given captions, packed: `[steps, hidden]`.
    pub(crate) fn follow(&self, images: &Encoded<B>, packed: &Packed, dropout: &mut Dropout) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let words = self.read(dropout.apply(self.embedding.val().select(0, indices(packed.inputs(), &device))));
        let mut images = images.select(indices(packed.captions.iter().map(|caption| caption.image), &device));
        let mut state = self.start(packed.captions.len());
        let mut outputs = Vec::new();
        for word in words.split_with_sizes(packed.running.clone(), 0) {
            let rows = word.dims()[0];
            if rows < images.gates.dims()[0] {
                (images, state) = (images.first(rows), State(state.0.map(|part| part.narrow(0, 0, rows))));
            }
            state = self.step(&images, word, state);
            outputs.push(state.output());
        }
        Tensor::cat(outputs, 0)
    }

    /// Eq. 11, as the mean over captions. `outputs` come from [`follow`](Self::follow).
    pub(crate) fn loss(&self, outputs: Tensor<B, 2>, packed: &Packed) -> Tensor<B, 1> {
        let targets = indices(packed.targets(), &outputs.device()).unsqueeze_dim(1);
        self.predict(outputs).gather(1, targets).sum() / -(packed.captions.len() as f32)
    }
}

/// `[rows, 4 × hidden]` and the old memory to the output and the new memory.
fn lstm<B: Backend>(gates: Tensor<B, 2>, memory: Tensor<B, 2>) -> (Tensor<B, 2>, Tensor<B, 2>) {
    let hidden = memory.dims()[1];
    let [admit, keep, update, show] = std::array::from_fn(|gate| gates.clone().narrow(1, gate * hidden, hidden));
    let memory = sigmoid(keep) * memory + sigmoid(admit) * tanh(update);
    (sigmoid(show) * tanh(memory.clone()), memory)
}

/// By way of the sigmoid, because the CPU backend's own calls libm's `tanhf`, which is several times slower.
fn tanh<B: Backend, const D: usize>(input: Tensor<B, D>) -> Tensor<B, D> {
    sigmoid(input * 2.0) * 2.0 - 1.0
}
