//! What a disk offers.

use std::fs::TryLockError;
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

/// Whether a lock keeps a second holder out, where `path` is or would be. It fails if nothing can be written there.
pub fn has_locks(path: &Path) -> std::io::Result<bool> {
    let path = std::path::absolute(path)?;
    let file = tempfile::NamedTempFile::new_in(path.ancestors().find(|folder| folder.exists()).unwrap_or(&path))?;
    Ok(file.as_file().try_lock().is_ok() && matches!(file.reopen()?.try_lock(), Err(TryLockError::WouldBlock)))
}
