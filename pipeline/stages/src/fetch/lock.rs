//! The lock file: the hash of each source as it was first downloaded.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcnoc_schemas::config::parse_toml;
use mcnoc_schemas::{Error, Layout, Result, Run, input, output};
use serde::{Deserialize, Serialize};

use super::cache::Digests;
use super::plan::Download;

const HEADER: &str = "# Written by mcnoc-fetch. Delete an entry to accept another version of its file.\n\n";

#[derive(Deserialize, Serialize)]
struct Pin {
    sha256: String,
    bytes: u64,
}

#[derive(Default)]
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

    /// Whether a wrong file would be found out.
    pub(super) fn can_verify(&self, Download { name, entry, .. }: &Download) -> bool {
        entry.md5.is_some() || entry.sha256.is_some() || self.pins.contains_key(name)
    }

    /// Says how `found` differs from what the catalogue or this file expects.
    pub(super) fn verify(&self, Download { name, entry, .. }: &Download, found: &Digests) -> Result<(), String> {
        let listed = "the catalogue".to_owned();
        let pinned = format!("`{name}` in {}", self.path.display());
        let checks = [
            ("size", entry.bytes.map(|bytes| bytes.to_string()), found.bytes.to_string(), &listed),
            ("MD5", entry.md5.clone(), found.md5.clone(), &listed),
            ("SHA-256", entry.sha256.clone(), found.sha256.clone(), &listed),
            ("SHA-256", self.pins.get(name).map(|pin| pin.sha256.clone()), found.sha256.clone(), &pinned),
        ];
        for (what, expected, found, source) in checks {
            if let Some(expected) = expected.filter(|expected| !expected.eq_ignore_ascii_case(&found)) {
                return Err(format!("its {what} is {found}, but {source} says {expected}"));
            }
        }
        Ok(())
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
