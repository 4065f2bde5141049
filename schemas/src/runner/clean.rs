//! Removes what the stages and the sweeps wrote into an output folder, and nothing else.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::claims::claimants;
use super::hashes::Hashes;
use super::publish::is_a_part;
use crate::io::input;
use crate::{Error, Layout, Manifest, Result};

/// What is written beside the outputs that manifests list.
const WRITTEN_BY_A_RUN: [&str; 2] = [Layout::RECORDED_SETTINGS, Layout::RECORDED_ORIGIN];
const WRITTEN_BY_A_SWEEP: [&str; 5] = ["results.md", "results.tex", "results.csv", "results.parquet", Layout::REPORT];

/// Empties the output folder `out`, and returns the files that stay: the manual's edits, the lock of the sources, and
/// any that mcnoc did not write. It fails while a stage or a sweep runs there.
pub fn clean(out: &Path) -> Result<Vec<PathBuf>> {
    if ![Layout::MANIFESTS, Layout::STATE, Layout::STORE, Layout::RECORDED_ORIGIN]
        .iter()
        .any(|name| out.join(name).exists())
    {
        return Ok(input::files(out).unwrap_or_default());
    }
    require_idle(out)?;
    for sweep in folders_in(&out.join(Layout::SWEEPS)).iter().filter(|sweep| sweep.join(Layout::STATE).exists()) {
        folders_in(&sweep.join("cells")).iter().try_for_each(|cell| clean_run(cell))?;
        WRITTEN_BY_A_SWEEP.iter().chain(&[Layout::STATE]).try_for_each(|name| remove(&sweep.join(name)))?;
        remove_files(&sweep.join(Layout::LOGS), |name| name.ends_with(".log"))?;
        remove_files(&sweep.join("curves"), |name| name.ends_with(".svg"))?;
    }
    clean_run(out)?;
    // A store that another run was given stays for that run.
    let store = out.join(Layout::STORE);
    if !claimants(&store).iter().any(|run| run.join(Layout::MANIFESTS).exists()) {
        folders_in(&store)
            .iter()
            .filter(|entry| entry.join(Manifest::IN_STORE).exists())
            .try_for_each(|e| remove(e))?;
        remove(&store.join(Layout::STATE))?;
    }
    [Layout::SWEEPS, Layout::STORE].iter().for_each(|name| remove_empty_folders(&out.join(name)));
    _ = fs::remove_dir(out);
    Ok(input::files(out).unwrap_or_default())
}

fn clean_run(out: &Path) -> Result<()> {
    let mut written = Vec::from_iter([Layout::MANIFESTS, Layout::LOGS, Layout::RECORDED_ORIGIN].map(str::to_owned));
    for (path, manifest) in Manifest::all_in(out) {
        let is_inside = |name: &str| {
            !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        };
        for (name, hash) in manifest.outputs.iter().filter(|(name, _)| is_inside(name)) {
            let output = out.join(name);
            written.push(name.clone());
            let is_folder = output.is_dir() && !output.is_symlink();
            if is_folder {
                // A folder that is no longer as it was written may hold a file of the user's.
                let is_intact = Hashes::under(out).of_path(&output).is_ok_and(|now| now == *hash);
                remove_files(&output, |name| is_intact || is_a_part(name))?;
            } else {
                remove(&output)?;
            }
        }
        remove(&path)?;
    }
    remove_files(&out.join(Layout::FEATURES), |name| name == "parts.json")?;
    for stage in ["template", "train"] {
        remove_files(&out.join(Layout::LOGS).join(stage), |name| name == "steps.jsonl" || name.contains(".tfevents."))?;
    }
    WRITTEN_BY_A_RUN.iter().chain(&[Layout::STATE]).try_for_each(|name| remove(&out.join(name)))?;
    written.iter().filter_map(|name| name.split('/').next()).for_each(|top| remove_empty_folders(&out.join(top)));
    Ok(())
}

/// Fails if a stage or a sweep is at work in `out` or its store.
pub(super) fn require_idle(out: &Path) -> Result<()> {
    let of_stages = [out.to_owned(), out.join(Layout::STORE)].map(|root| root.join(Layout::STATE).join("locks"));
    let of_stages = of_stages.iter().flat_map(|folder| input::files(folder).unwrap_or_default());
    let sweeps = folders_in(&out.join(Layout::SWEEPS));
    let mut locks = of_stages.chain(sweeps.iter().map(|sweep| sweep.join(Layout::STATE).join("sweep.lock")));
    let is_held = |lock: &PathBuf| {
        fs::File::open(lock).is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
    };
    match locks.find(is_held) {
        Some(lock) => Err(Error::input(&lock, "work is going on here", "wait for it to end, or stop it")),
        None => Ok(()),
    }
}

/// In order of name, without hidden ones and links.
pub(super) fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders =
        Vec::from_iter(visible.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|own| own.path()));
    folders.sort();
    folders
}

/// A file, a link, or a folder with all in it.
pub(super) fn remove(path: &Path) -> Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    let removed = if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.map_err(|cause| Error::writing(path, cause))
}

/// Those in `folder` and below it whose names are ours. It follows no link.
fn remove_files(folder: &Path, is_ours: impl Fn(&str) -> bool + Copy) -> Result<()> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir())) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && is_ours(&name) {
            remove(&entry.path())?;
        }
    }
    folders_in(folder).iter().try_for_each(|inner| remove_files(inner, is_ours))
}

fn remove_empty_folders(folder: &Path) {
    folders_in(folder).iter().for_each(|inner| remove_empty_folders(inner));
    // It fails for one that is not empty.
    _ = fs::remove_dir(folder);
}
