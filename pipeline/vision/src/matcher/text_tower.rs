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

pub(super) struct TextTower<B: Backend> {
    tokeniser: Tokenizer,
    /// The token that ends a text.
    end: u32,
    /// SigLIP pads with its end token, and SigLIP 2 with another.
    padding: u32,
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
        let mut tokeniser = Tokenizer::from_file(tokeniser_path).map_err(|cause| refuse(cause.to_string()))?;
        let padding = tokeniser.get_padding().map(|padding| padding.pad_id);
        tokeniser.with_padding(None);
        let end = match *tokeniser.encode("", true).unwrap_or_default().get_ids() {
            [end] => end,
            _ => return Err(refuse("it does not end a text with one token, as SigLIP's does".to_owned())),
        };
        let padding = padding.or_else(|| tokeniser.token_to_id(&padding_token(tokeniser_path)?)).unwrap_or(end);
        let embedding = weights.tensor(&format!("{TOWER}.embeddings.token_embedding.weight"), [0, 0])?;
        let [size, width] = embedding.dims();
        if tokeniser.get_vocab(true).into_values().chain([end, padding]).any(|id| id as usize >= size) {
            return Err(refuse("it is not the vocabulary of these weights".to_owned()));
        }
        Ok(Self {
            end,
            padding,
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
        // Both generations were trained on lower case, which SigLIP 2's tokeniser leaves to its caller.
        let mut ids = self.tokeniser.encode(text.to_lowercase(), false).unwrap_or_default().get_ids().to_vec();
        ids.truncate(length - 1);
        ids.push(self.end);
        ids.resize(length, self.padding);
        ids.into_iter().map(u32::cast_signed).collect()
    }
}

/// The padding token that a `tokenizer_config.json` beside the tokeniser names.
fn padding_token(tokeniser_path: &Path) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct TokeniserConfig {
        pad_token: String,
    }
    let path = tokeniser_path.with_file_name("tokenizer_config.json");
    mcnoc_schemas::io::json::read::<TokeniserConfig>(&path, "a tokeniser's settings")
        .ok()
        .map(|config| config.pad_token)
}
