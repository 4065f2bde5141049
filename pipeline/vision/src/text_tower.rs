//! The text tower: a vector for each name, in the space of the regions' features.

use std::collections::BTreeMap;

use burn::nn::LayerNorm;
use burn::prelude::*;
use mcnoc_compute::host::to_host;
use mcnoc_compute::{Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::Result;

use crate::encoder::{Encoder, unit};
use crate::files::ModelFiles;
use crate::tokens::Tokens;
use crate::weights::{Family, Linear, Weights};

const TOWER: &str = "owlvit.text_model";
const DEFAULT_HEADS: usize = 8;
/// Names encoded at once.
const BATCH: usize = 128;

/// Whether two vectors of one name, each at unit length, are from one text tower.
pub fn is_same_vector(a: &[f32], b: &[f32]) -> bool {
    a.len() == b.len() && mcnoc_compute::cpu::simd::dot(a, b) > 0.99
}

/// Makes vectors of names.
pub struct NameEncoder(Box<dyn EncodeNames>);

/// A [`Tower`] on any backend.
trait EncodeNames: Send + Sync {
    fn vectors(&self, names: &[String]) -> Vec<Vec<f32>>;
}

impl NameEncoder {
    /// Reads the text tower's weights.
    pub fn load(files: &ModelFiles, device: &OpenDevice) -> Result<Self> {
        struct Load<'a>(&'a ModelFiles);
        impl Task for Load<'_> {
            type Output = Result<NameEncoder>;

            fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
                Ok(NameEncoder(Box::new(Tower::<B::InnerBackend>::load(self.0, device)?)))
            }
        }
        device.dispatch(Load(files))
    }

    /// The vector of "a photo of a NAME" for each of `names`, at unit length.
    pub fn vectors(&self, names: &[String]) -> Vec<Vec<f32>> {
        self.0.vectors(names)
    }
}

struct Tower<B: Backend> {
    tokens: Tokens,
    embedding: Tensor<B, 2>,
    positions: Tensor<B, 2>,
    encoder: Encoder<B>,
    norm: LayerNorm<B>,
    projection: Linear<B>,
}

impl<B: Kernels> Tower<B> {
    fn load(files: &ModelFiles, device: &B::Device) -> Result<Self> {
        let weights = Weights::<B>::open(&files.weights, Family::OwlVit, device)?;
        let embedding = weights.tensor(&format!("{TOWER}.embeddings.token_embedding.weight"), [0, 0])?;
        let [size, width] = embedding.dims();
        let heads = files.config.text_config.num_attention_heads.unwrap_or(DEFAULT_HEADS);
        let positions = weights.tensor(&format!("{TOWER}.embeddings.position_embedding.weight"), [0, width])?;
        if positions.dims()[0] < 2 {
            return Err(weights.refuse("its text tower has no room for a word"));
        }
        Ok(Self {
            tokens: Tokens::load(files, size)?,
            embedding,
            positions,
            encoder: Encoder::load(&weights, TOWER, width, heads, true)?,
            norm: weights.norm(&format!("{TOWER}.final_layer_norm"), width)?,
            projection: weights.linear("owlvit.text_projection", width, 0)?,
        })
    }

    /// The ids of texts of `length` tokens, to their vectors, both one after another.
    fn encode(&self, ids: Vec<i32>, length: usize) -> Vec<f32> {
        let rows = ids.len();
        let width = self.embedding.dims()[1];
        let ids = Tensor::<B, 1, Int>::from_data(TensorData::new(ids, [rows]), &self.embedding.device());
        let by_text = [rows / length, length, width];
        let tokens = self.embedding.clone().select(0, ids).reshape(by_text)
            + self.positions.clone().narrow(0, 0, length).unsqueeze();
        let tokens = self.encoder.forward(tokens.reshape([rows, width]), length);
        let ends = tokens.reshape(by_text).narrow(1, length - 1, 1).squeeze_dim(1);
        to_host(unit(self.projection.forward(self.norm.forward(ends))))
    }
}

impl<B: Kernels> EncodeNames for Tower<B> {
    fn vectors(&self, names: &[String]) -> Vec<Vec<f32>> {
        // Texts of one length go together, so that none needs padding.
        let mut by_length: BTreeMap<usize, Vec<(usize, Vec<u32>)>> = BTreeMap::new();
        for (index, name) in names.iter().enumerate() {
            let ids = self.tokens.encode(&format!("a photo of a {}", name.replace('_', " ")), self.positions.dims()[0]);
            by_length.entry(ids.len()).or_default().push((index, ids));
        }
        let mut vectors = vec![Vec::new(); names.len()];
        for (&length, batch) in
            by_length.iter().flat_map(|(length, texts)| texts.chunks(BATCH).map(move |batch| (length, batch)))
        {
            let encoded = self.encode(batch.iter().flat_map(|(_, ids)| ids).map(|&id| id as i32).collect(), length);
            for ((index, _), vector) in batch.iter().zip(encoded.chunks(encoded.len() / batch.len())) {
                vectors[*index] = vector.to_vec();
            }
        }
        vectors
    }
}
