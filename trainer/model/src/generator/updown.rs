//! The UpDown captioner of Anderson et al., "Bottom-Up and Top-Down Attention for Image Captioning and Visual
//! Question Answering". Its recurrence is [`AttentionLstm`].

use std::collections::BTreeSet;

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::relu;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::attention_lstm::{AttentionLstm, LstmCache, PackedSequences};
use mcnoc_compute::kernels::linear::{FrozenLinear, WeightLayout};
use mcnoc_compute::{Kernels, MatmulPrecision};

use super::interface::{Encoded, LanguageModel, NextTokens, NovelToken, Row, TemplateGenerator, with_novel_tokens};
use crate::cue::{Cue, slot_width};
use crate::dropout::Dropout;
use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::spec::{Architecture, ModelSpec};
use crate::text::{PackedCaptions, Prompt};

/// The paper's template generator. Checkpoints know its fields by their names, and saved optimisers by their order.
#[derive(Debug, Module)]
pub struct UpDown<B: Backend> {
    /// `[tokens, embedding]`, tied between the input and the output.
    embedding: Param<Tensor<B, 2>>,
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

pub(crate) struct UpDownContext<B: Backend> {
    /// `[images, nodes, attention]`.
    keys: Tensor<B, 3>,
    /// `[images, 4 × hidden]`: the mean region's term of the attention LSTM's gates.
    gates: Tensor<B, 2>,
}

type Images<B> = Encoded<B, UpDownContext<B>>;

impl<B: Backend> UpDown<B> {
    pub(crate) fn new(spec: &ModelSpec, init: &mut Init<B>) -> Self {
        let Architecture { embedding_width, hidden_width, attention_width, region_width, .. } = spec.architecture;
        let tokens = spec.tokeniser.len();
        let feature_width = spec.stats.feature_width();
        let gates = 4 * hidden_width;
        Self {
            embedding: init.uniform([tokens, embedding_width], 0.1),
            word_bias: init.constant([tokens], 0.0),
            project: init.linear(feature_width + EXTRA_INPUTS, region_width),
            from_word: init.without_bias(embedding_width, gates),
            from_image: init.linear(region_width, gates),
            from_state: init.without_bias(2 * hidden_width, gates),
            key: init.linear(region_width, attention_width),
            query: init.without_bias(hidden_width, attention_width),
            score: init.without_bias(attention_width, 1),
            language: init.linear(region_width + 2 * hidden_width, gates),
            output: init.linear(hidden_width, embedding_width),
            from_cue: spec
                .tokeniser
                .has_slots()
                .then(|| Linear { bias: None, ..init.zeroed(slot_width(&spec.classes), gates) }),
            from_tag: spec.tagger.is_some().then(|| init.without_bias(feature_width, region_width)),
        }
    }
}

impl<B: Kernels> UpDown<B> {
    fn precision(&self) -> MatmulPrecision {
        self.output.precision
    }

    fn lstm(&self, images: &Images<B>) -> AttentionLstm<B> {
        AttentionLstm {
            from_state: self.from_state.weight.val(),
            query: self.query.weight.val(),
            score: self.score.weight.val(),
            language: self.language.weight.val(),
            language_bias: self.language.bias_row().expect("the layer is built with a bias"),
            keys: images.context.keys.clone(),
            values: images.regions.clone(),
            padding: images.padding.clone(),
        }
    }

    /// The terms of the attention LSTM's gates that stay the same through a caption: `[prompts, 4 × hidden]`.
    fn prompt_gates(&self, images: &Images<B>, prompts: &[Prompt], dropout: &mut Dropout) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let gates = images.context.gates.clone().select(0, indices(prompts.iter().map(|prompt| prompt.image), &device));
        match &self.from_cue {
            Some(from_cue) if prompts.iter().any(|prompt| prompt.cue.is_some()) => {
                let width = from_cue.weight.dims()[0];
                let cues = prompts.iter().flat_map(|prompt| match &prompt.cue {
                    Some(Cue::Slot(values)) => values.clone(),
                    _ => vec![0.0; width],
                });
                gates + from_cue.forward(dropout.of_features(floats(cues.collect(), [prompts.len(), width], &device)))
            }
            _ => gates,
        }
    }
}

impl<B: Kernels> TemplateGenerator<B> for UpDown<B> {
    type Context = UpDownContext<B>;
    /// Its weights are few enough to prepare for each batch.
    type Frozen = ();

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> Images<B> {
        let mut projected = self.project.forward(dropout.of_features(nodes.inputs.clone()));
        if let (Some(from_tag), Some(tags)) = (&self.from_tag, &nodes.tags) {
            projected = projected + from_tag.forward(tags.clone());
        }
        let regions = dropout.apply(relu(projected));
        let mean: Tensor<B, 2> = B::product(nodes.shares.clone().unsqueeze_dim(1), regions.clone()).squeeze_dim(1); // [images, region]
        let context = UpDownContext { keys: self.key.forward(regions.clone()), gates: self.from_image.forward(mean) };
        Encoded { regions, padding: nodes.padding(), context }
    }

    fn teacher_force(&self, images: &Images<B>, captions: &PackedCaptions, dropout: &mut Dropout) -> Tensor<B, 2> {
        let prompts = captions.prompts();
        let embedded = self.embedding.val().select(0, indices(captions.inputs(), &self.embedding.device()));
        let sequences = PackedSequences {
            step_gates: self.from_word.forward(dropout.apply(embedded)),
            sequence_gates: self.prompt_gates(images, &prompts, dropout),
            images: &Vec::from_iter(prompts.iter().map(|prompt| prompt.image)),
            batch_sizes: &captions.batch_sizes,
        };
        B::attention_lstm(self.lstm(images), sequences, self.precision())
    }

    fn cross_entropy(&self, hidden: Tensor<B, 2>, captions: &PackedCaptions, dropout: &mut Dropout) -> Tensor<B, 1> {
        let hidden = dropout.apply(hidden);
        let bias = self.word_bias.val().unsqueeze();
        self.precision().cross_entropy(self.output.forward(hidden), self.embedding.val(), bias, &captions.targets())
    }

    fn freeze(&self) {}

    fn cached(&self, (): &(), images: &Images<B>, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel> {
        let known = self.embedding.val();
        let bias = self.word_bias.val().unsqueeze();
        Box::new(CachedUpDown {
            embedding: with_novel_tokens(known.clone(), novel),
            prompt_images: prompts.iter().map(|prompt| prompt.image).collect(),
            prompt_gates: self.prompt_gates(images, prompts, &mut Dropout::off()),
            from_word: self.from_word.frozen(),
            lstm: B::attention_lstm_cache(self.lstm(images), self.precision()),
            output: self.output.frozen(),
            logits: self.precision().freeze(known, WeightLayout::OutputMajor, Some(bias)),
        })
    }
}

struct CachedUpDown<B: Backend> {
    /// The model's own, and then that of the novel tokens.
    embedding: Tensor<B, 2>,
    prompt_images: Vec<usize>,
    prompt_gates: Tensor<B, 2>,
    from_word: Box<dyn FrozenLinear<B>>,
    lstm: Box<dyn LstmCache<B>>,
    output: Box<dyn FrozenLinear<B>>,
    logits: Box<dyn FrozenLinear<B>>,
}

impl<B: Kernels> LanguageModel for CachedUpDown<B> {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
        let device = self.embedding.device();
        // Many rows read the same token, whose gates are computed once.
        let tokens = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row.token.0)));
        let of_row = rows.iter().map(|row| tokens.partition_point(|&token| token < row.token.0));
        let of_row = indices(of_row, &device);
        let word_gates = self.from_word.forward(self.embedding.clone().select(0, indices(tokens, &device)));
        let gates = self.prompt_gates.clone().select(0, indices(rows.iter().map(|row| row.prompt), &device));
        let parents = Vec::from_iter(rows.iter().map(|row| row.parent));
        let images = Vec::from_iter(rows.iter().map(|row| self.prompt_images[row.prompt]));
        let hidden = self.lstm.step(gates + word_gates.select(0, of_row), &parents, &images);
        Box::new(B::log_softmax_rows(self.logits.forward(self.output.forward(hidden))))
    }
}
