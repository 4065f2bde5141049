//! Runs one job of a sweep. Both executors start this, each time in a process of its own.

use std::path::Path;

use anyhow::{Context, Result, bail};
use mcnoc_compute::Device;
use mcnoc_runner::{Program, STORE_VARIABLE, StageSpec, verbosity_flag};
use mcnoc_schemas::Error;
use mcnoc_schemas::io::output;
use mcnoc_train::Evaluation;

use super::plan::SweepPlan;
use crate::programs::stage_command;

/// Runs job `index` of the plan that [`sweep`](crate::sweep) saved at `path`. Its earlier stages are in the store that
/// `MCNOC_STORE` names, and cost only their links. `mcnoc` is the path of that binary.
pub fn run_sweep_job(mcnoc: &Path, path: &Path, index: usize, device: Device) -> Result<()> {
    let plan = SweepPlan::read(path)?;
    let Some(job) = plan.jobs.get(index).filter(|_| std::env::var_os(STORE_VARIABLE).is_some()) else {
        return Err(Error::input(path, format!("job {index} cannot run by itself"), "run `mcnoc sweep`").into());
    };
    let arguments = &plan.cells[job.cell].run;
    for name in &job.stages {
        let stage = StageSpec::named(name).with_context(|| format!("{} names no stage `{name}`", path.display()))?;
        if stage.program == Program::StageBinary {
            let mut command = stage_command(mcnoc, stage);
            command.args(arguments.words()).args(verbosity_flag());
            if stage.name == "fetch" {
                command.args(["--for", if plan.manual_only { "manual" } else { "all" }]);
            }
            if stage.resources.takes_a_sweeps_device() {
                command.args(["--device", &device.to_string()]);
            }
            if let Some(share) = job.share.as_ref().filter(|_| stage.resources.divides) {
                command.args(["--shard", share]);
            }
            if !command.status()?.success() {
                bail!("the stage `{name}` failed");
            }
            continue;
        }
        // These run in this process, so that a signal to the job lets training save its state.
        let run = arguments.resolve()?;
        match stage.name {
            "template" => mcnoc_train::train_template(&run, device)?,
            "train" => mcnoc_train::train(&run, device)?,
            "evaluate" => {
                let mut evaluation = Evaluation::new(plan.split, device);
                evaluation.names_method = arguments.names("decode.method")?;
                mcnoc_train::evaluate(&run, evaluation)?;
            }
            _ => bail!("the stage `{name}` is no part of a sweep"),
        }
    }
    Ok(output::write(&plan.mark(job), "")?)
}
