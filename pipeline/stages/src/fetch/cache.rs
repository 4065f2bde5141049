//! The download cache: a folder for each entry of the catalogue, shared by all profiles.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcnoc_schemas::{Error, Result, cache_folder, json, output};
use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::plan::Download;

pub(super) struct Cache(PathBuf);

/// A file's size and hashes, and when it had them.
#[derive(Deserialize, Serialize)]
pub(super) struct Digests {
    pub(super) bytes: u64,
    pub(super) md5: String,
    pub(super) sha256: String,
    modified: Option<SystemTime>,
}

/// `path` with another ending added.
pub(super) fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_added_extension(ending)
}

impl Cache {
    pub(super) fn locate() -> Result<Self> {
        cache_folder().map(Self)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    pub(super) fn path(&self, download: &Download) -> PathBuf {
        self.0.join(&download.name).join(&download.entry.file)
    }
}

impl Digests {
    /// Hashes `path`.
    pub(super) fn of(path: &Path) -> Result<Self> {
        let attempt = || {
            let mut file = File::open(path)?;
            let mut buffer = vec![0; 1 << 20];
            let mut md5 = Md5::new();
            let mut sha256 = Sha256::new();
            while let count @ 1.. = file.read(&mut buffer)? {
                md5.update(&buffer[..count]);
                sha256.update(&buffer[..count]);
            }
            let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
            let metadata = file.metadata()?;
            let md5 = hex(&md5.finalize());
            let sha256 = hex(&sha256.finalize());
            Ok(Self { bytes: metadata.len(), md5, sha256, modified: metadata.modified().ok() })
        };
        attempt().map_err(|cause: io::Error| Error::reading(path, &cause))
    }

    /// Those remembered beside `path` if it has not changed, fresh ones if it has, and none without a file.
    pub(super) fn of_cached(path: &Path) -> Result<Option<Self>> {
        let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
        match json::read::<Self>(&beside(path, "hashes"), "hashes") {
            Ok(known) if known.bytes == metadata.len() && known.modified == metadata.modified().ok() => Ok(Some(known)),
            _ => Self::of(path).and_then(|fresh| fresh.remember(path)).map(Some),
        }
    }

    pub(super) fn remember(self, path: &Path) -> Result<Self> {
        output::write_json(&beside(path, "hashes"), &self).map(|()| self)
    }
}
