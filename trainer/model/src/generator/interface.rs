//! The three things that a template generator does: it is trained, it decodes, and it gives region states.

use burn::prelude::*;
use burn::tensor::activation::relu;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::tokens::{Drawing, Ranked, Ranking};
use mcnoc_compute::{FrozenPrecision, Kernels};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use rand_chacha::ChaCha8Rng;

use crate::cue::references::Reference;
use crate::dropout::Dropout;
use crate::layers::Linear;
use crate::nodes::NodeTensors;
use crate::spec::ModelSpec;
use crate::text::{Caption, Cue, PackedCaptions, Prompt, TokenId};
use crate::tuning::DecodingPolicy;

/// What differs between generators on the host: how each is cued, and the rules that it decodes under.
pub(crate) trait Conventions {
    fn policy(&self) -> DecodingPolicy;

    /// The cue of `classes`, of which there is at least one, under their usual names.
    fn cue(&self, spec: &ModelSpec, image: &ImageFeatures, classes: &[ClassId]) -> Cue;

    /// `reference` as a training caption of the image at `index`, with a cue. Nothing, if it names no object.
    fn cued_caption(
        &self,
        reference: &Reference,
        index: usize,
        image: &ImageFeatures,
        rng: &mut ChaCha8Rng,
    ) -> Option<Caption>;
}

/// A generator's trainable weights, which learn by teacher forcing. Its tokens are those of the spec's `Tokeniser`.
pub(crate) trait TemplateGenerator<B: Kernels>: Module<B> + Sync {
    /// The pretrained weights that it runs over. They lie outside the module, so that they are loaded only to compute.
    type Frozen: Module<B> + Sync;
    /// What it computes once for all the captions of an image, besides the region states.
    type Context;

    fn load_frozen(&self, device: &B::Device) -> Self::Frozen;

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> (Regions<B>, Self::Context);

    /// The hidden state, the paper's h, before each token of `captions` and before each one's end:
    /// `[steps, hidden width]`, packed.
    fn teacher_force(
        &self,
        frozen: &Self::Frozen,
        images: &(Regions<B>, Self::Context),
        captions: &PackedCaptions,
        dropout: &mut Dropout,
    ) -> Tensor<B, 2>;

    /// L_tg of Eq. 11, as the mean over captions. `hidden` comes from [`teacher_force`](Self::teacher_force).
    fn cross_entropy(
        &self,
        frozen: &Self::Frozen,
        hidden: Tensor<B, 2>,
        captions: &PackedCaptions,
        dropout: &mut Dropout,
    ) -> Tensor<B, 1>;

    /// Prepares its weights for decoding.
    fn into_decoder(self, frozen: Self::Frozen) -> Box<dyn SceneReader<B>>;

    /// Prepares its weights for decoding, and loads any pretrained ones in `precision`.
    fn load_decoder(self, precision: FrozenPrecision, device: &B::Device) -> Box<dyn SceneReader<B>>;
}

/// A generator that is ready to decode.
pub(crate) trait SceneReader<B: Backend>: Send + Sync {
    /// Reads a batch of images once, for the template, the search with names and the samples.
    fn read(&self, nodes: &NodeTensors<B>) -> Box<dyn Prefix<B> + '_>;
}

/// A batch of images that a generator has read. Any number of captions can follow each.
pub(crate) trait Prefix<B: Backend>: RegionStates<B> {
    /// Starts the captions of `prompts`. They can read the `novel` tokens too, whose ids follow the tokeniser's.
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel + '_>;
}

/// What the paper's position attention needs of a generator that has read some images.
pub(crate) trait RegionStates<B: Backend> {
    fn regions(&self) -> &Regions<B>;

    /// The hidden states that teacher forcing gives for `captions`.
    fn hidden_states(&self, captions: &PackedCaptions) -> Tensor<B, 2>;
}

/// The paper's image patches, for a batch of images.
pub(crate) struct Regions<B: Backend> {
    /// `[images, nodes, region width]`.
    pub(crate) states: Tensor<B, 3>,
    /// `[images, nodes]`, to add to attention scores.
    pub(crate) padding: Tensor<B, 2>,
}

impl<B: Kernels> Regions<B> {
    /// One layer over each node's feature and box, and over its tag if there are any.
    pub(super) fn new(
        nodes: &NodeTensors<B>,
        project: &Linear<B>,
        from_tag: Option<&Linear<B>>,
        dropout: &mut Dropout,
    ) -> Self {
        let mut projected = project.forward(dropout.of_features(nodes.inputs.clone()));
        if let (Some(from_tag), Some(tags)) = (from_tag, &nodes.tags) {
            projected = projected + from_tag.forward(tags.clone());
        }
        Self { states: dropout.apply(relu(projected)), padding: nodes.padding() }
    }

    /// Each image's weighted mean state: `[images, region width]`.
    pub(super) fn mean(&self, nodes: &NodeTensors<B>) -> Tensor<B, 2> {
        B::product(nodes.shares.clone().unsqueeze_dim(1), self.states.clone()).squeeze_dim(1)
    }
}

/// A generator with a cache, which advances many captions a token at a time.
pub(crate) trait LanguageModel {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens>;
}

/// Each row's log-probability of each token, `[rows, tokens]`. They stay on the device, and only the choice comes back.
pub(crate) trait NextTokens {
    fn rank(self: Box<Self>, ranking: &Ranking) -> Vec<Ranked>;

    fn draw(self: Box<Self>, drawing: &Drawing) -> Vec<Vec<(usize, f32)>>;

    #[cfg(test)]
    fn read(self: Box<Self>) -> Vec<f32>;
}

impl<B: Kernels> NextTokens for Tensor<B, 2> {
    fn rank(self: Box<Self>, ranking: &Ranking) -> Vec<Ranked> {
        B::rank_tokens(*self, ranking)
    }

    fn draw(self: Box<Self>, drawing: &Drawing) -> Vec<Vec<(usize, f32)>> {
        B::draw_tokens(*self, drawing)
    }

    #[cfg(test)]
    fn read(self: Box<Self>) -> Vec<f32> {
        mcnoc_compute::host::to_host(*self)
    }
}

/// A caption to advance by one token.
pub(crate) struct Row {
    /// The index of its prompt.
    pub(crate) prompt: usize,
    /// Its row at the step before, and 0 at the first step.
    pub(crate) parent: usize,
    /// The token that it reads.
    pub(crate) token: TokenId,
}

/// A token that has no weights, such as a novel object's name.
pub(crate) struct NovelToken {
    /// It is read as the mean of these, and fits wherever any of them would.
    pub(crate) donors: Vec<TokenId>,
}

/// The embedding of a generator's own tokens, and then of the `novel` ones.
pub(super) fn with_novel_tokens<B: Kernels>(known: Tensor<B, 2>, novel: &[NovelToken]) -> Tensor<B, 2> {
    if novel.is_empty() {
        return known;
    }
    // One product takes all the means.
    let donors = Vec::from_iter(
        novel.iter().enumerate().flat_map(|(row, token)| token.donors.iter().map(move |donor| (row, donor.0))),
    );
    let share = |row: usize, owner: usize| if row == owner { (novel[row].donors.len() as f32).recip() } else { 0.0 };
    let shares = (0..novel.len()).flat_map(|row| donors.iter().map(move |&(owner, _)| share(row, owner)));
    let shares = floats(shares.collect(), [novel.len(), donors.len()], &known.device());
    let embedded = known.clone().select(0, indices(donors.iter().map(|&(_, donor)| donor), &known.device()));
    Tensor::cat(vec![known, B::affine(shares, embedded, None)], 0)
}
