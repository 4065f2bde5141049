//! `mcnoc report`.

use mcnoc_runner::{Inputs, RunArgs};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Layout, Split};
use mcnoc_train::default_splits;

/// Brings `report.html` up to date, and prints its summary. Without a `split`, it takes the one that the run is scored on.
pub fn run(arguments: &RunArgs, split: Option<Split>) -> anyhow::Result<()> {
    let out = Layout::new(&arguments.out_folder());
    if split.is_none() && out.path(Layout::MANUAL).exists() && !out.path(Layout::CHECKPOINT).exists() {
        let run = arguments.resolve_reading(&Inputs::through("manual"))?;
        return Ok(output::print(mcnoc_experiments::write_manual_report(&run)?)?);
    }
    let split = split.unwrap_or(default_splits(&arguments.resolve_reading(&Inputs::through("shards"))?)[0]);
    let run = arguments.resolve_reading(&Inputs::of("report").on(split))?;
    mcnoc_experiments::write_report(&run, split)?;
    Ok(output::print(mcnoc_experiments::summary(&run, split)?)?)
}
