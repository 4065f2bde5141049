//! Keeps each finished batch of an evaluation, so that one which is stopped goes on where it was.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use mcnoc_runner::note_progress;
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A file with a line of JSON for each batch.
pub(super) struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// The journal at `path`, and the batches that it has. A line that was not finished is cut off, with all after it.
    pub(super) fn open<T: DeserializeOwned>(path: &Path) -> Result<(Self, Vec<T>)> {
        output::create_parent(path)?;
        let failed = |cause| Error::writing(path, cause);
        let file = File::options().read(true).append(true).create(true).open(path).map_err(failed)?;
        let mut reader = BufReader::new(&file);
        let mut batches = Vec::new();
        let mut whole_bytes = 0;
        loop {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).map_err(|cause| Error::reading(path, &cause))?;
            let Some(batch) = line.strip_suffix(b"\n").and_then(|json| serde_json::from_slice(json).ok()) else {
                break;
            };
            batches.push(batch);
            whole_bytes += line.len() as u64;
        }
        file.set_len(whole_bytes).map_err(failed)?;
        Ok((Self { path: path.to_owned(), file }, batches))
    }

    pub(super) fn add(&mut self, batch: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(batch).map_err(std::io::Error::from);
        let written = line.and_then(|line| self.file.write_all((line + "\n").as_bytes()));
        written.map(|()| note_progress()).map_err(|cause| Error::writing(&self.path, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_gives_way_to_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        std::fs::write(&path, "1\n2\n34").unwrap();
        let (mut journal, batches) = Journal::open::<u32>(&path).unwrap();
        assert_eq!(batches, [1, 2]);
        journal.add(&345).unwrap();
        assert_eq!(Journal::open::<u32>(&path).unwrap().1, [1, 2, 345]);
    }
}
