//! A pretrained GPT-2 as the template generator (Radford et al., "Language Models are Unsupervised Multitask
//! Learners"). It reads
//!
//! ```text
//! <end of text>  [image] [regions' mean] [man] [helmet] [tree] …  man wear helmet  .  a man wearing a helmet  .
//!                └───────────────── the scene ─────────────────┘  └── the cue ──┘     └──── the caption ───┘
//! ```
//!
//! A region is one token: the embedding of the detector's name for it, plus a map of its feature and box. The cue
//! spells out the objects that the caption is to name. All the captions of an image share its scene.

mod cached;
mod transformer;

use std::ops::Range;
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::activation::relu;
use mcnoc_compute::Kernels;
use mcnoc_compute::cpu::simd;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::linear::WeightLayout;

use cached::{CachedGpt2, FrozenGpt2};
pub(crate) use transformer::Transformer;

use super::interface::{Encoded, LanguageModel, NovelToken, TemplateGenerator};
use crate::cue::{Cue, NAME_DESCRIPTORS};
use crate::dropout::Dropout;
use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::pretrained::Piece;
use crate::spec::ModelSpec;
use crate::text::{PackedCaptions, Prompt, Subwords, TokenId, Tokeniser};

#[derive(Debug, Module)]
pub(crate) struct Gpt2<B: Backend> {
    project: Linear<B>,
    /// Adds to `project`.
    from_tag: Option<Linear<B>>,
    from_image: Linear<B>,
    from_mean: Linear<B>,
    from_region: Linear<B>,
    from_cue: Linear<B>,
    transformer: Transformer<B>,
    /// `[tokens, width]`: the pretrained embedding, which is the output layer too.
    embedding: Tensor<B, 2>,
    /// `[classes + 1, width]`: the mean embedding of each name's pieces, and zeros for a region without a name.
    names: Tensor<B, 2>,
    #[module(skip)]
    subwords: Arc<Subwords>,
}

/// The tokens of every image's scene, without their positions.
pub(crate) struct Scenes<B: Backend> {
    tokens: Tensor<B, 2>,
    by_image: Vec<Vec<usize>>,
}

type Images<B> = Encoded<B, Scenes<B>>;

/// All that comes before the captions of some prompts.
struct Prefix<B: Backend> {
    /// Without their positions.
    inputs: Tensor<B, 2>,
    /// The tokens that each sees. Their number gives its position.
    visible: Vec<Vec<usize>>,
    /// The tokens that each prompt's caption sees.
    by_prompt: Vec<Vec<usize>>,
}

impl<B: Backend> Gpt2<B> {
    pub(crate) fn new(spec: &ModelSpec, init: &mut Init<B>) -> Self {
        let subwords = spec.subwords.clone().expect("only a spec with a language model is given this generator");
        let pretrained = &subwords.pretrained;
        let width = pretrained.shape().width;
        let feature_width = spec.stats.feature_width();
        let region_width = spec.architecture.region_width;
        let rank = spec.architecture.language_model.as_ref().map_or(1, |model| model.adapter_rank);

        let mut names = vec![0.0; (spec.classes.len() + 1) * width];
        for (class, mean) in spec.classes().rows().iter().zip(names.chunks_mut(width)) {
            let pieces = pretrained.pieces().encode(&class.name);
            pieces
                .iter()
                .for_each(|&piece| simd::add(mean, (pieces.len() as f32).recip(), &pretrained.embedding(piece)));
        }
        let embedding = (0..subwords.len()).flat_map(|token| pretrained.embedding(subwords.piece(TokenId(token))));
        Self {
            project: init.linear(feature_width + EXTRA_INPUTS, region_width),
            from_tag: spec.tagger.is_some().then(|| init.without_bias(feature_width, region_width)),
            from_image: init.zeroed(region_width, width),
            from_mean: init.zeroed(region_width, width),
            from_region: init.zeroed(region_width, width),
            from_cue: init.zeroed(NAME_DESCRIPTORS, width),
            transformer: Transformer::new(pretrained, rank, init),
            embedding: floats(embedding.collect(), [subwords.len(), width], &init.device),
            names: floats(names, [spec.classes.len() + 1, width], &init.device),
            subwords,
        }
    }

    fn width(&self) -> usize {
        self.embedding.dims()[1]
    }

    fn embed(&self, pieces: &[Piece]) -> Tensor<B, 2> {
        let values = pieces.iter().flat_map(|&piece| self.subwords.pretrained.embedding(piece));
        floats(values.collect(), [pieces.len(), self.width()], &self.embedding.device())
    }

    fn with_positions(&self, inputs: Tensor<B, 2>, visible: &[Vec<usize>]) -> Tensor<B, 2> {
        let values = visible.iter().flat_map(|seen| self.subwords.pretrained.position_embedding(seen.len() - 1));
        inputs + floats(values.collect(), [visible.len(), self.width()], &self.embedding.device())
    }
}

/// Adds `count` tokens to `visible`, which follow `seen` and each other. It returns all that a next one would follow.
fn append(visible: &mut Vec<Vec<usize>>, mut seen: Vec<usize>, count: usize) -> Vec<usize> {
    for _ in 0..count {
        seen.push(visible.len());
        visible.push(seen.clone());
    }
    seen
}

impl<B: Kernels> Gpt2<B> {
    fn prefix(&self, images: &Images<B>, prompts: &[Prompt]) -> Prefix<B> {
        let device = self.embedding.device();
        let Scenes { tokens, by_image } = &images.context;
        let mut visible = Vec::new();
        let start = append(&mut visible, Vec::new(), 1);
        let mut scene_tokens = Vec::new();
        let mut after_scene = vec![Vec::new(); by_image.len()];
        for &Prompt { image, .. } in prompts {
            if after_scene[image].is_empty() {
                scene_tokens.extend_from_slice(&by_image[image]);
                after_scene[image] = append(&mut visible, start.clone(), by_image[image].len());
            }
        }
        let mut inputs = vec![
            self.embed(&[self.subwords.pretrained.pieces().end_of_text]),
            tokens.clone().select(0, indices(scene_tokens, &device)),
        ];

        let mut pieces = Vec::new();
        let mut descriptors = Vec::new();
        let mut by_prompt = Vec::new();
        for Prompt { image, cue } in prompts {
            let cue = if let Some(Cue::Names(tokens)) = cue { &tokens[..] } else { &[] };
            pieces.extend(cue.iter().map(|token| token.piece));
            descriptors.extend(cue.iter().flat_map(|token| token.descriptors));
            by_prompt.push(append(&mut visible, after_scene[*image].clone(), cue.len()));
        }
        if !pieces.is_empty() {
            let descriptors = floats(descriptors, [pieces.len(), NAME_DESCRIPTORS], &device);
            inputs.push(self.embed(&pieces) + self.from_cue.forward(descriptors));
        }
        Prefix { inputs: Tensor::cat(inputs, 0), visible, by_prompt }
    }
}

impl<B: Kernels> TemplateGenerator<B> for Gpt2<B> {
    type Context = Scenes<B>;
    type Frozen = Arc<FrozenGpt2<B>>;

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> Images<B> {
        let device = self.embedding.device();
        let [images, count] = nodes.real.dims();
        let mut projected = self.project.forward(dropout.of_features(nodes.inputs.clone()));
        if let (Some(from_tag), Some(tags)) = (&self.from_tag, &nodes.tags) {
            projected = projected + from_tag.forward(tags.clone());
        }
        let regions = dropout.apply(relu(projected));
        let mean: Tensor<B, 2> = B::product(nodes.shares.clone().unsqueeze_dim(1), regions.clone()).squeeze_dim(1);
        let whole: Tensor<B, 2> = regions.clone().narrow(1, 0, 1).squeeze_dim(1);
        let mut tokens = vec![self.from_image.forward(whole), self.from_mean.forward(mean)];

        let mut rows = Vec::new();
        let mut classes = Vec::new();
        let mut by_image = Vec::new();
        for (image, shown) in nodes.shown.iter().enumerate() {
            let own: Range<usize> = 2 * images + rows.len()..2 * images + rows.len() + shown.len();
            by_image.push([image, images + image].into_iter().chain(own).collect());
            rows.extend(shown.iter().map(|region| image * count + region.node));
            classes.extend(shown.iter().map(|region| region.class.0));
        }
        if !rows.is_empty() {
            let shown = regions.clone().flatten::<2>(0, 1).select(0, indices(rows, &device));
            tokens.push(self.from_region.forward(shown) + self.names.clone().select(0, indices(classes, &device)));
        }
        Encoded { regions, padding: nodes.padding(), context: Scenes { tokens: Tensor::cat(tokens, 0), by_image } }
    }

    fn teacher_force(&self, images: &Images<B>, captions: &PackedCaptions, _: &mut Dropout) -> Tensor<B, 2> {
        let Prefix { inputs, mut visible, by_prompt: mut seen } = self.prefix(images, &captions.prompts());
        let first_step = visible.len();
        for row in captions.batch_sizes.iter().flat_map(|&rows| 0..rows) {
            seen[row] = append(&mut visible, std::mem::take(&mut seen[row]), 1);
        }
        let embedded = self.embedding.clone().select(0, indices(captions.inputs(), &self.embedding.device()));
        let inputs = self.with_positions(Tensor::cat(vec![inputs, embedded], 0), &visible);
        self.transformer.forward(inputs, &visible).narrow(0, first_step, visible.len() - first_step)
    }

    /// No dropout, since a few of the pretrained state's values are far larger than the rest.
    fn cross_entropy(&self, hidden: Tensor<B, 2>, captions: &PackedCaptions, _: &mut Dropout) -> Tensor<B, 1> {
        let bias = Tensor::zeros([1, self.subwords.len()], &hidden.device());
        B::cross_entropy(hidden, self.embedding.clone(), bias, &captions.targets())
    }

    fn freeze(&self) -> Self::Frozen {
        Arc::new(FrozenGpt2 {
            layers: self.transformer.merge(),
            logits: B::freeze(self.embedding.clone(), WeightLayout::OutputMajor, None),
        })
    }

    fn cached(
        &self,
        frozen: &Self::Frozen,
        images: &Images<B>,
        prompts: &[Prompt],
        novel: &[NovelToken],
    ) -> Box<dyn LanguageModel> {
        Box::new(CachedGpt2::new(self.clone(), frozen.clone(), self.prefix(images, prompts), novel))
    }
}
