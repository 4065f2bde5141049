//! MC-NOC on burn, after "Reasoning Guided by a Manual: Context-Aware Image Captioning with Novel
//! Objects" by Hua, Sun, Hao, Liu, Wang, Qi and Liao. Equation numbers are that paper's.
//!
//! Three modules share one loss (Eq. 12). The `generator` writes a template from known words, the `reasoner` names
//! each region with the manual's help, and `position` finds the word that a novel object should replace.
//!
//! A [`Model`] is a [`ModelSpec`] and its weights, on the host. [`PhaseTrainer`] fits one on a device, and
//! [`Decoder`] captions region features with it. Neither names a backend.
//!
//! ```no_run
//! use mcnoc_compute::Device;
//! use mcnoc_model::{Checkpoint, Decoder};
//! use mcnoc_schemas::Config;
//! use mcnoc_schemas::table::{self, Example};
//!
//! let model = Checkpoint::read("out/demo/run/checkpoint.safetensors".as_ref())?.model;
//! let examples: Vec<Example> = table::read("out/demo/shards/test/part-00000.parquet".as_ref())?;
//!
//! let config = Config::defaults()?;
//! let decoder = Decoder::new(&model, &Device::Auto.open()?);
//! let decoded = decoder.caption(&[&examples[0].image], &config.reason, &config.decode, 0.2)?;
//! println!("{}", decoded[0].captioned.caption);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod checkpoints;
mod cue;
mod decode;
mod dropout;
mod generator;
mod imagined;
mod layers;
mod mcnoc;
mod mentions;
mod model;
mod nodes;
mod position;
mod reasoner;
mod spec;
mod text;
mod training;
pub mod tuning;

pub use checkpoints::Checkpoint;
pub use decode::{
    Captioned, Decoded, Decoder, Finalist, Grounds, KnownObject, NovelObject, Proposals, Reasoned, Recognised, Scene,
    SecondOpinion, Standing, Support, Trace, Wording, WordingEvidence, WordingOutcome, borne_out, sentence,
};
pub use mcnoc_compute::training::tensor_file::Storage;
pub use mcnoc_compute::training::weights::{Array, Weights, WeightsError};
pub use mentions::{MentionFit, NameBiases};
pub use model::Model;
pub use spec::{Architecture, DatasetStats, ImageError, MentionModel, ModelSpec, Protocol, StatsCollector, Tables};
pub use text::agreement::starts_adjunct;
pub use training::{Losses, Phase, PhaseTrainer, TrainingBatch};

#[cfg(test)]
mod tests;
