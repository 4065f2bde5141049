//! `mcnoc evaluate`.

use std::path::PathBuf;

use mcnoc_compute::Device;
use mcnoc_schemas::{Run, Split};
use mcnoc_train::Evaluation;
pub use mcnoc_train::default_splits;

/// What to evaluate in place of the run's own model.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Substitutes {
    /// Another run's checkpoint, in place of this one's
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,
    /// Another manual, as CSV, TSV or Parquet, in place of the one that the model was trained with
    #[arg(long, value_name = "FILE")]
    pub manual: Option<PathBuf>,
}

/// Writes the predictions, metrics and explanations of `split` into `run/`.
pub fn run(run: &Run, split: Split, substitutes: &Substitutes, device: Device) -> anyhow::Result<()> {
    let mut evaluation = Evaluation::new(split, device);
    evaluation.checkpoint.clone_from(&substitutes.checkpoint);
    evaluation.manual.clone_from(&substitutes.manual);
    mcnoc_train::evaluate(run, evaluation)
}
