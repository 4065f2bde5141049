//! A folder in which several runs share their stages' outputs. Each run holds only links into it.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::claims::claim;
use super::hashes::Hashes;
use crate::io::{input, output};
use crate::{Error, Layout, Manifest, Result};

/// The variable that names the folder.
pub const STORE_VARIABLE: &str = "MCNOC_STORE";

/// The shared outputs. Each piece of work has a folder, named by the fingerprint of its manifest.
pub struct Store(pub(crate) PathBuf);

impl Store {
    /// The store at `folder`, which need not exist yet.
    pub fn new(folder: &Path) -> Result<Self> {
        std::path::absolute(folder).map(Self).map_err(|cause| Error::writing(folder, cause))
    }

    pub(crate) fn from_environment() -> Result<Option<Self>> {
        std::env::var_os(STORE_VARIABLE)
            .filter(|value| !value.is_empty())
            .map(|folder| Self::new(folder.as_ref()))
            .transpose()
    }

    /// Its path from the root.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    pub(crate) fn entry(&self, manifest: &Manifest) -> PathBuf {
        self.0.join(manifest.fingerprint())
    }

    /// What the link to the output `name` of the run in `out` says. That of a sweep's cell is relative, so that the
    /// folder which holds both can be moved or copied.
    pub(crate) fn path_from(&self, out: &Path, name: &str, manifest: &Manifest) -> PathBuf {
        let absolute = self.entry(manifest).join(name);
        let Some(below) = self.cell_path(out) else { return absolute };
        let up = below.join(name).components().skip(1).map(|_| Component::ParentDir).collect::<PathBuf>();
        up.join(Layout::STORE).join(manifest.fingerprint()).join(name)
    }

    /// The path of `out` from the folder that holds this store, if it is a cell of a sweep there.
    fn cell_path(&self, out: &Path) -> Option<PathBuf> {
        let holder = self.0.parent().filter(|_| self.0.ends_with(Layout::STORE))?.canonicalize().ok()?;
        let below = out.canonicalize().ok()?.strip_prefix(holder).ok()?.to_owned();
        below.starts_with(Layout::SWEEPS).then_some(below)
    }

    /// Notes that the run in `out` has links into it. A sweep's cells are found without that.
    pub(crate) fn register(&self, out: &Path) -> Result<()> {
        if self.cell_path(out).is_some() { Ok(()) } else { claim(&self.0, out) }
    }

    /// Adds the finished work of the run in `out`, by hard links where it can.
    pub fn take_from(&self, out: &Path) -> Result<()> {
        let hashes = Hashes::under(out);
        for (_, manifest) in Manifest::all_in(out) {
            let entry = self.entry(&manifest);
            if entry.exists() || !manifest.is_intact(out, &hashes) {
                continue;
            }
            for name in manifest.outputs.keys() {
                for file in input::files(&out.join(name)).unwrap_or_default() {
                    let copy = entry.join(file.strip_prefix(out).unwrap_or(&file));
                    output::create_parent(&copy)?;
                    fs::hard_link(&file, &copy)
                        // Another sweep may have linked it just now, and a copy onto that link would empty the file.
                        .or_else(|_| if copy.exists() { Ok(()) } else { fs::copy(&file, &copy).map(drop) })
                        .map_err(|cause| Error::writing(&copy, cause))?;
                }
            }
            output::write_json(&entry.join(Manifest::IN_STORE), &manifest)?;
        }
        Ok(())
    }
}

/// Makes `link`, which says `path` and will so lead to `_target`.
#[cfg(unix)]
pub(crate) fn link(path: &Path, _target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(path, link)
}

#[cfg(windows)]
pub(crate) fn link(path: &Path, target: &Path, link: &Path) -> io::Result<()> {
    if target.is_dir() {
        std::os::windows::fs::symlink_dir(path, link)
    } else {
        std::os::windows::fs::symlink_file(path, link)
    }
}
