//! Puts the sources in place: the demo's are generated, those named in `SOURCES` stay where they
//! are, and the rest are downloaded into a cache that all profiles share.

mod cache;
mod catalogue;
mod check;
mod lock;
mod photos;
mod plan;
mod probe;
mod scale;

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcnoc_download::Downloader;
use mcnoc_runner::{Run, is_planning};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Layout, Result, Sources};
use tracing::error;

use crate::demo;
use cache::Cache;
use lock::Lock;
use plan::{Download, Plan};

pub(crate) use photos::listed_photos;
pub use plan::Goal;
pub use probe::probe;
pub use scale::scale;

/// A download of this size starts only once every other source is known to be good.
const LARGE_BYTES: u64 = 1_000_000_000;

/// Where the files of each role lie.
type Paths = BTreeMap<&'static str, Vec<PathBuf>>;

/// Gets every source that `goal` needs, and looks into each before any long work starts.
pub fn run(run: &Run, goal: Goal) -> Result<()> {
    let goal = goal.within(run);
    if run.generates_sources() && goal.is_of_the_pipeline() {
        demo::run(run)?;
    }
    let plan = Plan::new(run, goal)?;
    plan.require_all()?;
    if is_planning() {
        let cache = Cache::locate()?;
        if plan.downloads.iter().any(|download| download.is_awaited(&cache)) || !run.out.path(Layout::FETCHED).exists()
        {
            return Err(Error::WouldRun { stage: "fetch".into(), reason: "the sources are not in place".into() });
        }
        return Ok(());
    }
    Cache::locate().iter().for_each(|cache| cache.claim_named(&plan.local, run));
    let others = fetched_for_other_goals(run, goal, &plan);
    let mut paths = others.clone();
    if !plan.downloads.is_empty() {
        let cache = Cache::locate()?;
        let (large, small): (Vec<_>, Vec<_>) =
            plan.downloads.iter().partition(|download| download.bytes_to_come(&cache) >= LARGE_BYTES);
        if !large.is_empty() {
            let mut failures = get(run, goal, &small, &cache, &mut paths)?;
            record(run, &paths)?;
            failures.extend(probe::all(run, &plan, &large, &cache).into_iter().filter_map(|(_, found)| found.err()));
            report(failures)?;
            paths = others;
        }
        report(get(run, goal, &Vec::from_iter(&plan.downloads), &cache, &mut paths)?)?;
    }
    record(run, &paths)?;
    check::run(run, goal)?;
    for group in plan.listed {
        let role = group.roles()[2].name();
        let images = group.images(run, &run.sources()?)?;
        paths.insert(role, vec![listed_photos(run, role, images.values().map(|(_, image)| image))?]);
        record(run, &paths)?;
    }
    Ok(())
}

/// Work outside the pipeline keeps the downloads that the run has fetched for its stages.
fn fetched_for_other_goals(run: &Run, goal: Goal, plan: &Plan) -> Paths {
    let mut paths = Paths::new();
    if !goal.is_of_the_pipeline() {
        let renewed = goal.roles(run, &plan.local);
        let fetched = Sources::read(&run.out.path(Layout::FETCHED)).unwrap_or_default();
        for (role, path) in fetched.listed().filter(|(role, _)| !renewed.contains(role)) {
            paths.entry(role.name()).or_default().push(path.to_owned());
        }
    }
    paths
}

/// Adds each of `downloads` that it gets to `paths`, and returns the failures of the others.
fn get(run: &Run, goal: Goal, downloads: &[&Download], cache: &Cache, paths: &mut Paths) -> Result<Vec<Error>> {
    let mut lock = Lock::read(run)?;
    let mut remotes = Vec::new();
    for download in downloads {
        let mut remote = download.remote(cache);
        remote.checksums.extend(lock.checksum(download));
        if let Some(text) = download.entry.built_in
            && !std::fs::read(&remote.path).is_ok_and(|stored| stored == text.as_bytes())
        {
            output::write(&remote.path, text)?;
        }
        remotes.push(remote);
    }
    let results = Downloader::new(&run.config.fetch).get_all(&remotes);
    let mut failures = Vec::new();
    for ((download, remote), result) in downloads.iter().zip(remotes).zip(results) {
        match result {
            Ok(digests) => {
                lock.record(download, &digests);
                // METEOR's files serve every run, and so belong to none.
                if let Some(folder) = remote.path.parent().filter(|_| !matches!(goal, Goal::Meteor)) {
                    Cache::claim(folder, run);
                }
                for role in &download.roles {
                    paths.entry(role.name()).or_default().push(remote.path.clone());
                }
            }
            Err(error) => failures.push(download.failure(error)),
        }
    }
    lock.write().map(|()| failures)
}

/// Fails with the last of them, after it has shown the others.
fn report(mut failures: Vec<Error>) -> Result<()> {
    let Some(last) = failures.pop() else { return Ok(()) };
    failures.iter().for_each(|error| error!("{error}"));
    Err(last)
}

/// Tells the later stages where each download lies.
fn record(run: &Run, paths: &Paths) -> Result<()> {
    let fetched = run.out.path(Layout::FETCHED);
    output::write(&fetched, toml::to_string(paths).map_err(|cause| Error::writing(&fetched, cause))?)
}

/// What [`run`] would download and how large it is, for a person to read. It writes nothing.
pub fn dry_run(run: &Run, goal: Goal) -> Result<String> {
    let plan = Plan::new(run, goal)?;
    let cache = Cache::locate()?;
    let downloader = Downloader::new(&run.config.fetch);
    Ok(plan.describe(&cache, |download| downloader.ask_size(&download.remote(&cache))))
}
