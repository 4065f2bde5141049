//! The room on a disk.

use std::path::Path;

/// What this user may still write where `path` is or would be. Nothing, if the system does not say.
#[cfg(unix)]
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = std::path::absolute(path).ok()?.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// What this user may still write where `path` is or would be. Nothing, if the system does not say.
#[cfg(not(unix))]
pub fn free_bytes(_: &Path) -> Option<u64> {
    None
}
