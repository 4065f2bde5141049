//! SmolVLM, after Marafioti et al., "SmolVLM: Redefining small and efficient multimodal models". SigLIP's image tower
//! turns a photo into a few dozen tokens, which a Llama decoder reads as a part of a chat.

mod vision;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::cpu::View;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result, seeded_rank};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub use vision::PhotoEncoder;

use crate::config::{Activation, Family, TowerConfig, require_values};
use crate::decoder::{Block, BlockNorms, DecoderShape, EPSILON};
use crate::lora::Projection;
use crate::pieces::{Piece, Pieces};
use crate::weights::{Stored, WeightsFile};

const FAMILY: Family = Family {
    name: "SmolVLM",
    model_type: "idefics3",
    named_in: "generator.model",
    activation: Activation::GeluPytorchTanh,
    layer_norm_eps: 1e-6,
};
const TEXT_MODEL: &str = "model.text_model";

/// The open files of a SmolVLM, whose weights are read when they are needed. Cloning it shares them.
#[derive(Clone)]
pub struct SmolVlm(Arc<Files>);

struct Files {
    weights: PathBuf,
    vision_heads: usize,
    /// The pixel shuffle joins a square of this many patches a side into one token.
    scale_factor: usize,
    photo_tokens: usize,
    shape: DecoderShape,
    embed_tokens: Stored<2>,
    layers: Vec<StoredBlock>,
    norm: Stored<2>,
    lm_head: Stored<2>,
    pieces: Pieces,
    chat: ChatFormat,
    fingerprint: String,
}

struct StoredBlock {
    input_layernorm: Stored<2>,
    post_attention_layernorm: Stored<2>,
    /// The matrices that each projection joins: `q_proj`, `k_proj` and `v_proj`; `o_proj`; `gate_proj` and `up_proj`;
    /// and `down_proj`.
    projections: [Vec<Stored<2>>; 4],
}

/// The pieces around a photo's tokens and a request, in the chat that the model was trained on.
pub struct ChatFormat {
    /// They open the user's turn.
    pub before_photo: Vec<Piece>,
    /// It stands between the photo and the request.
    pub after_photo: Piece,
    /// They end the user's turn, and open the answer up to its colon.
    pub after_request: Vec<Piece>,
    /// The colon after which the answer starts.
    pub colon: Piece,
}

#[derive(Deserialize)]
struct Config {
    scale_factor: usize,
    text_config: TextConfig,
    vision_config: TowerConfig,
}

#[derive(Deserialize)]
struct TextConfig {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: usize,
    num_hidden_layers: usize,
    rope_theta: Option<f32>,
    /// Since version 5, transformers keeps the base here.
    #[serde(default)]
    rope_parameters: Map<String, Value>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl TextConfig {
    /// Fails unless it describes a Llama that computes as this one does. `path` is its file.
    fn shape(&self, path: &Path) -> Result<DecoderShape> {
        let sizes = [self.hidden_size, self.intermediate_size, self.num_attention_heads, self.num_key_value_heads];
        let rope_theta = self.rope_theta.or_else(|| Some(self.rope_parameters.get("rope_theta")?.as_f64()? as f32));
        if sizes.iter().any(|size| !(1..=1 << 20).contains(size))
            || !self.hidden_size.is_multiple_of(2 * self.num_attention_heads)
            || !self.num_attention_heads.is_multiple_of(self.num_key_value_heads)
            || rope_theta.is_none()
        {
            return Err(Error::input(path, "its sizes are not those of a SmolVLM", "get a fresh copy of the model"));
        }
        let supported = [
            ("model_type", vec![json!("llama")]),
            ("hidden_act", vec![json!("silu")]),
            ("rms_norm_eps", vec![json!(1e-5)]),
            ("rope_scaling", vec![Value::Null]),
            ("attention_bias", vec![json!(false)]),
            ("mlp_bias", vec![json!(false)]),
        ];
        require_values(path, FAMILY.name, &self.others, supported)?;
        require_values(path, FAMILY.name, &self.rope_parameters, [("rope_type", vec![json!("default")])])?;
        Ok(DecoderShape {
            hidden_size: self.hidden_size,
            layers: self.num_hidden_layers,
            intermediate_size: self.intermediate_size,
            heads: self.num_attention_heads,
            key_value_heads: self.num_key_value_heads,
            is_gated: true,
            rope_theta,
        })
    }
}

impl SmolVlm {
    /// What its folder must hold.
    pub const FILES: [&str; 5] = ["config.json", "vocab.json", "merges.txt", "added_tokens.json", "model.safetensors"];

    /// Opens the model in `folder`, and checks that its files fit together.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let stated = json::read(&path, "the configuration of a SmolVLM")?;
        require_values(
            &path,
            FAMILY.name,
            &stated,
            [("model_type", vec![json!(FAMILY.model_type), json!("smolvlm")])],
        )?;
        let Config { scale_factor, text_config, vision_config } = json::read(&path, "the configuration of a SmolVLM")?;
        vision_config.require_usual(&path, &FAMILY)?;
        let shape = text_config.shape(&path)?;

        let weights = folder.join("model.safetensors");
        let file = WeightsFile::open(&weights, FAMILY.name)?;
        let width = shape.hidden_size;
        let find = |name: &str, shape| file.find(&format!("{TEXT_MODEL}.{name}.weight"), shape);
        let block = |index: usize| {
            let find = |name: &str, shape| find(&format!("layers.{index}.{name}"), shape);
            let keys = [shape.key_width(), width];
            let expanded = [shape.intermediate_size, width];
            Ok(StoredBlock {
                input_layernorm: find("input_layernorm", [1, width])?,
                post_attention_layernorm: find("post_attention_layernorm", [1, width])?,
                projections: [
                    vec![
                        find("self_attn.q_proj", [width; 2])?,
                        find("self_attn.k_proj", keys)?,
                        find("self_attn.v_proj", keys)?,
                    ],
                    vec![find("self_attn.o_proj", [width; 2])?],
                    vec![find("mlp.gate_proj", expanded)?, find("mlp.up_proj", expanded)?],
                    vec![find("mlp.down_proj", [width, shape.intermediate_size])?],
                ],
            })
        };
        let embed_tokens = find("embed_tokens", [0, width])?;
        let norm = find("norm", [1, width])?;
        let pieces = Pieces::open(folder, embed_tokens.shape[0])?;
        let [patches, _] = file.find(&format!("{}.embeddings.position_embedding.weight", vision::TOWER), [0, 0])?.shape;
        if scale_factor == 0 || !patches.isqrt().is_multiple_of(scale_factor) {
            return Err(file.refuse(format!("its grid of patches is no multiple of the scale factor {scale_factor}")));
        }
        Ok(Self(Arc::new(Files {
            vision_heads: vision_config.num_attention_heads.unwrap_or(vision::DEFAULT_HEADS),
            scale_factor,
            photo_tokens: patches / scale_factor.pow(2),
            shape,
            layers: (0..shape.layers).map(block).collect::<Result<_>>()?,
            lm_head: file.find("lm_head.weight", embed_tokens.shape)?,
            chat: ChatFormat::read(folder, &pieces, embed_tokens.shape[0])?,
            fingerprint: seeded_rank(0, &format!("{:?}", [norm.values(), embed_tokens.row(0)])),
            weights,
            embed_tokens,
            norm,
            pieces,
        })))
    }

    /// Its `model.safetensors`.
    pub fn weights_file(&self) -> &Path {
        &self.0.weights
    }

    /// The number of tokens that a photo becomes.
    pub fn photo_tokens(&self) -> usize {
        self.0.photo_tokens
    }

    /// The pieces of its prompt.
    pub fn chat(&self) -> &ChatFormat {
        &self.0.chat
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.0.fingerprint
    }

    pub(crate) fn shape(&self) -> DecoderShape {
        self.0.shape
    }

    pub(crate) fn pieces(&self) -> &Pieces {
        &self.0.pieces
    }

    pub(crate) fn embedding(&self, piece: Piece) -> Vec<f32> {
        self.0.embed_tokens.row(piece.0 as usize)
    }

    pub(crate) fn lm_head(&self, piece: Piece) -> Vec<f32> {
        self.0.lm_head.row(piece.0 as usize)
    }

    pub(crate) fn block<B: Backend>(&self, index: usize, device: &B::Device) -> Block<B> {
        let projection = |parts: &Vec<Stored<2>>| {
            let inputs = parts[0].shape[1];
            let by_output = Vec::from_iter(parts.iter().map(Stored::values)).concat();
            let outputs = by_output.len() / inputs;
            let weight = floats(View::new(&by_output, inputs).by_columns(), [inputs, outputs], device);
            Projection { weight, bias: Tensor::zeros([1, outputs], device) }
        };
        let stored = &self.0.layers[index];
        Block {
            norms: BlockNorms {
                input_layernorm: rms_norm(&stored.input_layernorm, device),
                post_attention_layernorm: rms_norm(&stored.post_attention_layernorm, device),
            },
            projections: stored.projections.each_ref().map(projection),
        }
    }

    pub(crate) fn final_norm<B: Backend>(&self, device: &B::Device) -> FrozenNorm<B> {
        rms_norm(&self.0.norm, device)
    }
}

fn rms_norm<B: Backend>(gain: &Stored<2>, device: &B::Device) -> FrozenNorm<B> {
    FrozenNorm { gain: floats(gain.values(), gain.shape, device), bias: None, epsilon: EPSILON }
}

impl ChatFormat {
    /// `count` is the number of pieces that the model has embeddings for.
    fn read(folder: &Path, pieces: &Pieces, count: usize) -> Result<Self> {
        let path = folder.join("added_tokens.json");
        let added: HashMap<String, u32> = json::read(&path, "an object of tokens and their ids")?;
        let special = |text: &str| {
            let piece = added.get(text).map(|&id| Piece(id)).or_else(|| pieces.find(text));
            let refuse =
                || Error::input(&path, format!("the model has no token `{text}`"), "take it from the model itself");
            piece.filter(|piece| (piece.0 as usize) < count).ok_or_else(refuse)
        };
        let around_photo = special("<fake_token_around_image>")?;
        let user = pieces.encode_attached("User:");
        Ok(Self {
            before_photo: [vec![special("<|im_start|>")?], user, vec![around_photo, special("<global-img>")?]].concat(),
            after_photo: around_photo,
            after_request: [vec![special("<end_of_utterance>")?], pieces.encode_attached("\nAssistant")].concat(),
            colon: special(":")?,
        })
    }
}
