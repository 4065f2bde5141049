//! Remembers every file that a command reads, so that one check keeps its outputs from replacing any of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

struct Registry {
    watchers: usize,
    files: BTreeSet<PathBuf>,
}

/// It belongs to the process, since photos and weights are read from many threads.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry { watchers: 0, files: BTreeSet::new() });

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes that the file at `path`, or the archive that holds it, is an input. Every reader of files calls this.
pub fn note_read(path: &Path) {
    if registry().watchers > 0
        && let Some(file) = path.ancestors().find(|outer| outer.is_file()).and_then(|file| file.canonicalize().ok())
    {
        registry().files.insert(file);
    }
}

/// While one of these lives, the files that the process reads are remembered.
#[must_use]
pub struct Reads(());

impl Reads {
    /// Starts to remember.
    pub fn watch() -> Self {
        registry().watchers += 1;
        Self(())
    }

    /// Fails if writing `output` would destroy a file that has been read, under whatever name or link.
    pub fn refuse_to_replace(&self, output: &Path) -> Result<()> {
        if output.canonicalize().is_ok_and(|file| registry().files.contains(&file)) {
            return Err(Error::input(output, "this is an input too, and would be lost", "write to another file"));
        }
        Ok(())
    }
}

impl Drop for Reads {
    fn drop(&mut self) {
        let mut registry = registry();
        registry.watchers -= 1;
        if registry.watchers == 0 {
            registry.files.clear();
        }
    }
}
