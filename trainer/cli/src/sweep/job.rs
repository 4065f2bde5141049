//! `mcnoc sweep-job`, which a sweep starts for each of its jobs.

use std::path::PathBuf;

use anyhow::Result;
use mcnoc_compute::Device;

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

/// Runs the job, or writes the results.
pub fn run(request: &Request) -> Result<()> {
    let Some(index) = request.job else { return mcnoc_experiments::write_sweep_results(&request.plan) };
    if request.tethered {
        std::thread::spawn(|| {
            _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            signal_hook::low_level::raise(signal_hook::consts::SIGTERM)
        });
    }
    mcnoc_experiments::run_sweep_job(&std::env::current_exe()?, &request.plan, index, request.device)
}
