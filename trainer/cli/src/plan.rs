//! `mcnoc plan`.

use mcnoc_schemas::RunArgs;
use mcnoc_schemas::io::output;

/// Prints the downloads, and then a line for each stage.
pub fn run(arguments: &RunArgs) -> anyhow::Result<()> {
    Ok(output::print(mcnoc_experiments::plan(&std::env::current_exe()?, arguments)?)?)
}
