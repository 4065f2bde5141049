//! What all generators over a pretrained decoder share. Each reads a start, an image's scene, a prompt's cue and then the
//! caption. The captions of one image share its scene, since every token lists those that it sees.

use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::frozen_linear::{FrozenLinear, WeightLayout};
use mcnoc_compute::{FrozenPrecision, Kernels, MatmulPrecision};
use mcnoc_nets::decoder::{Decoder, KeyValueCache, MergedDecoder};
use mcnoc_nets::lora::Adapters;
use mcnoc_nets::{Piece, Pieces};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand_chacha::ChaCha8Rng;

use super::interface::{
    Conventions, LanguageModel, NextTokens, NovelToken, Prefix, RegionStates, Regions, Row, SceneReader,
    TemplateGenerator, with_novel_tokens,
};
use crate::cue::CuedObject;
use crate::cue::references::Reference;
use crate::dropout::Dropout;
use crate::nodes::NodeTensors;
use crate::spec::ModelSpec;
use crate::text::{Caption, Cue, PackedCaptions, Prompt, Subwords, Tokeniser};
use crate::tuning::DecodingPolicy;

type Device<P> = burn::tensor::Device<<P as Prompter>::Backend>;

/// What differs on the host between generators over a pretrained decoder. All are cued with names, spelled in their pieces.
pub(crate) trait PromptConventions {
    fn policy(&self) -> DecodingPolicy;

    fn pieces(&self) -> &Pieces;
}

impl<C: PromptConventions> Conventions for C {
    fn policy(&self) -> DecodingPolicy {
        PromptConventions::policy(self)
    }

    fn cue(&self, spec: &ModelSpec, image: &ImageFeatures, classes: &[ClassId]) -> Cue {
        let objects = classes.iter().map(|&class| CuedObject::new(spec, class));
        Cue::names(spec, self.pieces(), image, objects.collect())
    }

    fn cued_caption(
        &self,
        reference: &Reference,
        index: usize,
        image: &ImageFeatures,
        rng: &mut ChaCha8Rng,
    ) -> Option<Caption> {
        reference.with_named_cue(index, image, self.pieces(), rng)
    }
}

/// The trainable part of such a generator, which turns images and cues into the decoder's inputs.
pub(crate) trait Prompter: Module<Self::Backend> + Sync + 'static {
    type Backend: Kernels;

    fn subwords(&self) -> &Arc<Subwords>;

    /// The decoder's adapters, and the precision of its products in training.
    fn adapters(&self) -> (&Adapters<Self::Backend>, MatmulPrecision);

    fn scenes(
        &self,
        nodes: &NodeTensors<Self::Backend>,
        dropout: &mut Dropout,
    ) -> (Regions<Self::Backend>, Scenes<Self::Backend>);

    fn cues(&self, prompts: &[Prompt], device: &Device<Self>) -> Cues<Self::Backend>;
}

/// The inputs that describe a batch of images, without their positions.
pub(crate) struct Scenes<B: Backend> {
    /// The pieces before every scene.
    pub(super) start: Vec<Piece>,
    pub(super) tokens: Tensor<B, 2>,
    /// Each image's rows of `tokens`.
    pub(super) by_image: Vec<Vec<usize>>,
}

/// The inputs between each prompt's scene and its caption, one prompt after another.
pub(crate) struct Cues<B: Backend> {
    /// Nothing, if every cue is empty.
    pub(super) inputs: Option<Tensor<B, 2>>,
    pub(super) lengths: Vec<usize>,
}

pub(super) fn embed<B: Backend>(
    subwords: &Subwords,
    pieces: impl Iterator<Item = Piece>,
    device: &B::Device,
) -> Tensor<B, 2> {
    let width = subwords.pretrained.shape().hidden_size;
    let mut values = Vec::with_capacity(pieces.size_hint().0 * width);
    pieces.for_each(|piece| values.extend(subwords.pretrained.embedding(piece)));
    let shape = [values.len() / width, width];
    floats(values, shape, device)
}

/// Inputs that the decoder has still to read.
#[derive(Clone)]
struct Queue<B: Backend> {
    inputs: Vec<Tensor<B, 2>>,
    /// The tokens that each input sees. Their number gives its position.
    visible: Vec<Vec<usize>>,
    /// The number of tokens that the decoder has read already.
    cached: usize,
}

impl<B: Kernels> Queue<B> {
    /// Numbers `count` tokens that follow `seen` and each other, and adds them to `seen`.
    fn extend(&mut self, seen: &mut Vec<usize>, count: usize) {
        for _ in 0..count {
            seen.push(self.cached + self.visible.len());
            self.visible.push(seen.clone());
        }
    }

    /// Queues the scenes of `images`, each once. It returns too what a token after each scene sees.
    fn of_scenes(
        subwords: &Subwords,
        scenes: &Scenes<B>,
        images: impl Iterator<Item = usize>,
    ) -> (Self, Vec<Vec<usize>>) {
        let device = scenes.tokens.device();
        let mut queue = Self {
            inputs: vec![embed(subwords, scenes.start.iter().copied(), &device)],
            visible: Vec::new(),
            cached: 0,
        };
        let mut start = Vec::new();
        queue.extend(&mut start, scenes.start.len());
        let mut rows = Vec::new();
        let mut after_scene = vec![Vec::new(); scenes.by_image.len()];
        for image in images {
            if after_scene[image].is_empty() {
                rows.extend_from_slice(&scenes.by_image[image]);
                after_scene[image].clone_from(&start);
                queue.extend(&mut after_scene[image], scenes.by_image[image].len());
            }
        }
        queue.inputs.push(scenes.tokens.clone().select(0, indices(rows, &device)));
        (queue, after_scene)
    }

    /// Queues the cue of each of `prompts`, and returns what the first token of each one's caption sees.
    fn add_cues(&mut self, prompts: &[Prompt], cues: Cues<B>, after_scene: &[Vec<usize>]) -> Vec<Vec<usize>> {
        self.inputs.extend(cues.inputs);
        let mut by_prompt = Vec::from_iter(prompts.iter().map(|prompt| after_scene[prompt.image].clone()));
        by_prompt.iter_mut().zip(cues.lengths).for_each(|(seen, length)| self.extend(seen, length));
        by_prompt
    }

    /// Queues every step of `captions`, whose first tokens see `seen`, and returns the number of steps.
    fn add_captions(
        &mut self,
        captions: &PackedCaptions,
        mut seen: Vec<Vec<usize>>,
        embedding: &Tensor<B, 2>,
    ) -> usize {
        captions.batch_sizes.iter().flat_map(|&rows| 0..rows).for_each(|row| self.extend(&mut seen[row], 1));
        self.inputs.push(embedding.clone().select(0, indices(captions.inputs(), &embedding.device())));
        captions.batch_sizes.iter().sum()
    }

    /// Hands the inputs, with their positions, to `decoder`, and returns the last `count` of its hidden states.
    fn read(
        &mut self,
        subwords: &Subwords,
        count: usize,
        decoder: impl FnOnce(Tensor<B, 2>, &[Vec<usize>]) -> Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let inputs = Tensor::cat(std::mem::take(&mut self.inputs), 0);
        let visible = std::mem::take(&mut self.visible);
        self.cached += visible.len();
        let positions: Option<Vec<_>> =
            visible.iter().map(|seen| subwords.pretrained.position_embedding(seen.len() - 1)).collect();
        let inputs = match positions {
            Some(positions) => inputs.clone() + floats(positions.concat(), inputs.dims(), &inputs.device()),
            None => inputs,
        };
        decoder(inputs, &visible).narrow(0, visible.len() - count, count)
    }
}

/// The pretrained weights on a device.
#[derive(Debug, Module)]
pub(crate) struct Frozen<B: Backend> {
    decoder: Decoder<B>,
    /// `[tokens, width]`: the embedding of each of the tokeniser's tokens.
    embedding: Tensor<B, 2>,
    /// `[tokens, width]`: the output layer.
    lm_head: Tensor<B, 2>,
}

impl<B: Kernels, P: Prompter<Backend = B>> TemplateGenerator<B> for P {
    type Frozen = Frozen<B>;
    type Context = Scenes<B>;

    fn load_frozen(&self, device: &B::Device) -> Frozen<B> {
        let [embedding, lm_head] = embedding_and_head(self.subwords(), device);
        Frozen { decoder: self.subwords().pretrained.decoder(device), embedding, lm_head }
    }

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> (Regions<B>, Scenes<B>) {
        self.scenes(nodes, dropout)
    }

    fn teacher_force(
        &self,
        frozen: &Frozen<B>,
        (_, scenes): &(Regions<B>, Scenes<B>),
        captions: &PackedCaptions,
        _: &mut Dropout,
    ) -> Tensor<B, 2> {
        let prompts = captions.prompts();
        let (mut queue, after_scene) =
            Queue::of_scenes(self.subwords(), scenes, prompts.iter().map(|prompt| prompt.image));
        let seen = queue.add_cues(&prompts, self.cues(&prompts, &frozen.embedding.device()), &after_scene);
        let steps = queue.add_captions(captions, seen, &frozen.embedding);
        let (adapters, precision) = self.adapters();
        queue.read(self.subwords(), steps, |inputs, visible| {
            frozen.decoder.forward(inputs, visible, adapters, precision)
        })
    }

    /// It has no dropout, since a few of the pretrained state's values are far larger than the rest.
    fn cross_entropy(
        &self,
        frozen: &Frozen<B>,
        hidden: Tensor<B, 2>,
        captions: &PackedCaptions,
        _: &mut Dropout,
    ) -> Tensor<B, 1> {
        let bias = Tensor::zeros([1, self.subwords().len()], &hidden.device());
        B::cross_entropy(hidden, frozen.lm_head.clone(), bias, &captions.targets())
    }

    fn into_decoder(self, Frozen { decoder, embedding, lm_head }: Frozen<B>) -> Box<dyn SceneReader<B>> {
        let lm_head = B::freeze(lm_head, WeightLayout::OutputMajor, None);
        Box::new(Merged { decoder: decoder.merged(self.adapters().0), embedding, lm_head, prompter: self })
    }

    fn load_decoder(self, precision: FrozenPrecision, device: &B::Device) -> Box<dyn SceneReader<B>> {
        let [embedding, lm_head] = embedding_and_head(self.subwords(), device);
        let lm_head = precision.freeze(lm_head, WeightLayout::OutputMajor, None);
        let decoder = self.subwords().pretrained.merged_decoder(self.adapters().0, precision, device);
        Box::new(Merged { decoder, embedding, lm_head, prompter: self })
    }
}

/// The embedding of each of the tokeniser's tokens, and its row of the output layer.
fn embedding_and_head<B: Backend>(subwords: &Subwords, device: &B::Device) -> [Tensor<B, 2>; 2] {
    let embedding = embed(subwords, subwords.read_pieces(), device);
    let mut untied = Vec::with_capacity(embedding.shape().num_elements());
    subwords.written_pieces().filter_map(|piece| subwords.pretrained.lm_head(piece)).for_each(|row| untied.extend(row));
    let lm_head = if untied.is_empty() { embedding.clone() } else { floats(untied, embedding.dims(), device) };
    [embedding, lm_head]
}

/// The weights as decoding reads them.
struct Merged<P: Prompter> {
    prompter: P,
    decoder: MergedDecoder<P::Backend>,
    embedding: Tensor<P::Backend, 2>,
    lm_head: Box<dyn FrozenLinear<P::Backend>>,
}

/// A decoder part of the way through some sequences. A clone shares its cache.
#[derive(Clone)]
struct Cursor<B: Backend> {
    queue: Queue<B>,
    cache: KeyValueCache<B>,
}

impl<B: Kernels, P: Prompter<Backend = B>> Merged<P> {
    /// Reads all that `cursor` has queued, and returns the last `count` hidden states.
    fn advance(&self, Cursor { queue, cache }: &mut Cursor<B>, count: usize) -> Tensor<B, 2> {
        queue.read(self.prompter.subwords(), count, |inputs, visible| self.decoder.forward(inputs, visible, cache))
    }
}

impl<B: Kernels, P: Prompter<Backend = B>> SceneReader<B> for Merged<P> {
    fn read(&self, nodes: &NodeTensors<B>) -> Box<dyn Prefix<B> + '_> {
        let (regions, scenes) = self.prompter.scenes(nodes, &mut Dropout::off());
        let (queue, after_scene) = Queue::of_scenes(self.prompter.subwords(), &scenes, 0..scenes.by_image.len());
        let mut cursor = Cursor { queue, cache: self.decoder.empty_cache() };
        B::scoped(|| self.advance(&mut cursor, 1));
        Box::new(CachedScenes { model: self, regions, cursor, after_scene })
    }
}

struct CachedScenes<'a, P: Prompter> {
    model: &'a Merged<P>,
    regions: Regions<P::Backend>,
    cursor: Cursor<P::Backend>,
    after_scene: Vec<Vec<usize>>,
}

impl<B: Kernels, P: Prompter<Backend = B>> CachedScenes<'_, P> {
    /// A cursor with the cues of `prompts` queued, and what the first token of each one's caption sees.
    fn with_cues(&self, prompts: &[Prompt]) -> (Cursor<B>, Vec<Vec<usize>>) {
        let mut cursor = self.cursor.clone();
        let cues = self.model.prompter.cues(prompts, &self.model.embedding.device());
        let seen = cursor.queue.add_cues(prompts, cues, &self.after_scene);
        (cursor, seen)
    }
}

impl<B: Kernels, P: Prompter<Backend = B>> RegionStates<B> for CachedScenes<'_, P> {
    fn regions(&self) -> &Regions<B> {
        &self.regions
    }

    fn hidden_states(&self, captions: &PackedCaptions) -> Tensor<B, 2> {
        let (mut cursor, seen) = self.with_cues(&captions.prompts());
        let steps = cursor.queue.add_captions(captions, seen, &self.model.embedding);
        self.model.advance(&mut cursor, steps)
    }
}

impl<B: Kernels, P: Prompter<Backend = B>> Prefix<B> for CachedScenes<'_, P> {
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel + '_> {
        let (cursor, seen) = self.with_cues(prompts);
        let embedding = with_novel_tokens(self.model.embedding.clone(), novel);
        Box::new(Stepper { model: self.model, embedding, cursor, seen, is_at_the_start: true })
    }
}

/// Advances many captions a token at a time, with one cache for all. Its first step reads the cues too.
struct Stepper<'a, P: Prompter> {
    model: &'a Merged<P>,
    /// The embedding of the tokeniser's tokens, and then of the novel ones.
    embedding: Tensor<P::Backend, 2>,
    cursor: Cursor<P::Backend>,
    /// The tokens that each prompt sees at the start, and afterwards those that each row of the last step saw.
    seen: Vec<Vec<usize>>,
    is_at_the_start: bool,
}

impl<B: Kernels, P: Prompter<Backend = B>> LanguageModel for Stepper<'_, P> {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
        let Self { model, embedding, cursor, seen, is_at_the_start } = self;
        *seen = rows.iter().map(|row| seen[if *is_at_the_start { row.prompt } else { row.parent }].clone()).collect();
        *is_at_the_start = false;
        seen.iter_mut().for_each(|seen| cursor.queue.extend(seen, 1));
        let tokens = indices(rows.iter().map(|row| row.token.0), &embedding.device());
        cursor.queue.inputs.push(embedding.clone().select(0, tokens));
        Box::new(B::scoped(|| B::log_softmax_rows(model.lm_head.forward(model.advance(cursor, rows.len())))))
    }
}
