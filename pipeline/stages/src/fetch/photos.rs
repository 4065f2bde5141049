//! Photos that are fetched one by one, from the addresses in an image list.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use mcnoc_download::{Downloader, Remote};
use mcnoc_schemas::io::output;
use mcnoc_schemas::runner::progress_bar;
use mcnoc_schemas::table::captions::Described;
use mcnoc_schemas::{Error, Result, Run};
use tracing::{info, warn};

use super::cache::Cache;

/// If this many photos fail before one arrives, the host is taken to be out of reach.
const HOPELESS: usize = 5;

/// Fetches into the cache each of `images` that it lacks, and returns their folder. A photo that
/// cannot be had is reported and skipped. `role` names the folder, and the way to bring the photos instead.
pub(crate) fn listed_photos<'a>(run: &Run, role: &str, images: impl Iterator<Item = &'a Described>) -> Result<PathBuf> {
    let cache = Cache::locate()?;
    let name = format!("photos/{role}");
    let folder = cache.folder().join(&name);
    let bring = format!("bring the photos in a folder or a zip, and name that as `{role}`");
    let download = |image: &Described| {
        let url = image.url.clone()?;
        let file = Path::new(image.file_name.as_ref().unwrap_or(&url)).file_name()?.to_string_lossy().into_owned();
        Some(Remote::new(folder.join(file), vec![url]))
    };
    let mut wanted: Vec<Remote> = images.filter_map(download).collect();
    if wanted.is_empty() {
        return Err(Error::setting(role, "the list of its images gives no `coco_url`", bring));
    }
    let _guard = output::lock(&folder.join(".lock"), || info!("fetch: waiting for another run that downloads photos"))?;
    Cache::claim(&folder, run);
    let listed = wanted.len();
    wanted.retain(|photo| !photo.path.exists());

    let bar = progress_bar(wanted.len() as u64, "fetch: {bar:20} {pos}/{len} photos, {eta} left");
    let downloader = Downloader::new(&run.config.fetch);
    let [next, arrived, failed] = [0; 3].map(AtomicUsize::new);
    let is_hopeless = || arrived.load(Relaxed) == 0 && failed.load(Relaxed) >= HOPELESS;
    let work = || {
        while let Some(photo) = wanted.get(next.fetch_add(1, Relaxed)).filter(|_| !is_hopeless()) {
            if let Err(error) = downloader.get_quietly(photo) {
                failed.fetch_add(1, Relaxed);
                let problem = error.to_string();
                let first_line = problem.lines().next().unwrap_or_default();
                bar.suspend(|| warn!("fetch: skipped {}: {first_line}", photo.urls[0]));
            } else {
                arrived.fetch_add(1, Relaxed);
            }
            bar.inc(1);
        }
    };
    thread::scope(|scope| {
        (0..run.config.fetch.connections_per_host.min(wanted.len())).for_each(|_| drop(scope.spawn(work)))
    });
    bar.finish_and_clear();
    if wanted.len() == listed && arrived.load(Relaxed) == 0 {
        return Err(Error::setting(role, "no photo could be fetched", format!("run again, or {bring}")));
    }
    if !wanted.is_empty() {
        info!("fetch: {} of {} missing photos downloaded for {role}", arrived.load(Relaxed), wanted.len());
    }
    Ok(folder)
}
