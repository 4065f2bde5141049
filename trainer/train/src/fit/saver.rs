//! Keeps training's state on disk: written while training goes on, safe from a power cut, and with the one before it.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use mcnoc_model::{Checkpoint, Storage};
use mcnoc_runner::note_progress;
use mcnoc_schemas::{Error, Result};

pub(super) struct Saver {
    path: PathBuf,
    writing: Cell<Option<JoinHandle<Result<()>>>>,
}

impl Saver {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), writing: Cell::new(None) }
    }

    /// The files that may hold a state, the latest first.
    pub(super) fn files(&self) -> [PathBuf; 2] {
        [self.path.clone(), self.path.with_added_extension("previous")]
    }

    /// It waits for the save before, and reports that one's failure.
    pub(super) fn start(&self, state: Checkpoint) -> Result<()> {
        self.wait()?;
        let [latest, previous] = self.files();
        self.writing.set(Some(thread::spawn(move || {
            let new = latest.with_added_extension("new");
            state.write(&new, Storage::Float32)?;
            rotate(&new, &latest, &previous).map(|()| note_progress()).map_err(|cause| Error::writing(&latest, cause))
        })));
        Ok(())
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.writing
            .take()
            .map_or(Ok(()), |writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Once the stage's outputs are in place.
    pub(super) fn discard(&self) {
        self.files().iter().for_each(|file| _ = fs::remove_file(file));
    }
}

/// A run that fails still leaves its last state whole.
impl Drop for Saver {
    fn drop(&mut self) {
        _ = self.writing.take().map(JoinHandle::join);
    }
}

/// At every moment, one of `latest` and `previous` is a state that has reached the disk.
fn rotate(new: &Path, latest: &Path, previous: &Path) -> std::io::Result<()> {
    File::options().append(true).open(new)?.sync_all()?;
    if latest.exists() {
        fs::rename(latest, previous)?;
    }
    fs::rename(new, latest)?;
    // Not every system lets a folder be opened or synced.
    _ = latest.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(())
}
