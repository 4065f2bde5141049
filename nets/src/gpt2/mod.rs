//! GPT-2, after Radford et al., "Language Models are Unsupervised Multitask Learners".

mod random;

use std::path::Path;
use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result, seeded_rank};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::config::require_values;
use crate::decoder::{Block, BlockNorms, DecoderShape, EPSILON};
use crate::lora::Projection;
use crate::pieces::{Piece, Pieces};
use crate::weights::{Stored, WeightsFile};

/// The open files of a GPT-2, whose weights are read when they are needed. Cloning it shares them.
#[derive(Clone)]
pub struct Gpt2 {
    files: Arc<Files>,
    /// Whether random weights take the place of those in the files.
    pub(crate) is_random: bool,
}

struct Files {
    shape: DecoderShape,
    wte: NamedTensor,
    wpe: NamedTensor,
    h: Vec<StoredBlock>,
    ln_f: StoredLayer,
    pieces: Pieces,
    fingerprint: String,
}

/// Its random values are drawn from its name.
struct NamedTensor {
    name: String,
    stored: Stored<2>,
}

struct StoredLayer {
    weight: NamedTensor,
    bias: NamedTensor,
}

struct StoredBlock {
    ln_1: StoredLayer,
    ln_2: StoredLayer,
    projections: [StoredLayer; 4],
}

#[derive(Deserialize)]
struct Config {
    n_embd: usize,
    n_head: usize,
    n_layer: usize,
    n_positions: usize,
    vocab_size: usize,
}

impl Gpt2 {
    /// Opens `config.json`, `vocab.json`, `merges.txt` and `model.safetensors`, and checks that they fit together.
    pub fn open(folder: &Path) -> Result<Self> {
        let config = folder.join("config.json");
        let Config { n_embd, n_head, n_layer, n_positions, vocab_size } =
            json::read(&config, "the configuration of a GPT-2")?;
        require_usual_architecture(&config)?;
        let sizes = [n_embd, n_head, n_positions, vocab_size];
        if sizes.iter().any(|size| !(1..=1 << 20).contains(size)) || !n_embd.is_multiple_of(n_head) {
            return Err(Error::input(&config, "its sizes are not those of a GPT-2", "get a fresh copy of the model"));
        }
        let shape = DecoderShape {
            hidden_size: n_embd,
            layers: n_layer,
            intermediate_size: 4 * n_embd,
            heads: n_head,
            key_value_heads: n_head,
            is_gated: false,
            rope_theta: None,
        };
        let file = WeightsFile::open(&folder.join("model.safetensors"), "GPT-2")?;
        let prefix = if file.has("wte.weight") { "" } else { "transformer." };
        let find = |name: String, shape: [usize; 2]| {
            file.find(&format!("{prefix}{name}"), shape).map(|stored| NamedTensor { name, stored })
        };
        let layer = |name: &str, [inputs, outputs]: [usize; 2]| -> Result<StoredLayer> {
            let weight = find(format!("{name}.weight"), [inputs, outputs])?;
            Ok(StoredLayer { weight, bias: find(format!("{name}.bias"), [1, outputs])? })
        };
        let block = |index: usize| {
            let layer = |name: &str, shape| layer(&format!("h.{index}.{name}"), shape);
            let [c_attn, attn_c_proj, c_fc, mlp_c_proj] = shape.projections();
            Ok(StoredBlock {
                ln_1: layer("ln_1", [1, n_embd])?,
                ln_2: layer("ln_2", [1, n_embd])?,
                projections: [
                    layer("attn.c_attn", c_attn)?,
                    layer("attn.c_proj", attn_c_proj)?,
                    layer("mlp.c_fc", c_fc)?,
                    layer("mlp.c_proj", mlp_c_proj)?,
                ],
            })
        };
        let ln_f = layer("ln_f", [1, n_embd])?;
        let files = Files {
            shape,
            wte: find("wte.weight".into(), [vocab_size, n_embd])?,
            wpe: find("wpe.weight".into(), [n_positions, n_embd])?,
            h: (0..n_layer).map(block).collect::<Result<_>>()?,
            fingerprint: seeded_rank(0, &format!("{:?}", ln_f.weight.stored.values())),
            ln_f,
            pieces: Pieces::open(folder, vocab_size)?,
        };
        Ok(Self { files: Arc::new(files), is_random: false })
    }

    /// A model with these sizes and pieces, and with random weights if `is_random`.
    #[must_use]
    pub fn with_random_weights(self, is_random: bool) -> Self {
        Self { is_random, ..self }
    }

    /// Tells its files' weights from another model's.
    pub fn fingerprint(&self) -> &str {
        &self.files.fingerprint
    }

    /// Its sizes.
    pub fn shape(&self) -> DecoderShape {
        self.files.shape
    }

    /// Its tokeniser.
    pub fn pieces(&self) -> &Pieces {
        &self.files.pieces
    }

    fn tensor<B: Backend>(&self, NamedTensor { name, stored }: &NamedTensor, device: &B::Device) -> Tensor<B, 2> {
        let count = stored.shape.iter().product();
        floats(
            if self.is_random { random::initial_values(name, 0, count) } else { stored.values() },
            stored.shape,
            device,
        )
    }

    fn norm<B: Backend>(&self, layer: &StoredLayer, device: &B::Device) -> FrozenNorm<B> {
        FrozenNorm {
            gain: self.tensor(&layer.weight, device),
            bias: Some(self.tensor(&layer.bias, device)),
            epsilon: EPSILON,
        }
    }

    pub(crate) fn block<B: Backend>(&self, index: usize, device: &B::Device) -> Block<B> {
        let StoredBlock { ln_1, ln_2, projections } = &self.files.h[index];
        let projection = |layer: &StoredLayer| Projection {
            weight: self.tensor(&layer.weight, device),
            bias: self.tensor(&layer.bias, device),
        };
        Block {
            norms: BlockNorms {
                input_layernorm: self.norm(ln_1, device),
                post_attention_layernorm: self.norm(ln_2, device),
            },
            projections: projections.each_ref().map(projection),
        }
    }

    pub(crate) fn final_norm<B: Backend>(&self, device: &B::Device) -> FrozenNorm<B> {
        self.norm(&self.files.ln_f, device)
    }

    /// The embedding of `piece`, which is its row of the output layer too.
    pub fn embedding(&self, piece: Piece) -> Vec<f32> {
        self.row(&self.files.wte, piece.0 as usize)
    }

    /// The embedding of a position. Positions past the last share its embedding.
    pub fn position_embedding(&self, position: usize) -> Vec<f32> {
        self.row(&self.files.wpe, position.min(self.files.wpe.stored.shape[0] - 1))
    }

    fn row(&self, NamedTensor { name, stored }: &NamedTensor, row: usize) -> Vec<f32> {
        if self.is_random { random::initial_values(name, row, stored.shape[1]) } else { stored.row(row) }
    }
}

/// Fails if the `config.json` at `path` asks for arithmetic that this GPT-2 does not do.
fn require_usual_architecture(path: &Path) -> Result<()> {
    let stated: Map<String, Value> = json::read(path, "the configuration of a GPT-2")?;
    let supported = [
        ("model_type", vec![json!("gpt2")]),
        // These are three names of one formula.
        ("activation_function", vec![json!("gelu_new"), json!("gelu_pytorch_tanh"), json!("gelu_fast")]),
        ("layer_norm_epsilon", vec![json!(1e-5)]),
        ("scale_attn_weights", vec![json!(true)]),
        ("scale_attn_by_inverse_layer_idx", vec![json!(false)]),
        ("tie_word_embeddings", vec![json!(true)]),
    ];
    require_values(path, "GPT-2", &stated, supported)
}
