//! `mcnoc sweep`, and `mcnoc paper`, which is six sweeps.

pub mod job;

use anyhow::{Result, bail};
use mcnoc_compute::Device;
use mcnoc_experiments::{Scheduler, SweepOptions, SweepOutcome};
use mcnoc_runner::RunArgs;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Layout, Split};
use tracing::info;

use crate::spice_flags::SpiceFlags;

/// What `mcnoc sweep` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// A .toml file, a name in sweeps/, or a shipped sweep: table1 to table6, controls, noise, names, recipe, variants, generators, vision or text
    pub sweep: String,
    /// How to run it
    #[command(flatten)]
    pub flags: SweepFlags,
}

/// The flags that `mcnoc sweep` and `mcnoc paper` share.
#[derive(Debug, clap::Args)]
pub struct SweepFlags {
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
    #[command(flatten)]
    spice: SpiceFlags,
}

/// Where a sweep's jobs run.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Executor {
    /// On this machine
    Local,
    /// As Slurm job arrays
    Slurm,
}

impl SweepFlags {
    fn options(&self, sweep: &str) -> Result<SweepOptions> {
        let mut options = SweepOptions::new(sweep, self.run.clone(), std::env::current_exe()?);
        options.seeds.clone_from(&self.seeds);
        options.split = self.split;
        options.jobs = self.jobs;
        options.feature_jobs = self.feature_jobs;
        options.devices.clone_from(&self.device);
        options.spice = self.spice.program();
        if self.executor == Executor::Slurm {
            let words = |options: &str| options.split_whitespace().map(str::to_owned).collect();
            options.scheduler = Scheduler::Slurm { options: words(&self.slurm), detach: self.detach };
            options.cpu_job_options = words(&self.slurm_cpu);
            options.gpu_job_options = words(&self.slurm_gpu);
        }
        Ok(options)
    }
}

/// Runs every cell, writes the results into `OUT/sweeps/NAME`, and prints their table. It fails if a cell did.
pub fn run(Request { sweep, flags }: &Request) -> Result<()> {
    let options = flags.options(sweep)?;
    if flags.dry_run {
        return Ok(output::print(mcnoc_experiments::describe_sweep(&options)?)?);
    }
    print(mcnoc_experiments::sweep(&options)?)
}

/// Runs the sweeps of the paper's tables, writes their page into `OUT/sweeps/paper`, and prints it. It fails if a cell did.
pub fn run_paper(flags: &SweepFlags) -> Result<()> {
    let options = flags.options("paper")?;
    if flags.dry_run {
        return Ok(output::print(mcnoc_experiments::describe_paper(&options)?)?);
    }
    print(mcnoc_experiments::paper(&options)?)
}

fn print(SweepOutcome { folder, tables, failures }: SweepOutcome) -> Result<()> {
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
