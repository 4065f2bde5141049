//! The UpDown captioner of Anderson et al., "Bottom-Up and Top-Down Attention for Image Captioning and Visual
//! Question Answering". Its recurrence is [`AttentionLstm`].

use std::collections::BTreeSet;
use std::marker::PhantomData;

use burn::module::Param;
use burn::prelude::*;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::attention_lstm::{AttentionLstm, LstmCache, PackedSequences};
use mcnoc_compute::kernels::frozen_linear::{FrozenLinear, WeightLayout};
use mcnoc_compute::{Kernels, MatmulPrecision};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand_chacha::ChaCha8Rng;

use super::interface::{
    Conventions, LanguageModel, NextTokens, NovelToken, Prefix, RegionStates, Regions, Row, SceneReader,
    TemplateGenerator, with_novel_tokens,
};
use crate::cue::references::Reference;
use crate::cue::slot_width;
use crate::dropout::Dropout;
use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::spec::{Architecture, ModelSpec, UpDownSpec};
use crate::text::{Caption, Cue, PackedCaptions, Prompt};
use crate::tuning::{CaptionCheck, DecodingPolicy};

impl Conventions for UpDownSpec {
    fn policy(&self) -> DecodingPolicy {
        DecodingPolicy {
            cues_sets: false,
            further_object_factor: 1.0,
            keeps_named_objects: false,
            avoids_colours: false,
            fluency_weight: 0.0,
            bars_misnames: true,
            mends_agreement: true,
            names_objects_once: true,
            drops_overshadowed_compounds: true,
            forces_only_the_subject: false,
            caption_check: CaptionCheck::RankAndTrim,
            matcher_adds_known_objects: false,
        }
    }

    /// It is told only of the first.
    fn cue(&self, spec: &ModelSpec, image: &ImageFeatures, classes: &[ClassId]) -> Cue {
        Cue::slot(&spec.classes, image, classes[0])
    }

    fn cued_caption(
        &self,
        reference: &Reference,
        index: usize,
        image: &ImageFeatures,
        rng: &mut ChaCha8Rng,
    ) -> Option<Caption> {
        reference.draw_mention(rng).map(|mention| reference.with_slot(index, image, mention))
    }
}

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

type Images<B> = (Regions<B>, UpDownContext<B>);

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

    fn lstm(&self, (regions, context): &Images<B>) -> AttentionLstm<B> {
        AttentionLstm {
            from_state: self.from_state.weight.val(),
            query: self.query.weight.val(),
            score: self.score.weight.val(),
            language: self.language.weight.val(),
            language_bias: self.language.bias_row().expect("the layer is built with a bias"),
            keys: context.keys.clone(),
            values: regions.states.clone(),
            padding: regions.padding.clone(),
        }
    }

    /// The terms of the attention LSTM's gates that stay the same through a caption: `[prompts, 4 × hidden]`.
    fn prompt_gates(&self, (_, context): &Images<B>, prompts: &[Prompt], dropout: &mut Dropout) -> Tensor<B, 2> {
        let device = self.embedding.device();
        let gates = context.gates.clone().select(0, indices(prompts.iter().map(|prompt| prompt.image), &device));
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
    type Frozen = PhantomData<B>;
    type Context = UpDownContext<B>;

    fn load_frozen(&self, _: &B::Device) -> Self::Frozen {
        PhantomData
    }

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> Images<B> {
        let regions = Regions::new(nodes, &self.project, self.from_tag.as_ref(), dropout);
        let mean = regions.mean(nodes);
        let context =
            UpDownContext { keys: self.key.forward(regions.states.clone()), gates: self.from_image.forward(mean) };
        (regions, context)
    }

    fn teacher_force(
        &self,
        _: &Self::Frozen,
        images: &Images<B>,
        captions: &PackedCaptions,
        dropout: &mut Dropout,
    ) -> Tensor<B, 2> {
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

    fn cross_entropy(
        &self,
        _: &Self::Frozen,
        hidden: Tensor<B, 2>,
        captions: &PackedCaptions,
        dropout: &mut Dropout,
    ) -> Tensor<B, 1> {
        let hidden = dropout.apply(hidden);
        let bias = self.word_bias.val().unsqueeze();
        self.precision().cross_entropy(self.output.forward(hidden), self.embedding.val(), bias, &captions.targets())
    }

    fn into_decoder(self, _: Self::Frozen) -> Box<dyn SceneReader<B>> {
        Box::new(self)
    }

    fn load_decoder(self, _: mcnoc_compute::FrozenPrecision, _: &B::Device) -> Box<dyn SceneReader<B>> {
        Box::new(self)
    }
}

impl<B: Kernels> SceneReader<B> for UpDown<B> {
    fn read(&self, nodes: &NodeTensors<B>) -> Box<dyn Prefix<B> + '_> {
        Box::new(EncodedImages { model: self, images: self.encode(nodes, &mut Dropout::off()) })
    }
}

struct EncodedImages<'a, B: Backend> {
    model: &'a UpDown<B>,
    images: Images<B>,
}

impl<B: Kernels> RegionStates<B> for EncodedImages<'_, B> {
    fn regions(&self) -> &Regions<B> {
        &self.images.0
    }

    fn hidden_states(&self, captions: &PackedCaptions) -> Tensor<B, 2> {
        self.model.teacher_force(&PhantomData, &self.images, captions, &mut Dropout::off())
    }
}

impl<B: Kernels> Prefix<B> for EncodedImages<'_, B> {
    /// Its weights are few enough to prepare for each search.
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel + '_> {
        let Self { model, images } = self;
        let known = model.embedding.val();
        let bias = model.word_bias.val().unsqueeze();
        Box::new(CachedUpDown {
            embedding: with_novel_tokens(known.clone(), novel),
            prompt_images: prompts.iter().map(|prompt| prompt.image).collect(),
            prompt_gates: model.prompt_gates(images, prompts, &mut Dropout::off()),
            from_word: model.from_word.frozen(),
            lstm: B::attention_lstm_cache(model.lstm(images), model.precision()),
            output: model.output.frozen(),
            logits: model.precision().freeze(known, WeightLayout::OutputMajor, Some(bias)),
        })
    }
}

struct CachedUpDown<B: Backend> {
    /// The embedding of the tokeniser's tokens, and then of the novel ones.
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
