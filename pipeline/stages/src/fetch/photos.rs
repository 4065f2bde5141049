//! Photos that are fetched one by one, from the addresses in an image list.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use mcnoc_download::{Downloader, Remote};
use mcnoc_runner::{Run, note_progress, note_written, progress_bar};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::captions::Described;
use mcnoc_schemas::{Error, Result};
use tracing::{info, warn};

use super::cache::Cache;

/// If this many photos fail before one arrives, the host is taken to be out of reach.
const HOPELESS: usize = 5;
/// nocaps' lists name a bucket that is closed. Open Images has the same photos, some of them larger.
const MOVED: [(&str, &str); 2] = [
    ("https://s3.amazonaws.com/nocaps/val/", "https://open-images-dataset.s3.amazonaws.com/validation/"),
    ("https://s3.amazonaws.com/nocaps/test/", "https://open-images-dataset.s3.amazonaws.com/test/"),
];

fn address(listed: &str) -> String {
    let moved = MOVED.iter().find_map(|(old, new)| Some(format!("{new}{}", listed.strip_prefix(old)?)));
    moved.unwrap_or_else(|| listed.to_owned())
}

fn way_to_bring(role: &str) -> String {
    format!("bring the photos in a folder or a zip, and name that as `{role}`")
}

/// The folder of `role` in the cache, and each of `images` that has an address.
fn remotes<'a>(role: &str, images: impl Iterator<Item = &'a Described>) -> Result<(PathBuf, Vec<Remote>)> {
    let folder = Cache::locate()?.folder().join("photos").join(role);
    let remote = |image: &Described| {
        let url = image.url.as_ref()?;
        let file = Path::new(image.file_name.as_ref().unwrap_or(url)).file_name()?;
        Some(Remote::new(folder.join(file), vec![address(url)]))
    };
    let remotes = Vec::from_iter(images.filter_map(remote));
    if remotes.is_empty() {
        return Err(Error::setting(role, "the list of its images gives no `coco_url`", way_to_bring(role)));
    }
    Ok((folder, remotes))
}

/// Fails if [`listed_photos`] would get none of `images`.
pub(super) fn probe<'a>(
    downloader: &Downloader,
    role: &str,
    images: impl Iterator<Item = &'a Described>,
) -> Result<()> {
    let (_, photos) = remotes(role, images)?;
    let mut problem = String::new();
    let mut is_served = |photo: &Remote| downloader.probe(photo).map_err(|error| problem = error.to_string()).is_ok();
    if photos.iter().any(|photo| photo.path.exists()) || photos.iter().take(HOPELESS).any(&mut is_served) {
        return Ok(());
    }
    Err(Error::setting(role, format!("no photo could be fetched: {problem}"), way_to_bring(role)))
}

/// Fetches into the cache each of `images` that it lacks, and returns their folder. A photo that
/// cannot be had is reported and skipped. `role` names the folder, and the way to bring the photos instead.
pub(crate) fn listed_photos<'a>(run: &Run, role: &str, images: impl Iterator<Item = &'a Described>) -> Result<PathBuf> {
    let (folder, mut wanted) = remotes(role, images)?;
    let _guard = output::lock(&folder.join(".lock"), || info!("fetch: waiting for another run that downloads photos"))?;
    Cache::claim(&folder, run);
    _ = note_written(&folder, wanted.iter().map(|photo| photo.path.clone()));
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
                note_progress();
            }
            bar.inc(1);
        }
    };
    thread::scope(|scope| {
        (0..run.config.fetch.connections_per_host.min(wanted.len())).for_each(|_| drop(scope.spawn(work)))
    });
    bar.finish_and_clear();
    if wanted.len() == listed && arrived.load(Relaxed) == 0 {
        return Err(Error::setting(role, "no photo could be fetched", format!("run again, or {}", way_to_bring(role))));
    }
    if !wanted.is_empty() {
        info!("fetch: {} of {} missing photos downloaded for {role}", arrived.load(Relaxed), wanted.len());
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_photos_of_nocaps_come_from_open_images_and_others_from_where_they_are_listed() {
        let open_images = "https://open-images-dataset.s3.amazonaws.com";
        assert_eq!(address("https://s3.amazonaws.com/nocaps/val/0a.jpg"), format!("{open_images}/validation/0a.jpg"));
        assert_eq!(address("https://s3.amazonaws.com/nocaps/test/0a.jpg"), format!("{open_images}/test/0a.jpg"));
        assert_eq!(address("http://127.0.0.1/nocaps/val/0a.jpg"), "http://127.0.0.1/nocaps/val/0a.jpg");
    }
}
