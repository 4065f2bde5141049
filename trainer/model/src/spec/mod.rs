//! All that a model is besides its weights, in parts that each have one job.

mod architecture;
mod classes;
mod generator;
mod manual;
mod mentions;
mod model_spec;
mod protocol;
mod roles;
mod stats;
mod tags;
mod teaching;

pub use architecture::Architecture;
pub(crate) use classes::ClassSpace;
pub(crate) use generator::{GeneratorSpec, Gpt2Spec, SmolVlmSpec, UpDownSpec};
#[cfg(test)]
pub(crate) use manual::Manual;
pub(crate) use mentions::FEATURES;
pub use mentions::MentionModel;
pub use model_spec::{ModelSpec, Tables};
pub use protocol::Protocol;
pub use stats::{DatasetStats, ImageError, StatsCollector};
