//! Runs a grid of settings and seeds, and compares the results.
//!
//! Each cell is an ordinary run in a folder of its own. All cells keep their stages' outputs in one
//! [`Store`], so equal work is done once, and a sweep that is run again goes on where it stopped.

mod document;
mod file;
mod job;
mod local;
mod options;
mod page;
mod paper;
mod plan;
mod results;
mod slurm;

use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_runner::{Store, note_written};
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{Error, Layout};
use tracing::info;

use plan::SweepPlan;

pub use file::SHIPPED as SHIPPED_SWEEPS;
pub use job::run_sweep_job;
pub use options::{Scheduler, SweepOptions};
pub use paper::{describe_paper, paper};

/// How a sweep ended.
#[derive(Debug)]
pub struct SweepOutcome {
    /// `OUT/sweeps/NAME`, which has the results and the logs.
    pub folder: PathBuf,
    /// The results as Markdown, unless the sweep was detached.
    pub tables: Option<String>,
    /// The log of each job that could run, and did not succeed.
    pub failures: Vec<PathBuf>,
}

/// The jobs that [`sweep`] would run.
pub fn describe_sweep(options: &SweepOptions) -> Result<String> {
    Ok(SweepPlan::new(options)?.describe())
}

/// Runs every cell, and writes the results of those that finish.
pub fn sweep(options: &SweepOptions) -> Result<SweepOutcome> {
    let base = options.run.resolve()?;
    let out = &base.out;
    let plan = SweepPlan::new(options)?;
    if plan.folder.exists() {
        plan.require_same_data_set(options)?;
    }
    // The settings of a run that lies there stay its own.
    if !out.path(Layout::MANIFESTS).exists() {
        options.run.record(&base)?;
    }
    let state = plan.folder.join(Layout::STATE);
    let _lock = output::lock(&state.join("sweep.lock"), || info!("sweep: waiting for another run of this sweep"))?;
    Store::new(&plan.store)?.take_from(out.root())?;
    for job in &plan.jobs {
        let mark = plan.mark(job);
        if mark.exists() {
            std::fs::remove_file(&mark).map_err(|cause| Error::writing(&mark, cause))?;
        }
    }
    let logs = plan.jobs.iter().map(|job| plan.log(job)).chain([plan.folder.join(Layout::LOGS).join("results.log")]);
    note_written(&plan.folder, logs)?;
    let saved = plan.save()?;
    match &options.scheduler {
        Scheduler::Local => {
            local::run(&plan, &saved, options)?;
            write_sweep_results(&saved)?;
        }
        Scheduler::Slurm { options: sbatch_options, detach } => {
            slurm::submit(&plan, &saved, options, sbatch_options, *detach)?;
            if *detach {
                return Ok(SweepOutcome { folder: plan.folder, tables: None, failures: Vec::new() });
            }
        }
    }
    Ok(SweepOutcome {
        tables: Some(input::read_text(&plan.folder.join(results::MARKDOWN))?),
        failures: plan.failures().map(|job| plan.log(job)).collect(),
        folder: plan.folder,
    })
}

/// Writes the tables and the page of the plan that [`sweep`] saved at `plan`, from the cells that have finished.
pub fn write_sweep_results(plan: &Path) -> Result<()> {
    let plan = SweepPlan::read(plan)?;
    page::write(&plan, &results::write(&plan)?)
}
