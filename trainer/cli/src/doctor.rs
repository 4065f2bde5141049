//! `mcnoc doctor`: finds what would stop a long run, before it starts.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use mcnoc_compute::{Check, Description, Device};
use mcnoc_runner::{RunArgs, Scale};
use mcnoc_schemas::io::{free_bytes, has_locks, output};
use mcnoc_schemas::{Layout, Split, cache_folder};
use tracing::{error, warn};

/// The checks that take seconds on a GPU that has never run them.
const QUICK_CHECKS: [Check; 4] = [Check::Dropout, Check::Optimisers, Check::Tokens, Check::Products];

/// What `mcnoc doctor` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// The run whose sources and size count
    #[command(flatten)]
    pub run: RunArgs,
    /// auto, cpu, cuda:N or wgpu, or several, as in cuda:0,cuda:1
    #[arg(long, value_delimiter = ',', default_value = "auto")]
    pub device: Vec<Device>,
    /// Take seconds, and say only what is wrong: run only the simplest kernels, and ask no host
    #[arg(long)]
    pub quick: bool,
}

enum Finding {
    Good(String),
    Doubtful(String),
    Bad(String),
}

/// Shows each finding as it is made.
struct Examination {
    is_quick: bool,
    failed: Vec<&'static str>,
}

/// Prints a line for each check, and fails if one did.
pub fn run(request: &Request) -> Result<()> {
    let run = request.run.resolve()?;
    let mcnoc = std::env::current_exe()?;
    let mut examination = Examination { is_quick: request.quick, failed: Vec::new() };
    request.device.iter().try_for_each(|&device| examination.device(device))?;

    // Where the sources cannot tell it, their own check says why.
    let scale = mcnoc_experiments::scale(&mcnoc, &request.run).unwrap_or_default();
    let out = run.out.root();
    examination.show("locks", locks(out))?;
    examination.show("disk", room_for_outputs(&run.out, &scale))?;
    if scale.download_bytes > 0 {
        let cache = cache_folder()?;
        examination.show("locks", locks(&cache))?;
        examination.show("disk", room(&cache, scale.download_bytes, scale.download_bytes, "set MCNOC_CACHE"))?;
    }
    if !request.quick {
        match mcnoc_experiments::probe_sources(&mcnoc, &request.run) {
            Ok(lines) if lines.is_empty() => examination.show("sources", Finding::Good("all are here".into()))?,
            Ok(lines) => lines.lines().try_for_each(|line| examination.show("sources", Finding::Good(line.into())))?,
            Err(error) => examination.show("sources", Finding::Bad(error.to_string()))?,
        }
    }
    examination.failed.dedup();
    if !examination.failed.is_empty() {
        bail!("the check of {} failed\n  remedy: see above", examination.failed.join(" and "));
    }
    Ok(())
}

impl Examination {
    fn show(&mut self, subject: &'static str, finding: Finding) -> Result<()> {
        self.failed.extend(matches!(finding, Finding::Bad(_)).then_some(subject));
        match finding {
            Finding::Good(_) if self.is_quick => {}
            Finding::Doubtful(text) if self.is_quick => warn!("{text}"),
            Finding::Bad(text) if self.is_quick => error!("{text}"),
            Finding::Good(text) => output::print(format!("ok       {subject:<8} {text}"))?,
            Finding::Doubtful(text) => output::print(format!("warning  {subject:<8} {text}"))?,
            Finding::Bad(text) => output::print(format!("FAILED   {subject:<8} {text}"))?,
        }
        Ok(())
    }

    fn device(&mut self, device: Device) -> Result<()> {
        let device = match device.open() {
            Ok(device) => device,
            Err(error) => return self.show("device", Finding::Bad(error.to_string())),
        };
        let (described, reference) = match device.description() {
            Some(Description { model, compiler, kernels, .. }) => {
                (format!("{model}, with {compiler}. Its kernels are kept in {}", kernels.display()), "the CPU's")
            }
            None => (format!("{} threads", std::thread::available_parallelism()?), "the plain kernels'"),
        };
        self.show("device", Finding::Good(format!("{device}: {described}")))?;
        for check in if self.is_quick { &QUICK_CHECKS[..] } else { &Check::ALL } {
            let start = Instant::now();
            let finding = match check.run(&device) {
                Ok(gap) => Finding::Good(format!(
                    "{check:?}: within {gap:.0e} of {reference} values, in {:.1} s",
                    start.elapsed().as_secs_f64()
                )),
                Err(problem) => Finding::Bad(format!(
                    "{check:?} on {device} {problem}\n  remedy: pass --device cpu, and report this with the output of `mcnoc doctor`"
                )),
            };
            self.show("kernels", finding)?;
        }
        Ok(())
    }
}

fn locks(folder: &Path) -> Finding {
    let name = folder.display();
    match has_locks(folder) {
        Ok(true) => Finding::Good(format!("{name} has them")),
        Ok(false) => Finding::Doubtful(format!(
            "{name} has no locks, so jobs that share it could spoil each other's work\n  \
            remedy: run one job at a time, or mount it with locks (on Lustre, `flock`)"
        )),
        Err(cause) => Finding::Bad(format!("{name} cannot be written ({cause})\n  remedy: choose another folder")),
    }
}

fn room_for_outputs(out: &Layout, scale: &Scale) -> Finding {
    let has = |name: &str| out.path(name).exists();
    if has(&Layout::shards(Split::Train)) || has(Layout::STORE) {
        return room(out.root(), 0, 0, "set OUT");
    }
    // Half of the tables are the shards, which no run can do without.
    room(out.root(), scale.table_bytes() / 2, scale.output_bytes(), "set OUT")
}

/// Whether `folder` has room for what will take from `least` to `most` bytes.
fn room(folder: &Path, least: u64, most: u64, way_to_move: &str) -> Finding {
    let name = folder.display();
    let Some(free) = free_bytes(folder) else { return Finding::Good(format!("{name} does not say what is free")) };
    let needed = if most > 0 { format!(", and the run needs up to {}", DecimalBytes(most)) } else { String::new() };
    let said = format!("{name} has {} free{needed}", DecimalBytes(free));
    let with_remedy = format!("{said}\n  remedy: make room, or {way_to_move} to another disk");
    match free {
        _ if free < least => Finding::Bad(with_remedy),
        _ if free < most => Finding::Doubtful(with_remedy),
        _ => Finding::Good(said),
    }
}
