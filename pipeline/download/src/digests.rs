//! A file's size and checksums, and what they are expected to be.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::{Error, Result};
use md5::Md5;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A file's size and hashes, and when it had them.
#[derive(Deserialize, Serialize)]
pub struct Digests {
    /// Its size.
    pub bytes: u64,
    md5: String,
    /// In hexadecimal.
    pub sha256: String,
    modified: Option<SystemTime>,
}

/// A size or a checksum that a file must have.
#[derive(Clone, Debug)]
pub enum Checksum {
    /// Its size.
    Bytes(u64),
    /// In hexadecimal.
    Md5(String),
    /// In hexadecimal.
    Sha256(String),
}

/// `path` with another ending added.
pub(super) fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_added_extension(ending)
}

impl Digests {
    /// Says how the file differs from `expected`, which has each checksum with whoever states it.
    pub(super) fn verify(&self, expected: &[(Checksum, String)]) -> Result<(), String> {
        for (checksum, source) in expected {
            let (what, expected, found) = match checksum {
                Checksum::Bytes(bytes) => ("size", &bytes.to_string(), &self.bytes.to_string()),
                Checksum::Md5(hash) => ("MD5", hash, &self.md5),
                Checksum::Sha256(hash) => ("SHA-256", hash, &self.sha256),
            };
            if !expected.eq_ignore_ascii_case(found) {
                return Err(format!("its {what} is {found}, but {source} says {expected}"));
            }
        }
        Ok(())
    }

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

    /// The digests remembered beside `path` if it has not changed, fresh ones if it has, and none without a file.
    pub(super) fn of_cached(path: &Path) -> Result<Option<Self>> {
        let Ok(metadata) = fs::metadata(path) else { return Ok(None) };
        match json::read::<Self>(&beside(path, "hashes"), "hashes") {
            Ok(known) if known.bytes == metadata.len() && known.modified == metadata.modified().ok() => Ok(Some(known)),
            _ => Self::of(path).and_then(|fresh| fresh.remember(path)).map(Some),
        }
    }

    /// The SHA-256 that the file at `path` had when it was downloaded, wherever it has gone since.
    pub(super) fn remembered_sha256(path: &Path) -> Option<String> {
        json::read::<Self>(&beside(path, "hashes"), "hashes").ok().map(|digests| digests.sha256)
    }

    pub(super) fn remember(self, path: &Path) -> Result<Self> {
        output::write_json(&beside(path, "hashes"), &self).map(|()| self)
    }
}
