//! A folder in which several runs share their stages' outputs. Each run holds hard links to its files, so a run
//! takes no more room, and stays whole wherever it is moved or copied.

use std::path::{Path, PathBuf};
use std::{fs, io};

use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{Error, Layout, Result};

use crate::Manifest;
use crate::claims::claim;
use crate::hashes::Hashes;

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

    /// Notes that the run in `out` uses this store. The cells of the sweeps beside it are found without that.
    pub(crate) fn register(&self, out: &Path) -> Result<()> {
        let sweeps = self.0.ends_with(Layout::STORE).then(|| self.0.with_file_name(Layout::SWEEPS));
        let sweeps = sweeps.and_then(|sweeps| sweeps.canonicalize().ok());
        let is_a_cell = sweeps.is_some_and(|sweeps| out.canonicalize().is_ok_and(|out| out.starts_with(sweeps)));
        if is_a_cell { Ok(()) } else { claim(&self.0, out) }
    }

    /// Adds the finished work of the run in `out`, by hard links where it can.
    pub fn take_from(&self, out: &Path) -> Result<()> {
        let hashes = Hashes::under(out);
        for (_, manifest) in Manifest::all_in(out) {
            let entry = self.entry(&manifest);
            if entry.exists() || !manifest.is_intact(out, &hashes) {
                continue;
            }
            manifest.outputs.keys().try_for_each(|name| link_files(&out.join(name), &entry.join(name)))?;
            output::write_json(&entry.join(Manifest::IN_STORE), &manifest)?;
        }
        Ok(())
    }
}

/// Gives the file `from`, or each file in that folder, a second name at `to`.
pub(crate) fn link_files(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        fs::create_dir_all(to).map_err(|cause| Error::writing(to, cause))?;
    }
    for file in input::files(from)? {
        let link = if file == from { to.to_owned() } else { to.join(file.strip_prefix(from).unwrap_or(&file)) };
        output::create_parent(&link)?;
        file.canonicalize().and_then(|file| link_file(&file, &link)).map_err(|cause| Error::writing(&link, cause))?;
    }
    Ok(())
}

fn link_file(file: &Path, link: &Path) -> io::Result<()> {
    match fs::hard_link(file, link) {
        // Another sweep may have linked it just now, and a copy onto that link would empty the file.
        Err(_) if link.exists() => Ok(()),
        // A store on another file system is there to spare this one's room.
        #[cfg(unix)]
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => std::os::unix::fs::symlink(file, link),
        Err(_) => fs::copy(file, link).map(drop),
        linked => linked,
    }
}
