//! A pretrained GPT-2, as transformers saves it: its weights on the host, and its byte-pair tokens.

mod pieces;
mod random;
mod tensors;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result, seeded_rank};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) use pieces::Piece;
use pieces::Pieces;
use tensors::Tensors;

/// The files of a GPT-2. Cloning it shares them.
#[derive(Clone)]
pub struct Pretrained {
    files: Arc<Files>,
    /// Whether random weights take the place of those in the files.
    is_random: bool,
}

struct Files {
    shape: Shape,
    tensors: Tensors,
    pieces: Pieces,
    fingerprint: String,
}

/// The sizes in `config.json`.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Shape {
    #[serde(rename = "n_embd")]
    pub(crate) width: usize,
    #[serde(rename = "n_head")]
    pub(crate) heads: usize,
    #[serde(rename = "n_layer")]
    pub(crate) blocks: usize,
    #[serde(rename = "n_positions")]
    pub(crate) positions: usize,
    #[serde(rename = "vocab_size")]
    pieces: usize,
}

impl Shape {
    /// The name and the shape of every tensor.
    fn tensors(self) -> impl Iterator<Item = (String, Vec<usize>)> {
        let width = self.width;
        let layer = |name: String, weight: Vec<usize>| {
            [(format!("{name}.bias"), vec![weight[weight.len() - 1]]), (format!("{name}.weight"), weight)]
        };
        let block = move |index: usize| {
            [
                ("ln_1", vec![width]),
                ("attn.c_attn", vec![width, 3 * width]),
                ("attn.c_proj", vec![width, width]),
                ("ln_2", vec![width]),
                ("mlp.c_fc", vec![width, 4 * width]),
                ("mlp.c_proj", vec![4 * width, width]),
            ]
            .map(|(name, weight)| layer(format!("h.{index}.{name}"), weight))
        };
        let embeddings =
            [("wte.weight".into(), vec![self.pieces, width]), ("wpe.weight".into(), vec![self.positions, width])];
        embeddings
            .into_iter()
            .chain(layer("ln_f".into(), vec![width]))
            .chain((0..self.blocks).flat_map(block).flatten())
    }
}

impl Pretrained {
    /// Opens `config.json`, `vocab.json`, `merges.txt` and `model.safetensors`, and checks that they fit together.
    pub fn open(folder: &Path) -> Result<Self> {
        let config = folder.join("config.json");
        let shape: Shape = json::read(&config, "the configuration of a GPT-2")?;
        require_usual_architecture(&config)?;
        let sizes = [shape.width, shape.heads, shape.positions];
        if sizes.iter().any(|size| !(1..=1 << 20).contains(size)) || !shape.width.is_multiple_of(shape.heads) {
            return Err(Error::input(&config, "its sizes are not those of a GPT-2", "get a fresh copy of the model"));
        }
        let tensors = Tensors::open(&folder.join("model.safetensors"), shape.tensors())?;
        let fingerprint = seeded_rank(0, &format!("{:?}", tensors.read("ln_f.weight")));
        let files = Files { shape, pieces: Pieces::open(folder, shape.pieces)?, tensors, fingerprint };
        Ok(Self { files: Arc::new(files), is_random: false })
    }

    /// The same sizes and pieces, with its own weights or with random ones.
    pub(crate) fn with_random_weights(self, is_random: bool) -> Self {
        Self { is_random, ..self }
    }

    /// Tells its files' weights from another model's.
    pub(crate) fn fingerprint(&self) -> &str {
        &self.files.fingerprint
    }

    pub(crate) fn shape(&self) -> Shape {
        self.files.shape
    }

    pub(crate) fn pieces(&self) -> &Pieces {
        &self.files.pieces
    }

    /// One of [`Shape::tensors`].
    pub(crate) fn tensor(&self, name: &str) -> Vec<f32> {
        let tensors = &self.files.tensors;
        if self.is_random { random::initial_values(name, 0, tensors.value_count(name)) } else { tensors.read(name) }
    }

    pub(crate) fn embedding(&self, piece: Piece) -> Vec<f32> {
        self.row("wte.weight", piece.0 as usize)
    }

    /// Positions past the last share its embedding.
    pub(crate) fn position_embedding(&self, position: usize) -> Vec<f32> {
        self.row("wpe.weight", position.min(self.files.shape.positions - 1))
    }

    fn row(&self, name: &str, row: usize) -> Vec<f32> {
        if self.is_random {
            random::initial_values(name, row, self.files.shape.width)
        } else {
            self.files.tensors.read_row(name, row)
        }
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
    for (key, values) in supported {
        if let Some(value) = stated.get(key).filter(|value| !values.contains(value)) {
            let problem = format!("it is {value}, and mcnoc computes a GPT-2 with {}", values[0]);
            return Err(Error::input(path, problem, "name a GPT-2 with the usual architecture").at(format!("`{key}`")));
        }
    }
    Ok(())
}

impl PartialEq for Pretrained {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint() && self.is_random == other.is_random
    }
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPT-2 {}", self.fingerprint())
    }
}
