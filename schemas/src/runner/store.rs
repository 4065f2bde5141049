//! A folder in which several runs share their stages' outputs. Each run holds only links into it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::hashes::Hashes;
use crate::io::{input, output};
use crate::{Error, Manifest, Result};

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

    /// Adds the finished work of the run in `out`, by hard links where it can.
    pub fn take_from(&self, out: &Path) -> Result<()> {
        let hashes = Hashes::under(out);
        for path in input::files(&out.join("manifests")).unwrap_or_default() {
            let Ok(manifest) = Manifest::read(&path) else { continue };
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

#[cfg(unix)]
pub(crate) fn link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(windows)]
pub(crate) fn link(target: &Path, link: &Path) -> io::Result<()> {
    if target.is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}
