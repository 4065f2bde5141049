//! The text tower of OWL-ViT and of SigLIP: embeddings, an encoder, and the state at a text's last token.

use burn::prelude::*;
use mcnoc_compute::Kernels;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_schemas::Result;

use crate::encoder::{Encoder, LayerFormat, unit};
use crate::weights::{Linear, Loader, Stored};

pub(crate) struct TextTransformer<B: Backend> {
    /// It stays in its file, since few of its rows are ever read.
    token_embedding: Stored<2>,
    position_embedding: Tensor<B, 2>,
    encoder: Encoder<B>,
    final_layer_norm: FrozenNorm<B>,
    projection: Linear<B>,
}

impl<B: Kernels> TextTransformer<B> {
    /// `projection` names the linear layer that gives a text's vector.
    pub(crate) fn load(
        loader: &Loader<B>,
        tower: &str,
        projection: &str,
        heads: usize,
        is_causal: bool,
    ) -> Result<Self> {
        let token_embedding = loader.file.find(&format!("{tower}.embeddings.token_embedding.weight"), [0, 0])?;
        let width = token_embedding.shape[1];
        let position_embedding = loader.tensor(&format!("{tower}.embeddings.position_embedding.weight"), [0, width])?;
        if position_embedding.dims()[0] < 2 {
            return Err(loader.file.refuse("its text tower has no room for a word"));
        }
        Ok(Self {
            token_embedding,
            position_embedding,
            encoder: Encoder::load(loader, &LayerFormat::clip(tower), width, heads, is_causal)?,
            final_layer_norm: loader.norm(&format!("{tower}.final_layer_norm"), width)?,
            projection: loader.linear(projection, width, 0)?,
        })
    }

    pub(crate) fn vocabulary_size(&self) -> usize {
        self.token_embedding.shape[0]
    }

    /// The tokens that a text may have.
    pub(crate) fn max_length(&self) -> usize {
        self.position_embedding.dims()[0]
    }

    pub(crate) fn vector_width(&self) -> usize {
        self.projection.outputs()
    }

    /// The vector of each of `texts`, at unit length. There is at least one, and all have one length.
    pub(crate) fn vectors(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let length = texts[0].len();
        let by_text = [texts.len(), length, self.token_embedding.shape[1]];
        let embedded = texts.iter().flatten().flat_map(|&id| self.token_embedding.row(id as usize));
        let tokens = floats::<B, 3>(embedded.collect(), by_text, &self.position_embedding.device())
            + self.position_embedding.clone().narrow(0, 0, length).unsqueeze();
        let tokens = self.encoder.forward(tokens.flatten(0, 1), length);
        let last = tokens.reshape(by_text).narrow(1, length - 1, 1).squeeze_dim(1);
        let vectors = to_host(unit(self.projection.forward(B::frozen_norm(last, &self.final_layer_norm))));
        vectors.chunks(self.vector_width()).map(<[f32]>::to_vec).collect()
    }
}
