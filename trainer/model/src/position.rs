//! The position attention of Caption Reconstruction (Eq. 8 to 10): where in a caption a novel
//! object belongs.

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, indices};

use crate::generator::Regions;
use crate::layers::{IMPOSSIBLE, Init, Linear};
use crate::spec::ModelSpec;
use crate::text::{PackedCaptions, Tokeniser};

/// Eq. 9's scores lie in [0, 1], where a softmax could not single out a word.
const INITIAL_SCALE: f32 = 8.0;
/// Keeps the logarithms of Eq. 10 finite.
const MARGIN: f32 = 1e-6;

#[derive(Debug, Module)]
pub(crate) struct PositionAttention<B: Backend> {
    query: Linear<B>,
    key: Linear<B>,
    log_scale: Param<Tensor<B, 1>>,
}

/// The captions to find a position in. A word is known by the step that predicts its first token.
pub(crate) struct WordSteps {
    /// The image of each caption.
    images: Vec<usize>,
    /// The number of words in the longest caption.
    pub(crate) words: usize,
    /// `[captions, words]`: a row of the packed hidden states.
    steps: Vec<usize>,
    /// `[captions, words]`, to add to the scores: 0 for a real word.
    padding: Vec<f32>,
}

impl WordSteps {
    /// The words of `rows` of `captions`, none of which is empty.
    pub(crate) fn new(captions: &PackedCaptions, rows: &[usize], tokeniser: &dyn Tokeniser) -> Self {
        let with_ends = Vec::from_iter(rows.iter().map(|&row| captions.word_steps(row, tokeniser)));
        let words = with_ends.iter().map(|steps| steps.len() - 1).max().unwrap_or(0);
        let cells = with_ends.iter().flat_map(|steps| {
            let end = steps.len() - 1;
            (0..words).map(move |word| (steps[word.min(end)], if word < end { 0.0 } else { IMPOSSIBLE }))
        });
        let (steps, padding) = cells.unzip();
        Self { images: rows.iter().map(|&row| captions.captions[row].prompt.image).collect(), words, steps, padding }
    }
}

impl<B: Backend> PositionAttention<B> {
    pub(crate) fn new(spec: &ModelSpec, init: &mut Init<B>) -> Self {
        let architecture = &spec.architecture;
        Self {
            query: init.linear(spec.generator.hidden_width(), architecture.attention_width),
            key: init.without_bias(architecture.region_width, architecture.attention_width),
            log_scale: init.constant([1], INITIAL_SCALE.ln()),
        }
    }
}

impl<B: Kernels> PositionAttention<B> {
    /// s_p of Eq. 9: `[captions, words]`. `hidden` is the generator's, packed, and `novelty` is 1 − s_c, `[images, nodes]`.
    pub(crate) fn forward(
        &self,
        hidden: Tensor<B, 2>,
        captions: &WordSteps,
        regions: &Regions<B>,
        novelty: Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let device = hidden.device();
        let rows = captions.images.len();
        let words = captions.words;
        let steps = indices(captions.steps.iter().copied(), &device);
        let image = indices::<B>(captions.images.iter().copied(), &device);

        let keys = self.key.forward(regions.states.clone()).select(0, image.clone()); // [rows, nodes, attention]
        let width = keys.dims()[2];
        let queries = self.query.forward(hidden.select(0, steps)).reshape([rows, words, width]);
        let scores = B::product(queries, keys.swap_dims(1, 2)) / (width as f32).sqrt();
        let padding = regions.padding.clone().select(0, image.clone()).unsqueeze_dim(1);
        let attention = softmax(scores + padding, 2); // Eq. 8: [rows, words, nodes]

        let novel = B::product(attention, novelty.select(0, image).unsqueeze_dim(2)).squeeze_dim::<2>(2);
        softmax(
            novel * self.log_scale.val().exp().unsqueeze() + floats(captions.padding.clone(), [rows, words], &device),
            1,
        )
    }
}

/// Eq. 10, as the mean over captions. `targets` has the true position of each row of `positions`.
pub(crate) fn binary_cross_entropy<B: Backend>(positions: Tensor<B, 2>, targets: &[usize]) -> Tensor<B, 1> {
    let [rows, words] = positions.dims();
    let is_other = targets.iter().flat_map(|&target| (0..words).map(move |word| f32::from(word != target)));
    let is_other = floats(is_other.collect(), [rows, words], &positions.device());
    let right = (is_other - positions).abs(); // s_p at the true position, and 1 − s_p elsewhere
    (right + MARGIN).log().sum() / -(rows as f32)
}
