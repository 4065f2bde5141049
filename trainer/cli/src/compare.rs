//! `mcnoc compare`.

use std::path::PathBuf;

use mcnoc_metrics::Format;
use mcnoc_schemas::Split;
use mcnoc_schemas::io::output;

/// What `mcnoc compare` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// Output folders, or cells of sweeps. Each is compared with the first
    #[arg(value_name = "RUN", required = true, num_args = 2..)]
    runs: Vec<PathBuf>,
    /// The split that they were evaluated on [default: test, or for nocaps val]
    #[arg(long)]
    split: Option<Split>,
    /// How many of the changed captions to show. JSON has them all
    #[arg(long, value_name = "N", default_value_t = 10)]
    captions: usize,
    /// How to print it
    #[arg(long, default_value = "table")]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

/// Prints the settings that differ, the paired differences, and the captions that changed.
pub fn run(request: &Request) -> anyhow::Result<()> {
    let comparison = mcnoc_experiments::compare(&request.runs, request.split)?;
    Ok(output::print(comparison.render(if request.json { Format::Json } else { request.format }, request.captions))?)
}
