//! Runs a sweep's jobs on this machine, several at once.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::HumanDuration;
use mcnoc_runner::{STORE_VARIABLE, verbosity_flag};
use mcnoc_schemas::Error;
use mcnoc_schemas::io::output;
use tracing::info;

use super::options::SweepOptions;
use super::plan::SweepPlan;

const THREADS_VARIABLE: &str = "RAYON_NUM_THREADS";

/// Starts each job once those before it have succeeded. A failure holds back only what depends on it.
pub(super) fn run(plan: &SweepPlan, saved: &Path, sweep: &SweepOptions) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = Some(sweep.jobs.unwrap_or(1)).filter(|&jobs| jobs > 0).unwrap_or(cores).min(plan.jobs.len());
    let mut waiting = Vec::from_iter(0..plan.jobs.len());
    let mut succeeded = vec![false; plan.jobs.len()];
    let mut idle = Vec::from_iter((0..workers).rev());
    let (sender, receiver) = mpsc::channel();
    for finished in 1.. {
        while let Some(&worker) = idle.last()
            && let Some(place) =
                waiting.iter().position(|&job| plan.jobs[job].after.iter().all(|&other| succeeded[other]))
        {
            let index = waiting.remove(place);
            let path = plan.log(&plan.jobs[index]);
            output::create_parent(&path)?;
            let log = File::create(&path).map_err(|cause| Error::writing(&path, cause))?;
            let mut command = Command::new(&sweep.program);
            command.arg("sweep-job").arg(saved).args([&index.to_string(), "--tethered", "--device"]);
            command
                .arg(sweep.device(worker).to_string())
                .args(verbosity_flag().filter(|&flag| flag == "--verbose"))
                .env(STORE_VARIABLE, &plan.store);
            if std::env::var_os(THREADS_VARIABLE).is_none() {
                command.env(THREADS_VARIABLE, (cores / workers).max(1).to_string());
            }
            let started = command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn();
            let mut child = started.context("cannot start a job")?;
            let sender = sender.clone();
            let start = Instant::now();
            std::thread::spawn(move || {
                // The job stops when this closes, which it does if the sweep is killed.
                let _tether = child.stdin.take();
                sender.send((index, worker, child.wait().is_ok_and(|status| status.success()), start.elapsed()))
            });
            idle.pop();
        }
        if idle.len() == workers {
            break;
        }
        let (index, worker, has_succeeded, time) = receiver.recv()?;
        let job = &plan.jobs[index];
        let outcome = if has_succeeded { "done" } else { "FAILED" };
        info!("sweep: {finished}/{} {} {outcome} in {}", plan.jobs.len(), job.name, HumanDuration(time));
        succeeded[index] = has_succeeded;
        idle.push(worker);
    }
    Ok(())
}
