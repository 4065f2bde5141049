//! Writes small files whole or not at all.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tracing::info;

use crate::{Error, Result};

/// A spreadsheet runs a cell that starts with one of these, unless an apostrophe stands before it.
const FORMULA_STARTS: [char; 5] = ['=', '+', '-', '@', '\''];

/// Links that go on for longer are a loop.
const MOST_LINKS: usize = 40;

/// What stands between cells.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Delimiter {
    /// Commas
    Csv,
    /// Tabs
    Tsv,
}

/// Creates the folder that will hold `path`, and returns it.
pub fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let parent = parent.unwrap_or(Path::new("."));
    fs::create_dir_all(parent).map_err(|cause| Error::writing(parent, cause))?;
    Ok(parent)
}

/// The file that `path` leads to, through any links. It need not exist.
pub fn link_target(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS).last().unwrap_or_default()
}

/// Writes `bytes` under a temporary name beside the file that `path` leads to, and renames. A FIFO or a device is
/// written into.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let failed = |cause| Error::writing(path, cause);
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        return fs::write(path, bytes).map_err(failed);
    }
    let target = link_target(path);
    let parent = create_parent(&target)?;
    let attempt = || -> io::Result<()> {
        // Made with the usual permissions: a temporary file's own are private to its owner.
        let mut file = tempfile::Builder::new().make_in(parent, |name| fs::File::create_new(name))?;
        file.write_all(bytes.as_ref())?;
        // A file that a group shares stays shared. Some file systems have no permissions.
        _ = existing.map(|metadata| file.as_file().set_permissions(metadata.permissions()));
        file.persist(&target)?;
        Ok(())
    };
    attempt().map_err(failed)
}

/// Locks the file at `path` until the result is dropped. It calls `waiting` first if another process has the lock.
/// Some network file systems have no locks, and there it guards nothing.
pub fn lock(path: &Path, waiting: impl FnOnce()) -> Result<fs::File> {
    create_parent(path)?;
    let file = fs::File::create(path).map_err(|cause| Error::writing(path, cause))?;
    if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        waiting();
        file.lock().map_err(|cause| Error::writing(path, cause))?;
    }
    Ok(file)
}

/// Keeps any other process that would read, change and write the file at `path` waiting, until the result is dropped.
/// The lock is a hidden file beside it, since the file itself is replaced.
pub fn lock_for_change(path: &Path) -> Result<fs::File> {
    let path = link_target(path);
    let name = format!(".{}.lock", path.file_name().unwrap_or_default().display());
    lock(&path.with_file_name(name), || info!("waiting for another change of {}", path.display()))
}

/// Writes `text` and a line break to standard output, where `println!` would panic on a closed pipe.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{text}").map_err(Error::printing)
}

/// Writes `value` as indented JSON.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).map_err(|cause| Error::writing(path, cause))?;
    write(path, text + "\n")
}

/// Writes one line of JSON for each of `values`.
pub fn write_json_lines<T: Serialize>(path: &Path, values: impl IntoIterator<Item = T>) -> Result<()> {
    let mut text = Vec::new();
    for value in values {
        serde_json::to_writer(&mut text, &value).map_err(|cause| Error::writing(path, cause))?;
        text.push(b'\n');
    }
    write(path, text)
}

/// The text of a `cell` that [`sheet`] wrote.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}

/// A sheet in which no cell is a formula. Each row must be as wide as `header`.
pub fn sheet(header: &[&str], rows: impl Iterator<Item = Vec<String>>, delimiter: Delimiter) -> String {
    let attempt = || -> io::Result<Vec<u8>> {
        let delimiter = if delimiter == Delimiter::Tsv { b'\t' } else { b',' };
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(header)?;
        for row in rows {
            writer.write_record(row.into_iter().map(|cell| {
                if cell.starts_with(FORMULA_STARTS) && cell.parse::<f64>().is_err() { format!("'{cell}") } else { cell }
            }))?;
        }
        writer.into_inner().map_err(csv::IntoInnerError::into_error)
    };
    String::from_utf8_lossy(&attempt().expect("rows as wide as their header are written to memory")).into_owned()
}
