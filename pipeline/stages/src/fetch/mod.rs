//! Puts the sources in place: the demo's are generated, those named in `SOURCES` stay where they
//! are, and the rest are downloaded into a cache that all profiles share.

mod cache;
mod catalogue;
mod check;
mod hosts;
mod lock;
mod mirrors;
mod plan;
mod transfer;

use std::collections::BTreeMap;

use mcnoc_schemas::{Error, Layout, Result, Run, output};

pub use plan::Goal;

use crate::demo;
use cache::Cache;
use lock::Lock;
use mirrors::Downloader;
use plan::Plan;

/// Gets every source that `goal` needs, and looks into each before any long work starts.
pub fn run(run: &Run, goal: Goal) -> Result<()> {
    if run.generates_sources() {
        demo::run(run)?;
    }
    let plan = Plan::new(run, goal)?;
    plan.require_all()?;
    let mut paths = BTreeMap::new();
    if !plan.downloads.is_empty() {
        let (cache, mut lock) = (Cache::locate()?, Lock::read(run)?);
        let results = Downloader::new(&run.config.fetch, &cache).get_all(&plan.downloads, &lock);
        let mut failures = Vec::new();
        for (download, result) in plan.downloads.iter().zip(results) {
            match result {
                Ok((path, digests)) => {
                    lock.record(download, &digests);
                    paths.extend(download.roles.iter().map(|role| (role.name(), path.clone())));
                }
                Err(error) => failures.push(error),
            }
        }
        lock.write()?;
        if let Some(last) = failures.pop() {
            failures.iter().for_each(|error| eprintln!("error: {error}"));
            return Err(last);
        }
    }
    let fetched = run.out.path(Layout::FETCHED);
    output::write(&fetched, toml::to_string(&paths).map_err(|cause| Error::writing(&fetched, cause))?)?;
    check::run(run, goal)
}

/// What [`run`] would download and how large it is, for a person to read. It writes nothing.
pub fn dry_run(run: &Run, goal: Goal) -> Result<String> {
    let (plan, cache) = (Plan::new(run, goal)?, Cache::locate()?);
    let downloader = Downloader::new(&run.config.fetch, &cache);
    Ok(plan.describe(&cache, |download| downloader.ask_size(download)))
}
