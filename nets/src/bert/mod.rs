//! BERT, after Devlin et al., "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding".
//! DistilBERT and MiniLM have the same blocks.
//!
//! The texts of a batch lie one after another without padding, and each token lists those that it sees.

mod tokeniser;

use std::path::Path;
use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::cpu::{View, simd};
use mcnoc_compute::host::floats;
use mcnoc_compute::kernels::norm::FrozenNorm;
use mcnoc_compute::kernels::sparse_attention::{KeysAndValues, SparseAttention};
use mcnoc_compute::{FrozenPrecision, Kernels, MatmulPrecision};
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use crate::config::require_values;
use crate::lora::{Adapters, DOWN_PROJ, O_PROJ, Projection, QKV_PROJ, UP_PROJ};
use crate::weights::{Linear, Stored, WeightsFile};
use tokeniser::WordPieces;

const EPSILON: f32 = 1e-12;

/// What a family calls the parts of a block, after its number.
struct LayerNames {
    layers: &'static str,
    /// For each of the four projections, the layers whose outputs lie side by side in it.
    projections: [&'static [&'static str]; 4],
    /// After the attention, and after the feed-forward layer.
    norms: [&'static str; 2],
}

const BERT: LayerNames = LayerNames {
    layers: "encoder.layer",
    projections: [
        &["attention.self.query", "attention.self.key", "attention.self.value"],
        &["attention.output.dense"],
        &["intermediate.dense"],
        &["output.dense"],
    ],
    norms: ["attention.output.LayerNorm", "output.LayerNorm"],
};

const DISTILBERT: LayerNames = LayerNames {
    layers: "transformer.layer",
    projections: [
        &["attention.q_lin", "attention.k_lin", "attention.v_lin"],
        &["attention.out_lin"],
        &["ffn.lin1"],
        &["ffn.lin2"],
    ],
    norms: ["sa_layer_norm", "output_layer_norm"],
};

#[derive(Deserialize)]
struct Config {
    model_type: String,
    #[serde(alias = "dim")]
    hidden_size: usize,
    #[serde(alias = "hidden_dim")]
    intermediate_size: usize,
    #[serde(alias = "n_heads")]
    num_attention_heads: usize,
    #[serde(alias = "n_layers")]
    num_hidden_layers: usize,
}

/// The open files of a BERT, whose weights are read when they are needed. Cloning it shares them.
#[derive(Clone)]
pub struct Bert(Arc<Files>);

struct Files {
    config: Config,
    word_embeddings: Stored<2>,
    position_embeddings: Stored<2>,
    /// DistilBERT has none.
    token_type_embeddings: Option<Stored<2>>,
    embedding_norm: StoredLayer,
    layers: Vec<Block<Vec<StoredLayer>, StoredLayer>>,
    pieces: WordPieces,
}

struct StoredLayer {
    weight: Stored<2>,
    bias: Stored<2>,
}

struct Block<Projection, Norm> {
    projections: [Projection; 4],
    norms: [Norm; 2],
}

/// A BERT on a device. Its projections are [`Trained`] through adapters, or have those [`Merged`] in.
pub(crate) struct Encoder<B: Backend, Projection> {
    pub(crate) files: Bert,
    embedding_norm: FrozenNorm<B>,
    layers: Vec<Block<Projection, FrozenNorm<B>>>,
}

pub(crate) type Trained<B> = Encoder<B, Projection<B>>;
pub(crate) type Merged<B> = Encoder<B, Linear<B>>;

impl Config {
    /// The inputs and outputs of a block's projections.
    fn projections(&self) -> [[usize; 2]; 4] {
        let Self { hidden_size: width, intermediate_size: inner, .. } = *self;
        [[width, 3 * width], [width, width], [width, inner], [inner, width]]
    }
}

impl Bert {
    /// The files of such a model.
    pub const FILES: [&str; 3] = ["config.json", "vocab.txt", "model.safetensors"];

    /// Opens [its files](Self::FILES) in `folder`, and checks that they fit together.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("config.json");
        let description = "the configuration of a BERT";
        let supported = [
            ("model_type", vec![json!("bert"), json!("distilbert")]),
            ("activation", vec![json!("gelu")]),
            ("hidden_act", vec![json!("gelu")]),
            ("layer_norm_eps", vec![json!(1e-12)]),
            ("position_embedding_type", vec![json!("absolute")]),
        ];
        require_values(&path, "BERT", &json::read(&path, description)?, supported)?;
        let config: Config = json::read(&path, description)?;
        let width = config.hidden_size;
        let sizes = [width, config.intermediate_size, config.num_attention_heads, config.num_hidden_layers];
        if sizes.iter().any(|size| !(1..=1 << 20).contains(size)) || !width.is_multiple_of(config.num_attention_heads) {
            return Err(Error::input(&path, "its sizes are not those of a BERT", "get a fresh copy of the model"));
        }

        let file = WeightsFile::open(&folder.join("model.safetensors"), "BERT")?;
        let is_bare = file.has("embeddings.word_embeddings.weight");
        let prefix = if is_bare { String::new() } else { format!("{}.", config.model_type) };
        let layer = |name: &str, shape: [usize; 2], outputs: usize| -> Result<StoredLayer> {
            let weight = file.find(&format!("{prefix}{name}.weight"), shape)?;
            Ok(StoredLayer { weight, bias: file.find(&format!("{prefix}{name}.bias"), [1, outputs])? })
        };
        let names = if config.model_type == "bert" { BERT } else { DISTILBERT };
        let block = |index: usize| {
            let name = |part: &str| format!("{}.{index}.{part}", names.layers);
            let [qkv, out, up, down] = std::array::from_fn(|place| {
                let [inputs, outputs] = config.projections()[place];
                let parts = names.projections[place];
                let outputs = outputs / parts.len();
                parts.iter().map(|part| layer(&name(part), [outputs, inputs], outputs)).collect::<Result<Vec<_>>>()
            });
            let [first, second] = names.norms.map(|part| layer(&name(part), [1, width], width));
            Ok(Block { projections: [qkv?, out?, up?, down?], norms: [first?, second?] })
        };
        let table = |name: &str| file.find(&format!("{prefix}embeddings.{name}.weight"), [0, width]);
        let word_embeddings = table("word_embeddings")?;
        Ok(Self(Arc::new(Files {
            pieces: WordPieces::open(&folder.join("vocab.txt"), word_embeddings.shape[0])?,
            word_embeddings,
            position_embeddings: table("position_embeddings")?,
            token_type_embeddings: (config.model_type == "bert").then(|| table("token_type_embeddings")).transpose()?,
            embedding_norm: layer("embeddings.LayerNorm", [1, width], width)?,
            layers: (0..config.num_hidden_layers).map(block).collect::<Result<_>>()?,
            config,
        })))
    }

    pub(crate) fn width(&self) -> usize {
        self.0.config.hidden_size
    }

    /// The pieces that a text may have.
    pub(crate) fn max_length(&self) -> usize {
        self.0.position_embeddings.shape[0]
    }

    pub(crate) fn pieces(&self) -> &WordPieces {
        &self.0.pieces
    }

    /// The number of its blocks, and the inputs and outputs of each one's projections.
    pub(crate) fn adapter_shapes(&self) -> (usize, [[usize; 2]; 4]) {
        (self.0.layers.len(), self.0.config.projections())
    }

    pub(crate) fn for_training<B: Kernels>(&self, device: &B::Device) -> Trained<B> {
        self.load(device, |_, _, projection| projection)
    }

    pub(crate) fn merged<B: Kernels>(
        &self,
        adapters: &Adapters<B>,
        precision: FrozenPrecision,
        device: &B::Device,
    ) -> Merged<B> {
        self.load(device, |layer, place, projection| projection.merged(adapters.blocks[layer].each()[place], precision))
    }

    /// `prepare` is given the block and the place of each projection.
    fn load<B: Kernels, P>(
        &self,
        device: &B::Device,
        prepare: impl Fn(usize, usize, Projection<B>) -> P,
    ) -> Encoder<B, P> {
        let row = |stored: &Stored<2>| floats(stored.values(), stored.shape, device);
        let norm = |stored: &StoredLayer| FrozenNorm {
            gain: row(&stored.weight),
            bias: Some(row(&stored.bias)),
            epsilon: EPSILON,
        };
        let layers = self.0.layers.iter().enumerate().map(|(layer, stored)| {
            let projection = |place: usize| {
                let shape @ [inputs, _] = self.0.config.projections()[place];
                let parts = &stored.projections[place];
                let by_output = Vec::from_iter(parts.iter().map(|part| part.weight.values())).concat();
                let weight = floats(View::new(&by_output, inputs).by_columns(), shape, device);
                let bias = Tensor::cat(parts.iter().map(|part| row(&part.bias)).collect(), 1);
                prepare(layer, place, Projection { weight, bias })
            };
            Block { projections: std::array::from_fn(projection), norms: stored.norms.each_ref().map(norm) }
        });
        Encoder { files: self.clone(), embedding_norm: norm(&self.0.embedding_norm), layers: layers.collect() }
    }

    fn embedding(&self, piece: u32, position: usize) -> Vec<f32> {
        let mut sum = self.0.word_embeddings.row(piece as usize);
        simd::add(&mut sum, 1.0, &self.0.position_embeddings.row(position));
        if let Some(types) = &self.0.token_type_embeddings {
            simd::add(&mut sum, 1.0, &types.row(0));
        }
        sum
    }
}

impl<B: Kernels, P> Encoder<B, P> {
    /// The last hidden state of each piece of `texts`, one text after another. `project` is given a projection, its
    /// block and its place.
    fn run(
        &self,
        texts: &[Vec<u32>],
        project: impl Fn(&P, usize, usize, Tensor<B, 2>) -> Tensor<B, 2>,
    ) -> Tensor<B, 2> {
        let width = self.files.width();
        let heads = self.files.0.config.num_attention_heads;
        let mut visible = Vec::<Vec<usize>>::new();
        let mut embedded = Vec::new();
        for text in texts {
            visible.extend(vec![Vec::from_iter(visible.len()..visible.len() + text.len()); text.len()]);
            text.iter()
                .enumerate()
                .for_each(|(position, &piece)| embedded.extend(self.files.embedding(piece, position)));
        }
        let embedded = floats(embedded, [visible.len(), width], &self.embedding_norm.gain.device());
        let mut hidden = B::frozen_norm(embedded, &self.embedding_norm);
        for (layer, Block { projections, norms }) in self.layers.iter().enumerate() {
            let project = |place: usize, input| project(&projections[place], layer, place, input);
            let projected = project(QKV_PROJ, hidden.clone());
            let [queries, keys, values] =
                [0, width, 2 * width].map(|start| B::columns(projected.clone(), start..start + width));
            let new = KeysAndValues { keys, values };
            let attended = B::sparse_attention(SparseAttention { queries, new, cache: &[], visible: &visible, heads });
            hidden = B::frozen_norm(project(O_PROJ, attended) + hidden, &norms[0]);
            let activated = B::tanh_gelu(project(UP_PROJ, hidden.clone()));
            hidden = B::frozen_norm(project(DOWN_PROJ, activated) + hidden, &norms[1]);
        }
        hidden
    }
}

impl<B: Kernels> Trained<B> {
    pub(crate) fn forward(&self, texts: &[Vec<u32>], adapters: &Adapters<B>) -> Tensor<B, 2> {
        self.run(texts, |projection, layer, place, input| {
            projection.forward(input, adapters.blocks[layer].each()[place], MatmulPrecision::F32)
        })
    }
}

impl<B: Kernels> Merged<B> {
    pub(crate) fn forward(&self, texts: &[Vec<u32>]) -> Tensor<B, 2> {
        self.run(texts, |projection, _, _, input| projection.forward(input))
    }
}

#[cfg(test)]
mod tests {
    use burn::module::Param;
    use mcnoc_compute::Cpu;
    use mcnoc_compute::host::to_host;

    use super::*;

    #[derive(Deserialize)]
    struct Expected {
        texts: Vec<String>,
        pieces: Vec<Vec<u32>>,
        states: Vec<f32>,
    }

    /// `tests/fixtures/write_bert.py` wrote the models, and gave transformers one text at a time.
    #[test]
    fn both_families_give_the_pieces_and_the_states_that_transformers_gives() {
        for name in ["tiny-bert", "tiny-distilbert"] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
            let Expected { texts, pieces, states } = json::read(&folder.with_extension("json"), "a fixture").unwrap();
            let bert = Bert::open(&folder).unwrap();
            for (text, expected) in texts.iter().zip(&pieces) {
                let found = Vec::from_iter(text.split(' ').flat_map(|word| bert.pieces().encode(word)));
                assert_eq!([&[bert.pieces().start], &found[..], &[bert.pieces().end]].concat(), *expected);
            }
            let device = &Default::default();
            let (blocks, projections) = bert.adapter_shapes();
            let adapters =
                Adapters::<Cpu>::new(blocks, projections, 2, |shape| Param::from_tensor(Tensor::ones(shape, device)));
            let merged = bert.merged(&adapters, FrozenPrecision::F32, device).forward(&pieces);
            for found in [bert.for_training(device).forward(&pieces, &adapters), merged].map(to_host) {
                let gap =
                    found.iter().zip(&states).map(|(found, expected)| (found - expected).abs()).fold(0.0, f32::max);
                assert!(found.len() == states.len() && gap < 2e-3, "{name}: {gap}");
            }
        }
    }
}
