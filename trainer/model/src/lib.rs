//! MC-NOC on burn, after "Reasoning Guided by a Manual: Context-Aware Image Captioning with Novel
//! Objects" by Hua, Sun, Hao, Liu, Wang, Qi and Liao. Equation numbers are that paper's.
//!
//! Three modules share one loss (Eq. 12). The `captioner` writes a template from known words, the
//! `reasoner` names each region with the manual's help, and `position` finds the word that a
//! novel object should replace. [`Trainer`] fits them, and [`Captioning`] puts them to work.
//!
//! ```no_run
//! use mcnoc_model::{Captioning, Cpu, checkpoint};
//! use mcnoc_schemas::{Config, table::{self, Example}};
//!
//! let device = Default::default();
//! let (knowledge, model) = checkpoint::load::<Cpu>("out/demo/run/checkpoint.safetensors".as_ref(), &device)?;
//! let examples: Vec<Example> = table::read("out/demo/shards/test/part-00000.parquet".as_ref())?;
//!
//! let config = Config::defaults()?;
//! let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, &device);
//! println!("{}", captioning.caption(&[&examples[0].image], 0.2)[0].0.caption);
//! # Ok::<(), mcnoc_schemas::Error>(())
//! ```

mod batch;
mod captioner;
mod captions;
pub mod checkpoint;
mod critic;
mod cue;
mod decode;
mod dropout;
mod knowledge;
mod layers;
mod manual;
mod model;
mod nodes;
mod optimiser;
mod position;
mod reasoner;
mod survey;
mod tags;
mod teaching;
mod trainer;
mod vocabulary;
mod weights;

pub use batch::Batch;
pub use decode::{Captioned, Captioning, NovelObject, Reasoned, Support};
pub use knowledge::{Facts, Knowledge};
pub use mcnoc_vision::{Cpu, Device, DeviceError, Job};
pub use model::McNoc;
pub use survey::{Survey, Surveyor};
pub use trainer::{Losses, Phase, Trainer};
pub use weights::{Array, Weights};

#[cfg(test)]
mod tests;
