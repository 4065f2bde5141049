//! A language model of either kind, by its folder.

use std::fmt;
use std::path::Path;

use burn::prelude::*;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_compute::{FrozenPrecision, Kernels};
use mcnoc_schemas::Result;
use mcnoc_schemas::io::json;

use crate::decoder::{Block, Decoder, DecoderShape, MergedDecoder};
use crate::gpt2::Gpt2;
use crate::lora::Adapters;
use crate::pieces::{Piece, Pieces};
use crate::smolvlm::SmolVlm;

/// The open files of a pretrained language model. Cloning it shares them.
#[derive(Clone)]
pub enum Pretrained {
    /// It reads only text.
    Gpt2(Gpt2),
    /// It sees a photo too.
    SmolVlm(SmolVlm),
}

impl Pretrained {
    /// Opens the model in `folder`, whose `config.json` tells its kind.
    pub fn open(folder: &Path) -> Result<Self> {
        if Self::sees_photos_in(folder) {
            SmolVlm::open(folder).map(Self::SmolVlm)
        } else {
            Gpt2::open(folder).map(Self::Gpt2)
        }
    }

    /// Whether the `config.json` in `folder` describes an image tower.
    pub fn sees_photos_in(folder: &Path) -> bool {
        let config = json::read::<serde_json::Value>(&folder.join("config.json"), "a model's configuration");
        config.is_ok_and(|config| config.get("vision_config").is_some())
    }

    /// Tells its files' weights from another model's.
    pub fn fingerprint(&self) -> &str {
        match self {
            Self::Gpt2(model) => model.fingerprint(),
            Self::SmolVlm(model) => model.fingerprint(),
        }
    }

    /// The sizes of its decoder.
    pub fn shape(&self) -> DecoderShape {
        match self {
            Self::Gpt2(model) => model.shape(),
            Self::SmolVlm(model) => model.shape(),
        }
    }

    /// Its tokeniser.
    pub fn pieces(&self) -> &Pieces {
        match self {
            Self::Gpt2(model) => model.pieces(),
            Self::SmolVlm(model) => model.pieces(),
        }
    }

    /// Reads its decoder's blocks onto `device`.
    pub fn decoder<B: Backend>(&self, device: &B::Device) -> Decoder<B> {
        Decoder { layers: self.blocks(device).collect(), norm: self.final_norm(device), shape: self.shape() }
    }

    /// Reads its decoder with `adapters` added in, a block at a time, so that it is never whole in f32 beside the result.
    pub fn merged_decoder<B: Kernels>(
        &self,
        adapters: &Adapters<B>,
        precision: FrozenPrecision,
        device: &B::Device,
    ) -> MergedDecoder<B> {
        B::scoped(|| {
            MergedDecoder::new(self.blocks(device), self.final_norm(device), self.shape(), adapters, precision)
        })
    }

    fn blocks<B: Backend>(&self, device: &B::Device) -> impl Iterator<Item = Block<B>> {
        (0..self.shape().layers).map(move |index| match self {
            Self::Gpt2(model) => model.block(index, device),
            Self::SmolVlm(model) => model.block(index, device),
        })
    }

    fn final_norm<B: Backend>(&self, device: &B::Device) -> FrozenNorm<B> {
        match self {
            Self::Gpt2(model) => model.final_norm(device),
            Self::SmolVlm(model) => model.final_norm(device),
        }
    }

    /// The embedding of `piece`.
    pub fn embedding(&self, piece: Piece) -> Vec<f32> {
        match self {
            Self::Gpt2(model) => model.embedding(piece),
            Self::SmolVlm(model) => model.embedding(piece),
        }
    }

    /// The row of `piece` in the output layer. Nothing, if that layer is the embedding.
    pub fn lm_head(&self, piece: Piece) -> Option<Vec<f32>> {
        match self {
            Self::Gpt2(_) => None,
            Self::SmolVlm(model) => Some(model.lm_head(piece)),
        }
    }

    /// What is added to the input at `position`. Nothing, if the decoder has rotary positions.
    pub fn position_embedding(&self, position: usize) -> Option<Vec<f32>> {
        match self {
            Self::Gpt2(model) => Some(model.position_embedding(position)),
            Self::SmolVlm(_) => None,
        }
    }

    fn is_random(&self) -> bool {
        matches!(self, Self::Gpt2(model) if model.is_random)
    }
}

impl PartialEq for Pretrained {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint() && self.is_random() == other.is_random()
    }
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the language model {}", self.fingerprint())
    }
}
