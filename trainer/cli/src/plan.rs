//! `mcnoc plan`.

use mcnoc_compute::Device;
use mcnoc_runner::RunArgs;
use mcnoc_schemas::io::output;

use crate::bench::trial;

/// Prints the downloads, and then a line for each stage.
pub fn run(arguments: &RunArgs) -> anyhow::Result<()> {
    Ok(output::print(mcnoc_experiments::plan(&std::env::current_exe()?, arguments)?)?)
}

/// The same, and then the time, disk and memory of the whole run, as estimated from a short trial on `device`.
pub fn run_with_trial(arguments: &RunArgs, device: Device) -> anyhow::Result<()> {
    run(arguments)?;
    let estimate = || {
        let scale = mcnoc_experiments::scale(&std::env::current_exe()?, arguments)?;
        trial::estimate(&arguments.resolve()?, &scale, &device.open()?)
    };
    // The plan itself has succeeded, and may be read on a login node that has no GPU.
    Ok(output::print(format!("\n{}", estimate().unwrap_or_else(|error| format!("There is no estimate: {error}"))))?)
}
