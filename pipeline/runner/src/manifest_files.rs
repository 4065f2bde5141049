//! Which files of an output folder a manifest vouches for. No other file is ever replaced or deleted.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use mcnoc_schemas::Result;
use mcnoc_schemas::io::input;

use crate::Manifest;
use crate::hashes::Hashes;

impl Manifest {
    /// Adds the output `name` as it lies under `root`: its hash and, for a folder, that of each of its files.
    pub(crate) fn add_output(&mut self, root: &Path, name: &str, hashes: &Hashes) -> Result<()> {
        let path = root.join(name);
        self.outputs.insert(name.to_owned(), hashes.of_path(&path)?);
        if path.is_dir() {
            for file in input::files(&path)? {
                let below = file.strip_prefix(root).unwrap_or(&file).to_string_lossy().into_owned();
                self.files.insert(below, hashes.of_path(&file)?);
            }
        }
        Ok(())
    }

    /// The files under `root` that are still as this manifest's stage wrote them, and its links into a store.
    pub(crate) fn unaltered_files(&self, root: &Path, hashes: &Hashes) -> Vec<PathBuf> {
        let is_unaltered = |path: &Path, hash: &str| hashes.of_path(path).is_ok_and(|now| now == hash);
        let mut found = Vec::new();
        for (name, hash) in self.outputs.iter().filter(|(name, _)| stays_inside(name)) {
            let path = root.join(name);
            let listed = BTreeMap::from_iter(self.files.iter().filter(|(file, _)| Path::new(file).starts_with(name)));
            if path.is_symlink() && !path.exists() {
                found.push(path);
            } else if path.is_symlink() || !path.is_dir() {
                found.extend(is_unaltered(&path, hash).then_some(path));
            } else if listed.is_empty() {
                // The manifest has only the folder's hash. If that has changed, only the tables' names vouch for them.
                let is_intact = is_unaltered(&path, hash);
                let files = input::files(&path).unwrap_or_default();
                found.extend(files.into_iter().filter(|file| is_intact || is_a_part(file)));
            } else {
                let inside = listed.into_iter().filter(|(file, _)| stays_inside(file));
                let paths = inside.map(|(file, hash)| (root.join(file), hash));
                found.extend(paths.filter(|(path, hash)| is_unaltered(path, hash)).map(|(path, _)| path));
            }
        }
        found
    }
}

/// Whether a path from a file that anyone may have edited leads to something inside the folder that it is joined to.
pub(crate) fn stays_inside(name: &str) -> bool {
    !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}

fn is_a_part(file: &Path) -> bool {
    let number = file.file_name().and_then(|name| name.to_str()?.strip_prefix("part-")?.strip_suffix(".parquet"));
    number.is_some_and(|number| number.len() == 5 && number.parse::<u32>().is_ok())
}
