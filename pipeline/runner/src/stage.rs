//! The stage runner: skips finished work, and publishes outputs whole or not at all.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{digest, input, output};
use mcnoc_schemas::{Error, Layout, Result};
use serde::Serialize;
use tracing::{debug, info};

use crate::hashes::Hashes;
use crate::manifest::FORMAT_VERSION;
use crate::publish::Staging;
use crate::{Counts, Manifest, Store, is_planning, store};

/// Says that work has been saved which a second try would not repeat. It makes the file that `MCNOC_PROGRESS` names, if
/// any, by which a Slurm job that ran out of time knows whether it is worth another.
pub fn note_progress() {
    if let Some(path) = std::env::var_os("MCNOC_PROGRESS") {
        _ = fs::File::create(path);
    }
}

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

    /// Declares an [`input`](Self::input), if there is a `path`.
    pub fn optional_input(self, role: impl ToString, path: Option<&Path>) -> Self {
        match path {
            Some(path) => self.input(role, path),
            None => self,
        }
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

    /// Declares the columns that captions are read by, if the run has chosen any.
    pub fn caption_columns(self, config: &mcnoc_schemas::Config) -> Self {
        let settings = &config.captions;
        let is_chosen = !settings.image_column.is_empty() || !settings.caption_column.is_empty();
        if is_chosen { self.setting("captions", settings) } else { self }
    }

    /// Declares a file or folder that the work writes, by its path under `out`.
    pub fn output(mut self, name: &str) -> Self {
        self.outputs.push(name.to_owned());
        self
    }

    /// Runs `work` unless the outputs are up to date. `work` writes each output under the
    /// folder that it is given, and they move into place only if it succeeds.
    pub fn run<E: From<Error>>(&self, work: impl FnOnce(&Path, &mut Counts) -> Result<(), E>) -> Result<Outcome, E> {
        let store = Store::from_environment()?;
        let manifest_path = Layout::new(&self.out).manifest(&self.name);
        let hashes = self.hashes(store.as_ref());
        let _lock = (!is_planning()).then(|| self.lock(&self.out, &self.name)).transpose()?;
        self.outputs.iter().try_for_each(|name| self.refuse_inputs_in(name))?;
        let mut manifest = self.plan(&hashes)?;
        // A cell that links into its store by name could not be copied elsewhere.
        let relinks =
            store.is_some() && !is_planning() && self.outputs.iter().any(|name| self.out.join(name).is_symlink());
        if !relinks && self.finished(&manifest_path, &self.out, &manifest, &hashes).is_some() {
            info!("{}: up to date", self.name);
            return Ok(Outcome::UpToDate);
        }
        let reason = || match Manifest::read(&manifest_path) {
            Ok(done) => manifest.change_from(&done),
            Err(_) => "it has not run".to_owned(),
        };
        if is_planning() {
            return Err(Error::WouldRun { stage: self.name.clone(), reason: reason() }.into());
        }
        debug!("{}: runs, since {}", self.name, reason());
        let Some(store) = store else {
            self.build(&self.out, &manifest_path, &mut manifest, &hashes, work)?;
            return Ok(output::write_json(&manifest_path, &manifest).map(|()| Outcome::Built)?);
        };

        let entry = store.entry(&manifest);
        let _lock = self.lock(store.folder(), &manifest.fingerprint())?;
        if let Some(done) = self.finished(&entry.join(Manifest::IN_STORE), &entry, &manifest, &hashes) {
            info!("{}: shared with another run", self.name);
            manifest = done;
        } else {
            self.build(&entry, &entry.join(Manifest::IN_STORE), &mut manifest, &hashes, work)?;
            output::write_json(&entry.join(Manifest::IN_STORE), &manifest)?;
        }
        store.register(&self.out)?;
        let staging = self.staging(&self.out)?;
        let replaceable = replaceable(&manifest_path, &self.out, &hashes);
        for name in &self.outputs {
            store::link_files(&entry.join(name), &staging.new_outputs().join(name))?;
            staging.publish(name, &self.out, &replaceable)?;
        }
        Ok(output::write_json(&manifest_path, &manifest).map(|()| Outcome::Built)?)
    }

    /// Fails if one of its inputs is the file or folder `name` under `out`, or lies in it, and so would be replaced.
    pub fn refuse_inputs_in(&self, name: &str) -> Result<()> {
        let output = self.out.join(name);
        let Some(output) = output.canonicalize().ok().filter(|_| !output.is_symlink()) else { return Ok(()) };
        match self.inputs.iter().find(|(_, path)| path.canonicalize().is_ok_and(|path| path.starts_with(&output))) {
            Some((role, path)) => {
                let problem = format!("this run reads it as `{role}`, and would replace it with its own `{name}`");
                Err(Error::input(path, problem, "copy it out of the output folder, or choose another OUT"))
            }
            None => Ok(()),
        }
    }

    /// Whether [`run`](Self::run) would find its outputs built, here or in the store.
    pub fn is_built(&self) -> Result<bool> {
        let store = Store::from_environment()?;
        let hashes = self.hashes(store.as_ref());
        let manifest = self.plan(&hashes)?;
        let is_in = |path: &Path, root: &Path| self.finished(path, root, &manifest, &hashes).is_some();
        let entry = store.map(|store| store.entry(&manifest));
        Ok(is_in(&Layout::new(&self.out).manifest(&self.name), &self.out)
            || entry.is_some_and(|entry| is_in(&entry.join(Manifest::IN_STORE), &entry)))
    }

    /// Its inputs' hashes and its settings, as its manifest would have them.
    pub fn planned(&self) -> Result<Manifest> {
        self.plan(&self.hashes(Store::from_environment()?.as_ref()))
    }

    /// Where long work may save its state. No work with other inputs or settings gets the same file.
    pub fn state_file(&self) -> Result<PathBuf> {
        let store = Store::from_environment()?;
        let name = self.planned()?.fingerprint();
        Ok(store.as_ref().map_or(&*self.out, Store::folder).join(Layout::STATE).join("saved").join(name))
    }

    /// Records the inputs as they are now, for work that took up their changes while it ran.
    pub fn accept_inputs(&self) -> Result<()> {
        let path = Layout::new(&self.out).manifest(&self.name);
        let hashes = Hashes::under(&self.out);
        output::write_json(&path, &Manifest { inputs: self.plan(&hashes)?.inputs, ..Manifest::read(&path)? })
    }

    fn hashes(&self, store: Option<&Store>) -> Hashes {
        let root = store.map_or(&*self.out, Store::folder);
        if is_planning() && !root.exists() { Hashes { cache: None } } else { Hashes::under(root) }
    }

    fn staging(&self, root: &Path) -> Result<Staging> {
        let staging = Staging::create(root.join(Layout::STATE).join("staging").join(&self.name))?;
        self.outputs.iter().try_for_each(|name| output::create_parent(&staging.new_outputs().join(name)).map(drop))?;
        Ok(staging)
    }

    fn build<E: From<Error>>(
        &self,
        root: &Path,
        last_manifest: &Path,
        manifest: &mut Manifest,
        hashes: &Hashes,
        work: impl FnOnce(&Path, &mut Counts) -> Result<(), E>,
    ) -> Result<(), E> {
        let staging = self.staging(root)?;
        work(&staging.new_outputs(), &mut manifest.counts)?;
        mcnoc_schemas::fault::require_no_fault()?;
        let replaceable = replaceable(last_manifest, root, hashes);
        for name in &self.outputs {
            staging.publish(name, root, &replaceable)?;
            manifest.add_output(root, name, hashes)?;
        }
        info!("{}: {}", self.name, manifest.counts);
        note_progress();
        Ok(())
    }

    /// Makes a second process on the same work wait, and then find it done.
    fn lock(&self, root: &Path, name: &str) -> Result<fs::File> {
        let path = root.join(Layout::STATE).join("locks").join(format!("{name}.lock"));
        output::lock(&path, || info!("{}: waiting for another run in {}", self.name, root.display()))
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
            files: BTreeMap::new(),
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
        for path in input::files(&folder).unwrap_or_default().into_iter().filter(|_| !is_planning()) {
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

/// The files under `root` that the manifest at `path` vouches for.
fn replaceable(path: &Path, root: &Path, hashes: &Hashes) -> HashSet<PathBuf> {
    Manifest::read(path).map(|last| HashSet::from_iter(last.unaltered_files(root, hashes))).unwrap_or_default()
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
        let out = dir.path().join("out");
        let source = dir.path().join("source");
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
        assert_eq!(input::read_text(&out.join("set-aside/copies/a")).unwrap(), "bad");
        let message = copy(&out, &out.join("copies/a"), 2).unwrap_err().to_string();
        assert!(message.contains("would replace it"), "{message}");
    }

    #[test]
    fn failed_work_leaves_the_last_good_output() {
        let dir = tempfile::tempdir().unwrap();
        let out = dir.path().join("out");
        let source = dir.path().join("source");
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
            let name = Layout::part("parts", index);
            let file = Layout::part_file("parts", index);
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
    fn a_users_own_file_in_an_output_folder_is_set_aside() {
        let dir = tempfile::tempdir().unwrap();
        let out = dir.path().join("out");
        let source = dir.path().join("source");
        output::write(&source, "one").unwrap();
        for (setting, kept) in [(1, "copies/notes/.mine"), (2, "copies/notes/.mine.2")] {
            output::write(&out.join("copies/notes/.mine"), kept).unwrap();
            copy(&out, &source, setting).unwrap();
            assert_eq!(input::read_text(&out.join("set-aside").join(kept)).unwrap(), kept);
        }
        assert!(!out.join("set-aside/copies/a").exists());
    }
}
