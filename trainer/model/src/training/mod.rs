//! Fits the modules, together (Eq. 12 and 13) or one after another, a batch at a time.

pub(crate) mod batch;
mod phase;
mod self_critical;
mod trainer;

pub use batch::TrainingBatch;
pub use phase::{Losses, Phase};
pub use trainer::PhaseTrainer;
