//! Runs one job of a sweep. Both executors start this, each time in a process of its own.

use std::path::PathBuf;

use anyhow::{Result, bail};
use mcnoc_model::Device;
use mcnoc_schemas::{Error, STORE_VARIABLE, json, output};

use super::plan::{Plan, Step};
use super::results;
use crate::{evaluate, stage_binary, train};

/// What the hidden command `mcnoc sweep-job` is given. The variable `MCNOC_STORE` must name the sweep's store.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// The plan that `mcnoc sweep` saved
    pub plan: PathBuf,
    /// The job's number in it. Without one, the results are written
    pub job: Option<usize>,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, default_value = "auto")]
    pub device: Device,
    /// Stop, as on SIGTERM, when standard input closes
    #[arg(long)]
    pub tethered: bool,
}

/// Brings the job's cell up to the job's step. The earlier steps are in the store, and cost only their links.
pub fn run(request: &Request) -> Result<()> {
    let plan: Plan = json::read(&request.plan, "a sweep's plan")?;
    let Some(index) = request.job else { return results::write(&plan) };
    let (Some(job), Some(_)) = (plan.jobs.get(index), std::env::var_os(STORE_VARIABLE)) else {
        return Err(
            Error::input(&request.plan, format!("job {index} cannot run by itself"), "run `mcnoc sweep`").into()
        );
    };
    if request.tethered {
        std::thread::spawn(|| {
            _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            signal_hook::low_level::raise(signal_hook::consts::SIGTERM)
        });
    }
    let arguments = &plan.cells[job.cell].run;
    let device = request.device;
    let stage = |name: &str, more: &[&str]| {
        if !stage_binary::command(name).args(arguments.words()).args(more).status()?.success() {
            bail!("the stage `{name}` failed");
        }
        Ok(())
    };
    stage("fetch", &["--for", if plan.manual_only { "manual" } else { "all" }])?;
    ["classes", "corpus", "triplets"].into_iter().try_for_each(|name| stage(name, &[]))?;
    let on_device = ["--device", &device.to_string()];
    match job.step {
        Step::Text => {}
        Step::Manual => stage("manual", &[])?,
        Step::Features(share, shares) => {
            stage("features", &[&on_device[..], &["--shard", &format!("{share}/{shares}")]].concat())?;
        }
        Step::Shards | Step::Template | Step::Train | Step::Evaluate => {
            stage("features", &on_device)?;
            stage("shards", &[])?;
        }
    }
    let run = arguments.resolve()?;
    if job.step == Step::Template {
        train::template(&run, device)?;
    }
    if matches!(job.step, Step::Train | Step::Evaluate) {
        stage("manual", &[])?;
        train::run(&run, device)?;
    }
    if job.step == Step::Evaluate {
        evaluate::run(&run, plan.split, &Default::default(), device)?;
    }
    Ok(output::write(&plan.mark(job), "")?)
}
