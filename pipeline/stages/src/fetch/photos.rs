//! Photos that are fetched one by one, from the addresses in an image list.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use indicatif::{ProgressBar, ProgressStyle};
use mcnoc_schemas::{Error, Result, Run, output, say};

use super::cache::Cache;
use super::catalogue::Entry;
use super::mirrors::Downloader;
use super::plan::Download;
use mcnoc_schemas::captions::Described;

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
        Some(Download {
            name: name.clone(),
            entry: Entry { file, urls: vec![url], is_photo: true, ..Entry::default() },
            roles: Vec::new(),
        })
    };
    let mut wanted: Vec<Download> = images.filter_map(download).collect();
    if wanted.is_empty() {
        return Err(Error::setting(role, "the list of its images gives no `coco_url`", bring));
    }
    let _guard = output::lock(&folder.join(".lock"), || say!("fetch: waiting for another run that downloads photos"))?;
    let listed = wanted.len();
    wanted.retain(|download| !cache.path(download).exists());

    let style = ProgressStyle::with_template("fetch: {bar:20} {pos}/{len} photos, {eta} left")
        .expect("the template is constant");
    let bar = ProgressBar::new(wanted.len() as u64).with_style(style);
    let downloader = Downloader::new(&run.config.fetch, &cache);
    let [next, arrived, failed] = [0; 3].map(AtomicUsize::new);
    let is_hopeless = || arrived.load(Relaxed) == 0 && failed.load(Relaxed) >= HOPELESS;
    let work = || {
        while let Some(download) = wanted.get(next.fetch_add(1, Relaxed)).filter(|_| !is_hopeless()) {
            let outcome = downloader.get_photo(download);
            outcome.as_ref().map_or(&failed, |()| &arrived).fetch_add(1, Relaxed);
            outcome
                .err()
                .into_iter()
                .for_each(|problem| bar.suspend(|| say!("fetch: skipped {}: {problem}", download.entry.urls[0])));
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
        say!("fetch: {} of {} missing photos downloaded for {role}", arrived.load(Relaxed), wanted.len());
    }
    Ok(folder)
}
