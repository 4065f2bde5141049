//! `mcnoc sweep`.

pub mod job;

use anyhow::{Result, bail};
use mcnoc_compute::Device;
use mcnoc_experiments::{Scheduler, SweepOptions, SweepOutcome};
use mcnoc_runner::RunArgs;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Layout, Split};
use tracing::info;

/// What `mcnoc sweep` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// A .toml file, a name in sweeps/, or a shipped sweep: table1 to table6, controls, noise, names, recipe, variants, generators, vision or text
    pub sweep: String,
    /// The settings that every cell starts from, and the folder that holds the sweep
    #[command(flatten)]
    pub run: RunArgs,
    /// The seeds of every row, in place of the file's
    #[arg(long, value_delimiter = ',', value_name = "N,N")]
    pub seeds: Vec<u64>,
    /// The split to score, in place of the file's
    #[arg(long)]
    pub split: Option<Split>,
    /// Where the jobs run
    #[arg(long, default_value = "local")]
    pub executor: Executor,
    /// Jobs that run at once. 0 is one for each core, or on Slurm no limit [default: 1, or on Slurm 0]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<usize>,
    /// Jobs that feature extraction is divided among
    #[arg(long, value_name = "N", default_value = "1")]
    pub feature_jobs: std::num::NonZeroUsize,
    /// auto, cpu, cuda:N or wgpu. Local jobs take turns at several, as in cuda:0,cuda:1
    #[arg(long, value_delimiter = ',', default_value = "auto")]
    pub device: Vec<Device>,
    /// More options for every sbatch, such as "--account=lab --time=4:00:00"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = "")]
    pub slurm: String,
    /// Options for the Slurm jobs without a GPU, such as "--partition=cpu"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = "")]
    pub slurm_cpu: String,
    /// Options for the Slurm jobs with a GPU, such as "--partition=gpu --gres=gpu:a100:1"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = "")]
    pub slurm_gpu: String,
    /// Submit the Slurm jobs, and do not wait for them
    #[arg(long)]
    pub detach: bool,
    /// List the jobs, and stop
    #[arg(long)]
    pub dry_run: bool,
}

/// Where a sweep's jobs run.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Executor {
    /// On this machine
    Local,
    /// As Slurm job arrays
    Slurm,
}

/// Runs every cell, writes the results into `OUT/sweeps/NAME`, and prints their table. It fails if a cell did.
pub fn run(request: &Request) -> Result<()> {
    let mut options = SweepOptions::new(&request.sweep, request.run.clone(), std::env::current_exe()?);
    options.seeds.clone_from(&request.seeds);
    options.split = request.split;
    options.jobs = request.jobs;
    options.feature_jobs = request.feature_jobs;
    options.devices.clone_from(&request.device);
    if request.executor == Executor::Slurm {
        let words = |options: &str| options.split_whitespace().map(str::to_owned).collect();
        options.scheduler = Scheduler::Slurm { options: words(&request.slurm), detach: request.detach };
        options.cpu_job_options = words(&request.slurm_cpu);
        options.gpu_job_options = words(&request.slurm_gpu);
    }
    if request.dry_run {
        return Ok(output::print(mcnoc_experiments::describe_sweep(&options)?)?);
    }
    let SweepOutcome { folder, tables, failures, .. } = mcnoc_experiments::sweep(&options)?;
    if let Some(tables) = tables {
        output::print(tables)?;
        info!("sweep: the tables and {} are in {}", Layout::REPORT, folder.display());
    }
    if !failures.is_empty() {
        let logs = Vec::from_iter(failures.iter().map(|log| log.display().to_string())).join(" and ");
        bail!("some cells did not finish\n  remedy: read {logs}, and run the same command again");
    }
    Ok(())
}
