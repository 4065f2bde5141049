//! Submits a sweep's jobs to Slurm. Jobs of one kind that wait for the same jobs form an array.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Layout, STORE_VARIABLE};
use tracing::info;

use super::options::SweepOptions;
use super::plan::SweepPlan;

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
    let device = sweep.device(0);
    let sbatch = |options: Vec<String>, tasks: Vec<OsString>| -> Result<String> {
        let mut command = Command::new("sbatch");
        command.args(["--parsable", "--output=/dev/null"]).args(options).args(user_options);
        command.arg(&script).args([&sweep.program, saved, &logs]).arg(device.to_string()).args(tasks);
        let ran = command.env(STORE_VARIABLE, &plan.store).stderr(Stdio::inherit()).output().map_err(|cause| {
            Error::setting("EXECUTOR", format!("cannot run sbatch ({cause})"), "run this on a Slurm login node")
        })?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        match printed.split([';', '\n']).next().filter(|id| id.parse::<u64>().is_ok()) {
            Some(id) if ran.status.success() => Ok(id.to_owned()),
            Some(id) => bail!("Slurm job {id} failed\n  remedy: read {}", logs.join("results.log").display()),
            None => bail!("sbatch refused a job\n  remedy: correct the options in SLURM, such as the partition"),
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
        let mut options =
            vec![format!("--job-name=mcnoc-{}", first.kind), format!("--array=0-{}{limit}", members.len() - 1)];
        if !first.after.is_empty() {
            // On single tasks, and not on their array, so that a failure holds back only what needs it.
            let tasks = Vec::from_iter(first.after.iter().map(|&job| &*ids[job]));
            options.push(format!("--dependency=afterok:{}", tasks.join(":")));
        }
        if first.uses_device && device.may_be_a_gpu() {
            options.push("--gres=gpu:1".to_owned());
        }
        let tasks = members.iter().map(|&job| format!("{job}:{}", plan.jobs[job].name).into()).collect();
        let array = sbatch(options, tasks).with_context(|| match &arrays[..] {
            [] => "nothing was submitted".to_owned(),
            _ => format!("`scancel {}` removes what was submitted", arrays.join(" ")),
        })?;
        members.iter().enumerate().for_each(|(task, &job)| ids[job] = format!("{array}_{task}"));
        arrays.push(array);
    }
    info!("sweep: submitted {} jobs. `scancel {}` stops them", plan.jobs.len(), arrays.join(" "));
    let mut options = vec!["--job-name=mcnoc-results".into(), format!("--dependency=afterany:{}", arrays.join(":"))];
    if !detach {
        options.push("--wait".to_owned());
    }
    let last = sbatch(options, vec![":results".into()])?;
    if detach {
        info!("sweep: job {last} will write the results into {}", plan.folder.display());
    }
    Ok(())
}
