//! Submits a sweep's jobs to Slurm. Jobs of one kind that wait for the same jobs form an array.

mod binaries;
mod job_class;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use mcnoc_compute::Device;
use mcnoc_runner::STORE_VARIABLE;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Layout};
use tracing::info;

use super::options::SweepOptions;
use super::plan::SweepPlan;
use job_class::JobClass;

/// Every value reaches it as an argument, so nothing of the user's is ever read as shell code.
const SCRIPT: &str = include_str!("job.sh");
/// Slurm's own default allows no larger array.
const MOST_TASKS: usize = 1000;

/// Submits every job, and a last one that writes the results however the others end. Unless detached, waits for it.
pub(super) fn submit(
    plan: &SweepPlan,
    saved: &Path,
    sweep: &SweepOptions,
    user_options: &[String],
    detach: bool,
) -> Result<()> {
    let script = plan.folder.join(Layout::STATE).join("job.sh");
    let logs = plan.folder.join("logs");
    output::write(&script, SCRIPT)?;
    output::create_parent(&logs.join("results.log"))?;
    let cpu_jobs = JobClass::new(Device::Cpu, [user_options, &sweep.cpu_job_options].concat());
    let gpu_jobs = gpu(sweep)?.map(|gpu| JobClass::new(gpu, [user_options, &sweep.gpu_job_options].concat()));
    let program = binaries::copy(&sweep.program, &plan.store)?;
    let sbatch = |class: &JobClass, kind: &str, options: Vec<String>, tasks: Vec<OsString>| -> Result<String> {
        let mut command = Command::new("sbatch");
        command.args(["--parsable", "--output=/dev/null"]).args(class.cores_and_memory(kind));
        command.arg(format!("--job-name=mcnoc-{kind}")).args(options).args(class.options());
        command.arg(&script).args([&program, saved, &logs]).arg(class.device.to_string()).args(tasks);
        let ran = command.env(STORE_VARIABLE, &plan.store).stderr(Stdio::inherit()).output().map_err(|cause| {
            Error::setting("EXECUTOR", format!("cannot run sbatch ({cause})"), "run this on a Slurm login node")
        })?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        match printed.split([';', '\n']).next().filter(|id| id.parse::<u64>().is_ok()) {
            Some(id) if ran.status.success() => Ok(id.to_owned()),
            Some(id) => bail!("Slurm job {id} failed\n  remedy: read {}", logs.join("results.log").display()),
            None => {
                bail!("sbatch refused a job\n  remedy: correct SLURM, SLURM_CPU or SLURM_GPU, such as their partition")
            }
        }
    };

    // Ordered by what they wait for, so that each group comes after it.
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, job) in plan.jobs.iter().enumerate() {
        groups.entry((&job.after, &job.kind)).or_default().push(index);
    }
    let mut ids = vec![String::new(); plan.jobs.len()];
    let mut arrays = Vec::new();
    for members in groups.values().flat_map(|group| group.chunks(MOST_TASKS)) {
        let first = &plan.jobs[members[0]];
        let limit = sweep.jobs.filter(|&jobs| jobs > 0).map_or_else(String::new, |jobs| format!("%{jobs}"));
        let mut options = vec![format!("--array=0-{}{limit}", members.len() - 1)];
        if !first.after.is_empty() {
            // On single tasks, and not on their array, so that a failure holds back only what needs it.
            let tasks = Vec::from_iter(first.after.iter().map(|&job| &*ids[job]));
            options.push(format!("--dependency=afterok:{}", tasks.join(":")));
        }
        let class = gpu_jobs.as_ref().filter(|_| first.uses_device).unwrap_or(&cpu_jobs);
        let tasks = members.iter().map(|&job| format!("{job}:{}", plan.jobs[job].name).into()).collect();
        let array = sbatch(class, &first.kind, options, tasks).with_context(|| match &arrays[..] {
            [] => "nothing was submitted".to_owned(),
            _ => format!("`scancel {}` removes what was submitted", arrays.join(" ")),
        })?;
        members.iter().enumerate().for_each(|(task, &job)| ids[job] = format!("{array}_{task}"));
        arrays.push(array);
    }
    info!("sweep: submitted {} jobs. `scancel {}` stops them", plan.jobs.len(), arrays.join(" "));
    let mut options = vec![format!("--dependency=afterany:{}", arrays.join(":"))];
    if !detach {
        options.push("--wait".to_owned());
    }
    let last = sbatch(&cpu_jobs, "results", options, vec![":results".into()])?;
    if detach {
        info!("sweep: job {last} will write the results into {}", plan.folder.display());
    }
    Ok(())
}

/// The device of the jobs that ask for a GPU, if any do. It is never `auto`, with which a job would hold its GPU and
/// compute on the CPU.
fn gpu(sweep: &SweepOptions) -> Result<Option<Device>, Error> {
    match sweep.device(0) {
        Device::Auto if Device::Auto.may_be_a_gpu() => Ok(Some(Device::Cuda(0))),
        Device::Auto if !sweep.gpu_job_options.is_empty() => {
            Err(Error::setting("SLURM_GPU", "this build has no CUDA support", "build with `make CUDA=1`"))
        }
        Device::Auto | Device::Cpu => Ok(None),
        named => Ok(Some(named)),
    }
}
