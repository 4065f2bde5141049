//! `mcnoc sweep`: runs a grid of settings and seeds, and compares the results.
//!
//! Each cell is an ordinary run in a folder of its own. All cells keep their stages' outputs in one
//! [`Store`], so equal work is done once, and a sweep that is run again goes on where it stopped.

mod file;
pub mod job;
mod local;
mod plan;
pub(crate) mod results;
mod slurm;

use anyhow::{Result, bail};
use mcnoc_model::Device;
use mcnoc_schemas::{Error, Layout, RunArgs, Split, Store, input, output, say};

pub(crate) use file::SHIPPED;
pub(crate) use plan::Plan;

/// What `mcnoc sweep` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// A .toml file, or the name of a shipped sweep: table1 to table6, or variants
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
    /// More options for sbatch, such as "--partition=gpu --time=4:00:00"
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = "")]
    pub slurm: String,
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
    let out = request.run.resolve()?.out;
    let plan = Plan::new(request)?;
    if request.dry_run {
        return Ok(output::print(plan.describe())?);
    }
    let state = plan.folder.join(Layout::STATE);
    let _lock = output::lock(&state.join("sweep.lock"), || say!("sweep: waiting for another run of this sweep"))?;
    Store::new(&plan.store)?.take_from(out.root())?;
    for job in &plan.jobs {
        let mark = plan.mark(job);
        if mark.exists() {
            std::fs::remove_file(&mark).map_err(|cause| Error::writing(&mark, cause))?;
        }
    }
    let saved = plan.save()?;
    match request.executor {
        Executor::Local => {
            local::run(&plan, &saved, request)?;
            results::write(&plan)?;
        }
        Executor::Slurm if request.detach => return slurm::submit(&plan, &saved, request),
        Executor::Slurm => slurm::submit(&plan, &saved, request)?,
    }
    output::print(input::read_text(&plan.folder.join(results::MARKDOWN))?)?;
    say!("sweep: the tables and {} are in {}", Layout::REPORT, plan.folder.display());
    let failed = Vec::from_iter(plan.failures().map(|job| plan.log(job).display().to_string()));
    if !failed.is_empty() {
        bail!("some cells did not finish\n  remedy: read {}, and run the same command again", failed.join(" and "));
    }
    Ok(())
}
