//! The lock file: the hash of each source as it was first downloaded.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcnoc_download::{Checksum, Digests};
use mcnoc_runner::Run;
use mcnoc_schemas::io::{input, output, parse_toml};
use mcnoc_schemas::{Error, Layout, Result};
use serde::{Deserialize, Serialize};

use super::plan::Download;

const HEADER: &str = "# Written by mcnoc-fetch. Delete an entry to accept another version of its file.\n\n";

#[derive(Deserialize, Serialize)]
struct Pin {
    sha256: String,
    bytes: u64,
}

pub(super) struct Lock {
    path: PathBuf,
    pins: BTreeMap<String, Pin>,
    is_changed: bool,
}

impl Lock {
    pub(super) fn read(run: &Run) -> Result<Self> {
        let named = &run.config.fetch.lock;
        let path = if named.is_empty() { run.out.path(Layout::SOURCES_LOCK) } else { named.into() };
        let pins = if path.exists() { parse_toml(&path, &input::read_text(&path)?)? } else { BTreeMap::new() };
        Ok(Self { path, pins, is_changed: false })
    }

    /// The hash that this file pins `download` to, and how to name the place.
    pub(super) fn checksum(&self, Download { name, .. }: &Download) -> Option<(Checksum, String)> {
        let pin = self.pins.get(name)?;
        Some((Checksum::Sha256(pin.sha256.clone()), format!("`{name}` in {}", self.path.display())))
    }

    pub(super) fn record(&mut self, download: &Download, digests: &Digests) {
        if download.entry.built_in.is_none() && !self.pins.contains_key(&download.name) {
            self.pins.insert(download.name.clone(), Pin { sha256: digests.sha256.clone(), bytes: digests.bytes });
            self.is_changed = true;
        }
    }

    pub(super) fn write(&self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let pins = toml::to_string(&self.pins).map_err(|cause| Error::writing(&self.path, cause))?;
        output::write(&self.path, HEADER.to_owned() + &pins)
    }
}
