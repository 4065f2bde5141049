//! The list of the files that mcnoc wrote into a folder outside any stage, such as a sweep's logs and charts.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Layout, Result};

use crate::manifest_files::stays_inside;

fn ledger_file(folder: &Path) -> PathBuf {
    folder.join(Layout::STATE).join("written.txt")
}

/// Notes that `files`, which lie in `folder` or below it, are mcnoc's to delete.
pub fn note_written(folder: &Path, files: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    let known = written(folder);
    let new = files.into_iter().filter(|file| !known.contains(file));
    let lines =
        String::from_iter(new.filter_map(|file| Some(format!("{}\n", file.strip_prefix(folder).ok()?.to_str()?))));
    let path = ledger_file(folder);
    output::create_parent(&path)?;
    let appended = fs::File::options().create(true).append(true).open(&path);
    appended.and_then(|mut file| file.write_all(lines.as_bytes())).map_err(|cause| Error::writing(&path, cause))
}

/// The files that have been noted in `folder`, whether they are still there or not.
pub(crate) fn written(folder: &Path) -> BTreeSet<PathBuf> {
    let text = fs::read_to_string(ledger_file(folder)).unwrap_or_default();
    text.lines().filter(|name| stays_inside(name)).map(|name| folder.join(name)).collect()
}
