//! `mcnoc report`.

use mcnoc_runner::{Inputs, RunArgs};
use mcnoc_schemas::Split;
use mcnoc_schemas::io::output;
use mcnoc_train::default_splits;

/// Brings `report.html` up to date, and prints its summary. Without a `split`, it takes the one that the run is scored on.
pub fn run(arguments: &RunArgs, split: Option<Split>) -> anyhow::Result<()> {
    let split = split.unwrap_or(default_splits(&arguments.resolve_reading(&Inputs::through("shards"))?)[0]);
    let run = arguments.resolve_reading(&Inputs::of("report").on(split))?;
    mcnoc_experiments::write_report(&run, split)?;
    Ok(output::print(mcnoc_experiments::summary(&run, split)?)?)
}
