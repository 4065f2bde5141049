//! `mcnoc plan`.

use mcnoc_compute::Device;
use mcnoc_runner::RunArgs;
use mcnoc_schemas::io::output;

use crate::bench::trial;

/// Prints the downloads and a line for each stage. With a `trial_device`, it adds the time, disk and memory of the
/// whole run, as estimated from a short trial there.
pub fn run(arguments: &RunArgs, trial_device: Option<Device>) -> anyhow::Result<()> {
    output::print(mcnoc_experiments::plan(&std::env::current_exe()?, arguments)?)?;
    let Some(device) = trial_device else { return Ok(()) };
    let estimate = || {
        let scale = mcnoc_experiments::scale(&std::env::current_exe()?, arguments)?;
        trial::estimate(&arguments.resolve()?, &scale, &device.open()?)
    };
    // The plan itself has succeeded, and may be read on a login node that has no GPU.
    Ok(output::print(format!("\n{}", estimate().unwrap_or_else(|error| format!("There is no estimate: {error}"))))?)
}
