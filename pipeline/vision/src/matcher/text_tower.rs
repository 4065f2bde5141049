//! SigLIP's text tower. It was trained on padded texts and reads its vector at the last position, so every text costs
//! as much as the longest.

use std::path::Path;

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::to_host;
use mcnoc_schemas::{Error, Result};
use tokenizers::Tokenizer;

use crate::encoder::{Encoder, unit};
use crate::weights::{Linear, Weights};

const TOWER: &str = "text_model";
/// It ends a text, and pads it.
const END: &str = "</s>";

pub(super) struct TextTower<B: Backend> {
    tokeniser: Tokenizer,
    end: u32,
    embedding: Tensor<B, 2>,
    /// `[length, width]`.
    positions: Tensor<B, 2>,
    encoder: Encoder<B>,
    norm: LayerNorm<B>,
    head: Linear<B>,
}

impl<B: Kernels> TextTower<B> {
    /// Its vectors must have `vector_width` values.
    pub(super) fn load(weights: &Weights<B>, tokeniser_path: &Path, heads: usize, vector_width: usize) -> Result<Self> {
        let refuse = |problem: String| Error::input(tokeniser_path, problem, "take it from the model itself");
        let tokeniser = Tokenizer::from_file(tokeniser_path).map_err(|cause| refuse(cause.to_string()))?;
        let embedding = weights.tensor(&format!("{TOWER}.embeddings.token_embedding.weight"), [0, 0])?;
        let [size, width] = embedding.dims();
        let fits = tokeniser.get_vocab(true).values().all(|&id| (id as usize) < size);
        let end = tokeniser.token_to_id(END).filter(|_| fits);
        Ok(Self {
            end: end.ok_or_else(|| refuse("it is not the vocabulary of these weights".to_owned()))?,
            tokeniser,
            embedding,
            positions: weights.tensor(&format!("{TOWER}.embeddings.position_embedding.weight"), [0, width])?,
            encoder: Encoder::load(weights, TOWER, width, heads, false)?,
            norm: weights.norm(&format!("{TOWER}.final_layer_norm"), width)?,
            head: weights.linear(&format!("{TOWER}.head"), width, vector_width)?,
        })
    }

    /// Each text's vector, at unit length.
    pub(super) fn forward(&self, texts: &[String]) -> Vec<Vec<f32>> {
        let [length, width] = self.positions.dims();
        let ids = Vec::from_iter(texts.iter().flat_map(|text| self.padded_ids(text, length)));
        let rows = ids.len();
        let ids = Tensor::<B, 1, Int>::from_data(TensorData::new(ids, [rows]), &self.embedding.device());
        let by_text = [texts.len(), length, width];
        let tokens = self.embedding.clone().select(0, ids).reshape(by_text) + self.positions.clone().unsqueeze();
        let tokens = self.encoder.forward(tokens.reshape([rows, width]), length);
        let last = tokens.reshape(by_text).narrow(1, length - 1, 1).squeeze_dim(1);
        let vectors = to_host(unit(self.head.forward(self.norm.forward(last))));
        vectors.chunks(self.head.outputs()).map(<[f32]>::to_vec).collect()
    }

    fn padded_ids(&self, text: &str, length: usize) -> Vec<i32> {
        let mut ids = self.tokeniser.encode(text, false).unwrap_or_default().get_ids().to_vec();
        ids.truncate(length - 1);
        ids.resize(length, self.end);
        ids.into_iter().map(u32::cast_signed).collect()
    }
}
