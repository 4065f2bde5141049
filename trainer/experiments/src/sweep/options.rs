//! What a sweep is asked to do.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use mcnoc_compute::Device;
use mcnoc_metrics::SpiceJar;
use mcnoc_runner::RunArgs;
use mcnoc_schemas::Split;

/// Start from [`new`](Self::new), and set what you need.
#[derive(Clone, Debug)]
pub struct SweepOptions {
    /// A .toml file, or the name of a shipped sweep.
    pub sweep: String,
    /// The settings that every cell starts from, and the folder that holds the sweep.
    pub run: RunArgs,
    /// The `mcnoc` binary, which runs each job.
    pub program: PathBuf,
    /// If there are any, the seeds of every row, in place of the file's.
    pub seeds: Vec<u64>,
    /// The split to score, in place of the file's.
    pub split: Option<Split>,
    /// Where the jobs run.
    pub scheduler: Scheduler,
    /// Jobs that run at once. 0 is one for each core, or on Slurm no limit. By default 1, or on Slurm 0.
    pub jobs: Option<usize>,
    /// Jobs that feature extraction is divided among.
    pub feature_jobs: NonZeroUsize,
    /// Local jobs take turns at these, and Slurm's use the first. With none, it is `auto`.
    pub devices: Vec<Device>,
    /// More options for sbatch, for the jobs without a GPU alone.
    pub cpu_job_options: Vec<String>,
    /// Further sbatch options for the jobs with a GPU.
    pub gpu_job_options: Vec<String>,
    /// The official SPICE, which then has columns in the results.
    pub spice: Option<SpiceJar>,
}

/// Where a sweep's jobs run.
#[derive(Clone, Debug)]
pub enum Scheduler {
    /// On this machine.
    Local,
    /// As Slurm job arrays.
    Slurm {
        /// More options for sbatch.
        options: Vec<String>,
        /// Whether to return once the jobs are submitted.
        detach: bool,
    },
}

impl SweepOptions {
    /// The file's own seeds and split, one job at a time on this machine.
    pub fn new(sweep: &str, run: RunArgs, program: PathBuf) -> Self {
        Self {
            sweep: sweep.to_owned(),
            run,
            program,
            seeds: Vec::new(),
            split: None,
            scheduler: Scheduler::Local,
            jobs: None,
            feature_jobs: NonZeroUsize::MIN,
            devices: Vec::new(),
            cpu_job_options: Vec::new(),
            gpu_job_options: Vec::new(),
            spice: None,
        }
    }

    pub(super) fn device(&self, worker: usize) -> Device {
        self.devices.iter().cycle().nth(worker).copied().unwrap_or(Device::Auto)
    }
}
