//! The stage runner: skips finished work, and publishes outputs whole or not at all.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Serialize;

use crate::digest::{self, Hashes};
use crate::manifest::FORMAT_VERSION;
use crate::{Counts, Error, Layout, Manifest, Result, Store, input, output, store};

/// A piece of work, with everything that its outputs depend on.
#[must_use]
pub struct Stage {
    out: PathBuf,
    name: String,
    revision: u32,
    inputs: Vec<(String, PathBuf)>,
    settings: BTreeMap<String, serde_json::Value>,
    outputs: Vec<String>,
}

/// Whether a stage had anything to do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    /// The work ran.
    Built,
    /// Inputs, settings and outputs all matched the manifest.
    UpToDate,
}

impl Stage {
    /// A stage that writes under `out`. Raise `revision` when a change to the code changes its outputs.
    pub fn new(out: &Path, name: &str, revision: u32) -> Self {
        Self {
            out: out.to_owned(),
            name: name.to_owned(),
            revision,
            inputs: Vec::new(),
            settings: BTreeMap::new(),
            outputs: Vec::new(),
        }
    }

    /// Declares a file or folder that the work reads. Its content counts, and its path does not.
    pub fn input(mut self, role: impl ToString, path: &Path) -> Self {
        self.inputs.push((role.to_string(), path.to_owned()));
        self
    }

    /// Declares data that is built into the program, such as a word list.
    pub fn built_in(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.setting(name, &digest::of_bytes(bytes))
    }

    /// Declares a setting, or a section of settings, that the work reads.
    pub fn setting(mut self, key: &str, value: &impl Serialize) -> Self {
        self.settings.insert(key.to_owned(), serde_json::json!(value));
        self
    }

    /// Declares a file or folder that the work writes, by its path under `out`.
    pub fn output(mut self, name: &str) -> Self {
        self.outputs.push(name.to_owned());
        self
    }

    /// Runs `work` unless the outputs are up to date. `work` writes each output under the
    /// folder that it is given, and they move into place only if it succeeds.
    pub fn run<E: From<Error>>(&self, work: impl FnOnce(&Path, &mut Counts) -> Result<(), E>) -> Result<Outcome, E> {
        let (store, manifest_path) = (Store::from_environment()?, Layout::new(&self.out).manifest(&self.name));
        let hashes = self.hashes(store.as_ref());
        let _lock = self.lock(&self.out, &self.name)?;
        let mut manifest = self.plan(&hashes)?;
        if self.finished(&manifest_path, &self.out, &manifest, &hashes).is_some() {
            eprintln!("{}: up to date", self.name);
            return Ok(Outcome::UpToDate);
        }
        let Some(store) = store else {
            self.build(&self.out, &mut manifest, &hashes, work)?;
            return Ok(output::write_json(&manifest_path, &manifest).map(|()| Outcome::Built)?);
        };

        let (entry, _lock) = (store.entry(&manifest), self.lock(store.folder(), &manifest.fingerprint())?);
        if let Some(done) = self.finished(&entry.join(Manifest::IN_STORE), &entry, &manifest, &hashes) {
            eprintln!("{}: shared with another run", self.name);
            manifest = done;
        } else {
            self.build(&entry, &mut manifest, &hashes, work)?;
            output::write_json(&entry.join(Manifest::IN_STORE), &manifest)?;
        }
        let staging = self.staging(&self.out)?;
        for name in &self.outputs {
            let link = staging.0.join("new").join(name);
            store::link(&entry.join(name), &link).map_err(|cause| Error::writing(&link, cause))?;
            staging.publish(name, &self.out)?;
        }
        Ok(output::write_json(&manifest_path, &manifest).map(|()| Outcome::Built)?)
    }

    /// Where long work may save its state. No work with other inputs or settings gets the same file.
    pub fn state_file(&self) -> Result<PathBuf> {
        let store = Store::from_environment()?;
        let name = self.plan(&self.hashes(store.as_ref()))?.fingerprint();
        Ok(store.as_ref().map_or(&*self.out, Store::folder).join(Layout::STATE).join("saved").join(name))
    }

    /// Records the inputs as they are now, for work that took up their changes while it ran.
    pub fn accept_inputs(&self) -> Result<()> {
        let (path, hashes) = (Layout::new(&self.out).manifest(&self.name), Hashes::under(&self.out));
        output::write_json(&path, &Manifest { inputs: self.plan(&hashes)?.inputs, ..Manifest::read(&path)? })
    }

    fn hashes(&self, store: Option<&Store>) -> Hashes {
        Hashes::under(store.map_or(&self.out, Store::folder))
    }

    fn staging(&self, root: &Path) -> Result<Staging> {
        let staging = Staging::create(root.join(Layout::STATE).join("staging").join(&self.name))?;
        self.outputs.iter().try_for_each(|name| output::create_parent(&staging.0.join("new").join(name)).map(drop))?;
        Ok(staging)
    }

    fn build<E: From<Error>>(
        &self,
        root: &Path,
        manifest: &mut Manifest,
        hashes: &Hashes,
        work: impl FnOnce(&Path, &mut Counts) -> Result<(), E>,
    ) -> Result<(), E> {
        let staging = self.staging(root)?;
        work(&staging.0.join("new"), &mut manifest.counts)?;
        for name in &self.outputs {
            staging.publish(name, root)?;
            manifest.outputs.insert(name.clone(), hashes.of_path(&root.join(name))?);
        }
        eprintln!("{}: {}", self.name, manifest.counts);
        Ok(())
    }

    /// Makes a second process on the same work wait, and then find it done.
    fn lock(&self, root: &Path, name: &str) -> Result<fs::File> {
        let path = root.join(Layout::STATE).join("locks").join(format!("{name}.lock"));
        output::lock(&path, || eprintln!("{}: waiting for another run in {}", self.name, root.display()))
    }

    fn plan(&self, hashes: &Hashes) -> Result<Manifest> {
        let inputs = self.inputs.iter().map(|(role, path)| Ok((role.clone(), hashes.of_path(path)?)));
        Ok(Manifest {
            format_version: FORMAT_VERSION,
            stage: self.name.clone(),
            revision: self.revision,
            inputs: inputs.collect::<Result<_>>()?,
            settings: self.settings.clone(),
            settings_hash: digest::of_bytes(serde_json::json!(self.settings).to_string()),
            outputs: BTreeMap::new(),
            counts: Counts::default(),
        })
    }

    /// The manifest at `path`, if it is of the planned work and its outputs under `root` are intact.
    fn finished(&self, path: &Path, root: &Path, planned: &Manifest, hashes: &Hashes) -> Option<Manifest> {
        Manifest::read(path).ok().filter(|done| {
            done.fingerprint() == planned.fingerprint()
                && self.outputs.iter().all(|name| done.outputs.contains_key(name))
                && done.is_intact(root, hashes)
        })
    }

    /// Removes the outputs and manifests of the parts of `stage` from number `count` on, which
    /// an earlier run with more input left behind.
    pub fn retire_parts(out: &Path, stage: &str, count: usize) -> Result<()> {
        let layout = Layout::new(out);
        let folder = layout.manifest(stage).with_extension("");
        let current: Vec<PathBuf> = (0..count).map(|index| layout.manifest(&Layout::part(stage, index))).collect();
        for path in input::files(&folder).unwrap_or_default() {
            if let (false, Ok(manifest)) = (current.contains(&path), Manifest::read(&path)) {
                for file in manifest.outputs.keys().map(|name| out.join(name)).chain([path]) {
                    match fs::remove_file(&file) {
                        Err(cause) if file.exists() => return Err(Error::writing(&file, cause)),
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }
}

/// A stage's scratch folder. Its name is fixed, so the next run clears what a killed one left.
struct Staging(PathBuf);

impl Staging {
    fn create(path: PathBuf) -> Result<Self> {
        if path.exists() {
            fs::remove_dir_all(&path).map_err(|cause| Error::writing(&path, cause))?;
        }
        fs::create_dir_all(&path).map_err(|cause| Error::writing(&path, cause))?;
        Ok(Self(path))
    }

    fn publish(&self, name: &str, out: &Path) -> Result<()> {
        let target = out.join(name);
        output::create_parent(&target)?;
        if target.is_dir() {
            let old = self.0.join("old").join(name);
            output::create_parent(&old)?;
            fs::rename(&target, old).map_err(|cause| Error::writing(&target, cause))?;
        }
        fs::rename(self.0.join("new").join(name), &target).map_err(|cause| Error::writing(&target, cause))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// One worker's share of a stage's parts, written `I/N` with `I` from 0 to `N - 1`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Share {
    rank: usize,
    workers: usize,
}

impl Share {
    /// Whether part `index` is this worker's.
    pub fn holds(self, index: usize) -> bool {
        index % self.workers == self.rank
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
        match numbers {
            Some((rank, workers)) if rank < workers => Ok(Self { rank, workers }),
            _ => Err("write I/N with I from 0 to N-1, such as 0/4".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(out: &Path, source: &Path, setting: u32) -> Result<Outcome> {
        let stage = Stage::new(out, "copy", 1).input("text", source).setting("n", &setting);
        stage.output("copies").run(|staging, _| {
            output::write(&staging.join("copies/a"), input::read_text(source)?)?;
            if setting == 0 { Err(Error::setting("n", "is 0", "raise it")) } else { Ok(()) }
        })
    }

    #[test]
    fn work_runs_again_only_when_an_input_a_setting_or_an_output_changes() {
        let dir = tempfile::tempdir().unwrap();
        let (out, source) = (dir.path().join("out"), dir.path().join("source"));
        output::write(&source, "one").unwrap();
        assert_eq!(copy(&out, &source, 1).unwrap(), Outcome::Built);
        assert_eq!(copy(&out, &source, 1).unwrap(), Outcome::UpToDate);
        output::write(&source, "one").unwrap();
        assert_eq!(copy(&out, &source, 1).unwrap(), Outcome::UpToDate);
        output::write(&source, "two").unwrap();
        assert_eq!(copy(&out, &source, 1).unwrap(), Outcome::Built);
        assert_eq!(copy(&out, &source, 2).unwrap(), Outcome::Built);
        output::write(&out.join("copies/a"), "bad").unwrap();
        assert_eq!(copy(&out, &source, 2).unwrap(), Outcome::Built);
        assert_eq!(input::read_text(&out.join("copies/a")).unwrap(), "two");
    }

    #[test]
    fn failed_work_leaves_the_last_good_output() {
        let dir = tempfile::tempdir().unwrap();
        let (out, source) = (dir.path().join("out"), dir.path().join("source"));
        output::write(&source, "good").unwrap();
        assert!(copy(&out, &source, 0).is_err());
        assert!(input::files(&out).unwrap().is_empty());
        copy(&out, &source, 1).unwrap();
        output::write(&source, "next").unwrap();
        assert!(copy(&out, &source, 0).is_err());
        assert_eq!(input::read_text(&out.join("copies/a")).unwrap(), "good");
    }

    #[test]
    fn retiring_removes_only_surplus_parts_that_a_stage_wrote() {
        let out = tempfile::tempdir().unwrap();
        for index in 0..3 {
            let (name, file) = (Layout::part("parts", index), Layout::part_file("parts", index));
            let stage = Stage::new(out.path(), &name, 1).output(&file);
            stage.run(|staging, _| output::write(&staging.join(&file), "x")).unwrap();
        }
        output::write(&out.path().join("parts/notes.txt"), "mine").unwrap();
        Stage::retire_parts(out.path(), "parts", 1).unwrap();
        let left = input::files(&out.path().join("parts")).unwrap();
        let names: Vec<_> = left.iter().map(|path| path.file_name().unwrap()).collect();
        assert_eq!(names, ["notes.txt", "part-00000.parquet"]);
    }

    #[test]
    fn shares_divide_the_parts() {
        let share: Share = "1/3".parse().unwrap();
        assert_eq!((0..7).filter(|&i| share.holds(i)).collect::<Vec<_>>(), [1, 4]);
        assert!(["3/3", "1/0", "2", "a/b"].iter().all(|text| text.parse::<Share>().is_err()));
    }
}
