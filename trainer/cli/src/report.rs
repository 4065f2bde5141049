//! `mcnoc report`.

pub use mcnoc_experiments::summary;
use mcnoc_runner::Run;
use mcnoc_schemas::Split;
use mcnoc_schemas::io::output;

/// Brings `report.html` up to date, and prints the [`summary`].
pub fn run(run: &Run, split: Split) -> anyhow::Result<()> {
    mcnoc_experiments::write_report(run, split)?;
    Ok(output::print(summary(run, split)?)?)
}
