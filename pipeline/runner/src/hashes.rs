//! SHA-256 of files and folders, remembered between runs.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::digest::{hex, of_bytes};
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::{Error, Result};
use sha2::{Digest, Sha256};

/// The SHA-256 of a large file that belongs to no run. The download cache remembers it.
pub fn remembered_hash(path: &Path) -> Result<String> {
    Hashes::in_cache().of_path(path)
}

/// One hash of many small files, remembered in the same way. One that cannot be read counts as empty.
pub fn remembered_hash_of_all(paths: &[&Path]) -> String {
    let names = of_bytes(format!("{:?}", Vec::from_iter(paths.iter().map(|path| std::path::absolute(path).ok()))));
    let stamps =
        of_bytes(String::from_iter(paths.iter().flat_map(|path| path.metadata()).map(|metadata| stamp(&metadata))));
    let hash = || Ok(of_bytes(String::from_iter(paths.iter().map(|path| of_content(path).unwrap_or_default() + "\n"))));
    Hashes::in_cache().remembered(&names, stamps, hash).unwrap_or_default()
}

/// Hashes files, and remembers each hash for as long as the file's size and times stand.
pub(crate) struct Hashes {
    /// Without a folder, nothing is remembered.
    pub(crate) cache: Option<PathBuf>,
}

impl Hashes {
    fn in_cache() -> Self {
        let cache = mcnoc_schemas::cache_folder().ok().filter(|_| !crate::is_planning());
        cache.map_or(Self { cache: None }, |cache| Self::under(&cache))
    }

    /// Remembered in the state of the run or store at `root`.
    pub(crate) fn under(root: &Path) -> Self {
        Self { cache: Some(root.join(mcnoc_schemas::Layout::STATE).join("hashes")) }
    }

    /// Remembered in the state of the run or store at `root` if it has one, so that looking at a folder adds nothing to it.
    pub(crate) fn kept_under(root: &Path) -> Self {
        if root.join(mcnoc_schemas::Layout::STATE).exists() { Self::under(root) } else { Self { cache: None } }
    }

    /// A file's SHA-256, or that of a folder's names and their hashes.
    pub(crate) fn of_path(&self, path: &Path) -> Result<String> {
        if !path.is_dir() {
            return self.of_file(path);
        }
        let mut listing = String::new();
        // Whoever reads the folder reports its bad entries.
        for file in input::walk(path)?.files {
            let name = file.strip_prefix(path).unwrap_or(&file);
            listing += &format!("{}  {}\n", self.of_file(&file)?, name.display());
        }
        Ok(of_bytes(listing))
    }

    fn of_file(&self, path: &Path) -> Result<String> {
        let failed = |cause: io::Error| Error::reading(path, &cause);
        let name = fs::canonicalize(path).map_err(failed)?;
        let metadata = path.metadata().map_err(failed)?;
        let hash = || of_content(path).map_err(failed);
        // Each new hard link moves a file's change time, and every cell of a sweep makes one.
        #[cfg(unix)]
        if is_linked(&metadata) {
            let inode = format!("inode-{}", std::os::unix::fs::MetadataExt::ino(&metadata));
            return self.remembered(&inode, format!("{} {:?}\n", metadata.len(), metadata.modified().ok()), hash);
        }
        self.remembered(&of_bytes(name.as_os_str().as_encoded_bytes()), stamp(&metadata), hash)
    }

    /// What is stored under `name`, if it has this `stamp`, or else a new `hash`.
    fn remembered(&self, name: &str, stamp: String, hash: impl FnOnce() -> Result<String>) -> Result<String> {
        let entry = self.cache.as_ref().map(|cache| cache.join(name));
        let remembered = entry.as_ref().and_then(|entry| fs::read_to_string(entry).ok()).unwrap_or_default();
        if let Some(hash) = remembered.strip_prefix(&stamp) {
            return Ok(hash.to_owned());
        }
        let hash = hash()?;
        // A folder that cannot be written costs only time.
        _ = entry.map(|entry| output::write(&entry, stamp + &hash));
        Ok(hash)
    }
}

fn of_content(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 18];
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(hex(hasher))
}

fn stamp(metadata: &fs::Metadata) -> String {
    // The change time also moves when a copy keeps the old modification time.
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = ();
    format!("{} {:?} {changed:?}\n", metadata.len(), metadata.modified().ok())
}

/// Whether the file has another name, in a store or a run.
pub(crate) fn is_linked(_metadata: &fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::nlink(_metadata) > 1;
    #[cfg(not(unix))]
    false
}
