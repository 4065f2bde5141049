//! The one walk over a folder.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result};

/// Operating systems and file servers keep their bins, snapshots and thumbnails in these. The names are in lower case.
const SYSTEM_FOLDERS: [&str; 9] = [
    "@eadir",
    "@recycle",
    "@recently-snapshot",
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "system volume information",
    "__macosx",
    "lost+found",
];

/// What lies below a folder.
#[derive(Default)]
pub struct Walked {
    /// In order of name.
    pub files: Vec<PathBuf>,
    /// Each entry that could not be followed or read, with the reason.
    pub bad_entries: Vec<(PathBuf, String)>,
}

/// Whether a file or a folder of that name is hidden, or the system's own.
pub(super) fn is_passed_over(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.starts_with('.') || SYSTEM_FOLDERS.contains(&&*name)
}

/// `path` itself if it is no folder, or else every file below it. Hidden files and system folders are passed over.
pub fn walk(path: &Path) -> Result<Walked> {
    let failed = |cause: std::io::Error| Error::reading(path, &cause);
    if !path.metadata().map_err(failed)?.is_dir() {
        return Ok(Walked { files: vec![path.to_owned()], ..Walked::default() });
    }
    path.read_dir().map_err(failed)?;
    let is_wanted = |entry: &DirEntry| entry.depth() == 0 || !is_passed_over(entry.file_name());
    let mut walked = Walked::default();
    for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) if entry.file_type().is_file() => walked.files.push(entry.into_path()),
            Ok(entry) => {
                walked.bad_entries.push((entry.into_path(), "it is a pipe or a device, and no file".to_owned()))
            }
            Err(error) if error.path().and_then(Path::file_name).is_some_and(is_passed_over) => {}
            Err(error) => {
                let problem = error
                    .io_error()
                    .map_or_else(|| "it links to a folder above itself".to_owned(), ToString::to_string);
                walked.bad_entries.push((error.path().unwrap_or(path).to_owned(), problem));
            }
        }
    }
    Ok(walked)
}

/// The files of [`walk`], for a reader that must have them all. A bad entry is an error.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let Walked { files, bad_entries } = walk(path)?;
    match bad_entries.first() {
        Some((entry, problem)) => Err(Error::input(entry, format!("cannot read: {problem}"), "mend it, or remove it")),
        None => Ok(files),
    }
}
