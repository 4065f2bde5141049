//! The position attention of Caption Reconstruction (Eq. 8 to 10): where in a caption a novel
//! object belongs.

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use mcnoc_schemas::config::ModelSettings;
use mcnoc_vision::host::{floats, indices};

use crate::captioner::Encoded;
use crate::captions::Packed;
use crate::layers::{IMPOSSIBLE, Init, Linear};

/// Eq. 9's scores lie in [0, 1], where a softmax could not single out a word.
const INITIAL_SCALE: f32 = 8.0;
/// Keeps the logarithms of Eq. 10 finite.
const MARGIN: f32 = 1e-6;

#[derive(Debug, Module)]
pub(crate) struct Position<B: Backend> {
    query: Linear<B>,
    key: Linear<B>,
    log_scale: Param<Tensor<B, 1>>,
}

impl<B: Backend> Position<B> {
    pub(crate) fn new(sizes: &ModelSettings, init: &mut Init<B>) -> Self {
        Self {
            query: init.linear(sizes.hidden, sizes.attention),
            key: init.matrix(sizes.projection, sizes.attention),
            log_scale: init.constant([1], INITIAL_SCALE.ln()),
        }
    }

    /// s_p of Eq. 9 for the captions `rows` of `packed`, none of them empty: `[rows, words]`.
    /// `outputs` are the decoder's, packed, and `novelty` is 1 − s_c, `[images, nodes]`.
    pub(crate) fn position_attention(
        &self,
        outputs: Tensor<B, 2>,
        packed: &Packed,
        rows: &[usize],
        images: &Encoded<B>,
        novelty: Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let device = outputs.device();
        let length = |row: usize| packed.captions[row].words.len();
        let words = rows.iter().map(|&row| length(row)).max().unwrap_or(0);
        let cells = || rows.iter().flat_map(|&row| (0..words).map(move |word| (row, word)));
        let steps = indices(cells().map(|(row, word)| packed.index(row, word.min(length(row)))), &device);
        let past_end = cells().map(|(row, word)| if word < length(row) { 0.0 } else { IMPOSSIBLE }).collect();
        let image = indices::<B>(rows.iter().map(|&row| packed.captions[row].image), &device);

        let keys = self.key.forward(images.values.clone()).select(0, image.clone()); // [rows, nodes, attention]
        let width = keys.dims()[2];
        let queries = self.query.forward(outputs.select(0, steps)).reshape([rows.len(), words, width]);
        let scores = queries.matmul(keys.swap_dims(1, 2)) / (width as f32).sqrt();
        let padding = images.padding.clone().select(0, image.clone()).unsqueeze_dim(1);
        let attention = softmax(scores + padding, 2); // Eq. 8: [rows, words, nodes]

        let novel = attention.matmul(novelty.select(0, image).unsqueeze_dim(2)).squeeze_dim::<2>(2);
        softmax(novel * self.log_scale.val().exp().unsqueeze() + floats(past_end, [rows.len(), words], &device), 1)
    }
}

/// Eq. 10, as the mean over captions. `targets` has the true position of each row of `positions`.
pub(crate) fn loss<B: Backend>(positions: Tensor<B, 2>, targets: &[usize]) -> Tensor<B, 1> {
    let [rows, words] = positions.dims();
    let is_other = targets.iter().flat_map(|&target| (0..words).map(move |word| f32::from(word != target)));
    let is_other = floats(is_other.collect(), [rows, words], &positions.device());
    let right = (is_other - positions).abs(); // s_p at the true position, and 1 − s_p elsewhere
    (right + MARGIN).log().sum() / -(rows as f32)
}
