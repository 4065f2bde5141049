//! All that a model is besides its weights, in parts that each have one job.

mod architecture;
mod classes;
mod manual;
mod model_spec;
mod protocol;
mod roles;
mod stats;
mod tags;
mod teaching;

pub use architecture::Architecture;
pub(crate) use classes::ClassSpace;
#[cfg(test)]
pub(crate) use manual::Manual;
pub use model_spec::{ModelSpec, Tables};
pub use protocol::Protocol;
pub use stats::{DatasetStats, ImageError, StatsCollector};
