//! Template Generation (Figure 2): the UpDown captioner of Anderson et al., "Bottom-Up and
//! Top-Down Attention for Image Captioning and Visual Question Answering".
//!
//! `plain` has its recurrence as the paper writes it. The other files have the same, tuned for the CPU.

mod backward;
mod forward;
mod likelihood;
mod plain;
mod stepper;

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::relu;
use mcnoc_vision::host::{floats, indices};

pub(crate) use stepper::{Row, Stepper};

use crate::Knowledge;
use crate::captions::Packed;
use crate::dropout::Dropout;
use crate::layers::{Init, Kernels, Linear};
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
    /// A fourth term of those gates, for the copy mechanism.
    from_cue: Option<Linear<B>>,
    /// Adds to `project`.
    from_tag: Option<Linear<B>>,
}

/// What a caption is to be of.
#[derive(Clone, Default)]
pub(crate) struct Start {
    /// The image's index in its batch.
    pub(crate) image: usize,
    pub(crate) cue: Option<Vec<f32>>,
}

/// What the decoder needs of each image, computed once for all its captions.
#[derive(Clone)]
pub(crate) struct Encoded<B: Backend> {
    /// `[images, nodes, projection]`: the paper's image patches.
    pub(crate) values: Tensor<B, 3>,
    /// `[images, nodes, attention]`.
    keys: Tensor<B, 3>,
    /// `[images, 4 × hidden]`: the mean region's share of the attention LSTM's gates.
    gates: Tensor<B, 2>,
    /// `[images, nodes]`.
    pub(crate) padding: Tensor<B, 2>,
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
            from_cue: (sizes.copy_share > 0.0)
                .then(|| Linear { bias: None, ..init.silent(knowledge.cue_width(), gates) }),
            from_tag: knowledge.tagger.as_ref().map(|_| init.matrix(feature, sizes.projection)),
        }
    }

    pub(crate) fn kernels(&self) -> Kernels {
        self.output.kernels
    }

    pub(crate) fn encode(&self, nodes: &Nodes<B>, dropout: &mut Dropout) -> Encoded<B> {
        let inputs = dropout.of_features(nodes.inputs.clone());
        let tags = self.from_tag.as_ref().zip(nodes.tags.clone()).map(|(layer, tags)| layer.forward(tags));
        let values = dropout.apply(relu(tags.into_iter().fold(self.project.forward(inputs), Tensor::add)));
        let mean: Tensor<B, 2> = nodes.shares.clone().unsqueeze_dim(1).matmul(values.clone()).squeeze_dim(1); // [images, projection]
        Encoded {
            keys: self.key.forward(values.clone()),
            gates: self.from_image.forward(mean),
            values,
            padding: nodes.padding(),
        }
    }

    /// The terms of the attention LSTM's gates that stay the same through a caption: `[starts, 4 × hidden]`.
    fn fixed_gates(&self, images: &Encoded<B>, starts: &[Start], dropout: &mut Dropout) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let gates = images.gates.clone().select(0, indices(starts.iter().map(|start| start.image), &device));
        let Some(layer) = self.from_cue.as_ref().filter(|_| starts.iter().any(|start| start.cue.is_some())) else {
            return gates;
        };
        let width = layer.weight.dims()[0];
        let cues = starts.iter().flat_map(|start| start.cue.clone().unwrap_or_else(|| vec![0.0; width]));
        gates + layer.forward(dropout.of_features(floats(cues.collect(), [starts.len(), width], &device)))
    }

    /// The language LSTM's output, the paper's h, before each word of the given captions: `[steps, hidden]`, packed.
    pub(crate) fn follow(&self, images: &Encoded<B>, packed: &Packed, dropout: &mut Dropout) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let words =
            self.from_word.forward(dropout.apply(self.embedding.val().select(0, indices(packed.inputs(), &device))));
        let fixed = self.fixed_gates(images, &packed.starts(), dropout);
        match self.kernels() {
            Kernels::Tuned => self.tuned_unroll(images, words, fixed, packed),
            Kernels::Plain | Kernels::Bf16 => self.plain_unroll(images, words, fixed, packed),
        }
    }

    /// Eq. 11, as the mean over captions. `outputs` come from [`follow`](Self::follow).
    pub(crate) fn loss(&self, outputs: Tensor<B, 2>, packed: &Packed) -> Tensor<B, 1> {
        let (device, (targets, weights)) = (outputs.device(), packed.targets());
        let outputs = self.output.forward(outputs);
        if self.kernels() == Kernels::Tuned {
            let inputs = [outputs, self.embedding.val(), self.word_bias.val().unsqueeze()];
            return likelihood::cross_entropy(inputs, &targets, &weights).reshape([1]);
        }
        let shape = [weights.len(), 1];
        let likelihoods = self.log_probabilities(outputs).gather(1, indices(targets, &device).unsqueeze_dim(1));
        -(likelihoods * floats(weights, shape, &device)).sum()
    }
}
