//! A list of files to delete, which can be shown before it is carried out.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input;
use mcnoc_schemas::{Error, Layout, Result};

use crate::Manifest;
use crate::hashes::Hashes;

/// Files that mcnoc wrote, and the hidden folders of its state.
#[derive(Debug, Default)]
pub struct Removal {
    files: BTreeSet<PathBuf>,
    /// The manifests go last, so that a removal that is cut short can be finished.
    manifests: Vec<PathBuf>,
    states: Vec<PathBuf>,
}

impl Removal {
    pub(crate) fn add_files(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        self.files.extend(files.into_iter().filter(|file| file.is_symlink() || file.is_file()));
    }

    /// Adds the manifest at `path`, and the files under `root` that it vouches for.
    pub(crate) fn add_outputs(&mut self, path: PathBuf, manifest: &Manifest, root: &Path, hashes: &Hashes) {
        self.add_files(manifest.unaltered_files(root, hashes));
        self.manifests.push(path);
    }

    /// Adds the locks, the remembered hashes and the unfinished work of the folder `root`.
    pub(crate) fn add_state(&mut self, root: &Path) {
        self.states.push(root.join(Layout::STATE));
    }

    /// Each file but those of the hidden state, with its size.
    pub fn files(&self) -> impl Iterator<Item = (&Path, u64)> {
        let size = |file: &Path| file.symlink_metadata().map_or(0, |metadata| metadata.len());
        self.files.iter().chain(&self.manifests).map(move |file| (file.as_path(), size(file)))
    }

    /// Deletes the files, and the folders below `root` that this leaves empty.
    pub fn carry_out(&self, root: &Path) -> Result<()> {
        for path in self.files.iter().chain(&self.manifests).chain(&self.states) {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let removed = if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.map_err(|cause| Error::writing(path, cause))?;
            let parents = path.ancestors().skip(1).take_while(|&parent| parent != root && parent.starts_with(root));
            _ = parents.into_iter().try_for_each(fs::remove_dir);
        }
        Ok(())
    }
}

/// Fails if a stage or a sweep is at work in `out` or its store.
pub(crate) fn require_idle(out: &Path) -> Result<()> {
    let roots = runs_in(out).into_iter().chain([out.join(Layout::STORE)]);
    let of_stages = roots.flat_map(|root| input::files(&root.join(Layout::STATE).join("locks")).unwrap_or_default());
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

/// The cells of the sweeps in `out`.
pub(crate) fn cells_in(out: &Path) -> Vec<PathBuf> {
    folders_in(&out.join(Layout::SWEEPS)).into_iter().flat_map(|sweep| folders_in(&sweep.join("cells"))).collect()
}

/// The run in `out`, the cells of its sweeps, and its evaluations of other checkpoints and manuals.
pub(crate) fn runs_in(out: &Path) -> Vec<PathBuf> {
    [cells_in(out), folders_in(&out.join(Layout::SUBSTITUTES)), vec![out.to_owned()]].concat()
}

/// The folders in `folder`, in order of name, without hidden ones and links.
pub(crate) fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let folders = visible.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    Vec::from_iter(BTreeSet::from_iter(folders.map(|entry| entry.path())))
}
