//! Remembers which sheets hold nothing that a manual lacks, so that an export replaces no others.

use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input::Sheet;
use mcnoc_schemas::io::{output, sha256};
use mcnoc_schemas::table::ManualEntry;
use mcnoc_schemas::table::manual_sheet::{self, COLUMNS};
use mcnoc_schemas::{Error, Layout, Result, cache_folder};

/// The file that vouches for a sheet with the content of `path`. It lies in the cache, since runs may take turns at one sheet.
fn mark_of(path: &Path) -> Option<PathBuf> {
    let bytes = std::fs::read(Some(path).filter(|path| path.is_file())?).ok()?;
    Some(cache_folder().ok()?.join(Layout::STATE).join("sheets").join(sha256(bytes)))
}

/// A column of the user's own notes is never imported.
fn has_only_a_manuals_columns(path: &Path) -> bool {
    let is_known = |name: &String| name.is_empty() || COLUMNS.contains(&name.as_str());
    Sheet::open(path, &[&COLUMNS[..1]]).is_ok_and(|sheet| sheet.header().iter().all(is_known))
}

/// Notes that the sheet at `path` has just been imported.
pub(super) fn remember(path: &Path) {
    if path.is_file() && has_only_a_manuals_columns(path) {
        remember_export(path);
    }
}

/// Notes that the file at `path` has just been exported.
pub(super) fn remember_export(path: &Path) {
    _ = mark_of(path).map(|mark| output::write(&mark, ""));
}

/// Fails unless the file at `path`, if there is one, was exported or imported as it is, or says what `manual` says.
pub(super) fn require_nothing_new(path: &Path, manual: &[ManualEntry]) -> Result<()> {
    if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        || mark_of(path).is_some_and(|mark| mark.exists())
    {
        return Ok(());
    }
    let says_the_same = |rows: Vec<manual_sheet::Written>| rows.iter().map(|row| &row.entry).eq(manual);
    if has_only_a_manuals_columns(path) && manual_sheet::read(path, None, &[]).is_ok_and(says_the_same) {
        return Ok(());
    }
    let remedy = "import it first, export to another file, or add --overwrite";
    Err(Error::input(path, "it may hold edits or notes that were never imported", remedy))
}
