//! `mcnoc train`.

use mcnoc_compute::Device;
use mcnoc_runner::{RunArgs, is_planning};
use mcnoc_schemas::Config;
use tracing::info;

/// Trains the run's model. With `preset=paper`, it first says how that departs from the paper.
pub fn run(arguments: &RunArgs, device: Device) -> anyhow::Result<()> {
    let run = arguments.resolve_stage("train")?;
    if arguments.names("preset=paper")? && !is_planning() {
        info!("preset=paper: {}\n", Config::about_preset("paper")?);
    }
    mcnoc_train::train(&run, device)
}
