//! What training, the position attention and decoding need of a template generator.

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::kernels::tokens::{Drawing, Ranked, Ranking};

use crate::dropout::Dropout;
use crate::nodes::NodeTensors;
use crate::text::{PackedCaptions, Prompt, TokenId};

/// A language model that is conditioned on an image. Its tokens are those of the spec's `Tokeniser`.
pub(crate) trait TemplateGenerator<B: Kernels>: Module<B> + Sync {
    /// Whatever else it computes once for all the captions of an image.
    type Context;
    /// Whatever it prepares from its weights, once for any number of [`cached`](Self::cached) steps.
    type Frozen: Send + Sync;

    fn encode(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> Encoded<B, Self::Context>;

    /// The hidden state, the paper's h, before each token of `captions` and before each one's end:
    /// `[steps, hidden width]`, packed.
    fn teacher_force(
        &self,
        images: &Encoded<B, Self::Context>,
        captions: &PackedCaptions,
        dropout: &mut Dropout,
    ) -> Tensor<B, 2>;

    /// L_tg of Eq. 11, as the mean over captions. `hidden` comes from [`teacher_force`](Self::teacher_force).
    fn cross_entropy(&self, hidden: Tensor<B, 2>, captions: &PackedCaptions, dropout: &mut Dropout) -> Tensor<B, 1>;

    fn freeze(&self) -> Self::Frozen;

    /// Its cached step, for captions of `prompts`. It can read the `novel` tokens too, whose ids follow its own.
    fn cached(
        &self,
        frozen: &Self::Frozen,
        images: &Encoded<B, Self::Context>,
        prompts: &[Prompt],
        novel: &[NovelToken],
    ) -> Box<dyn LanguageModel>;
}

/// A batch of images, as a generator sees them.
pub(crate) struct Encoded<B: Backend, C> {
    /// `[images, nodes, region width]`: the paper's image patches.
    pub(crate) regions: Tensor<B, 3>,
    /// `[images, nodes]`, to add to attention scores.
    pub(crate) padding: Tensor<B, 2>,
    pub(crate) context: C,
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
        novel.iter().enumerate().flat_map(|(row, own)| own.donors.iter().map(move |donor| (row, donor.0))),
    );
    let share = |row: usize, own: usize| if row == own { (novel[row].donors.len() as f32).recip() } else { 0.0 };
    let shares = (0..novel.len()).flat_map(|row| donors.iter().map(move |&(own, _)| share(row, own)));
    let shares = floats(shares.collect(), [novel.len(), donors.len()], &known.device());
    let embedded = known.clone().select(0, indices(donors.iter().map(|&(_, donor)| donor), &known.device()));
    Tensor::cat(vec![known, B::affine(shares, embedded, None)], 0)
}
