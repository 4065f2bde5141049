//! The record that a stage leaves when it has finished.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::{input, json};
use mcnoc_schemas::{Error, Layout, Result};
use serde::{Deserialize, Serialize};

use crate::hashes::Hashes;

pub(crate) const FORMAT_VERSION: u32 = 1;

/// What a stage read, how it was set, and what it wrote. It holds no time and no outside path,
/// so equal work gives equal bytes.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub struct Manifest {
    /// The version of this layout.
    pub format_version: u32,
    /// The stage's name.
    pub stage: String,
    /// The version of the stage's method. A new one makes old outputs stale.
    pub revision: u32,
    /// SHA-256 of each input, by its role.
    pub inputs: BTreeMap<String, String>,
    /// The settings that the outputs depend on.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// SHA-256 of `settings`.
    pub settings_hash: String,
    /// SHA-256 of each output, by its path under `OUT`.
    pub outputs: BTreeMap<String, String>,
    /// SHA-256 of each file in the outputs that are folders, by its path under `OUT`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// What was kept and dropped.
    pub counts: Counts,
}

impl Manifest {
    pub(crate) const IN_STORE: &str = "manifest.json";

    /// Reads a manifest, and refuses one from a newer release.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let Versioned { format_version } = json::read(path, "a manifest")?;
        if format_version > FORMAT_VERSION {
            let problem = format!("manifest version {format_version} is newer than this release");
            return Err(Error::input(path, problem, "upgrade mcnoc"));
        }
        json::read(path, "a manifest")
    }

    /// Each readable manifest of the run in `out`, with its path.
    pub(crate) fn all_in(out: &Path) -> Vec<(PathBuf, Self)> {
        let paths = input::files(&out.join(Layout::MANIFESTS)).unwrap_or_default();
        paths.into_iter().filter_map(|path| Self::read(&path).ok().map(|manifest| (path, manifest))).collect()
    }

    /// A hash that is equal for any two runs of a stage that must give the same outputs.
    pub(crate) fn fingerprint(&self) -> String {
        let identity = serde_json::json!([self.revision, self.inputs, self.settings_hash]).to_string();
        format!("{}-{}", self.stage.replace('/', "-"), &mcnoc_schemas::io::digest::of_bytes(identity)[..20])
    }

    /// Why the work that `done` records does not serve for this.
    pub(crate) fn change_from(&self, done: &Self) -> String {
        let mut changes = Vec::from_iter((self.revision != done.revision).then(|| "its method".to_owned()));
        for (key, value) in &self.settings {
            let before = done.settings.get(key).unwrap_or_default();
            match value.as_object() {
                Some(section) => changes.extend(
                    section
                        .iter()
                        .filter(|&(leaf, value)| before.get(leaf) != Some(value))
                        .map(|(leaf, _)| format!("`{key}.{leaf}`")),
                ),
                None => changes.extend((value != before).then(|| format!("`{key}`"))),
            }
        }
        let roles = BTreeSet::from_iter(self.inputs.keys().chain(done.inputs.keys()));
        let changed = roles.into_iter().filter(|&role| self.inputs.get(role) != done.inputs.get(role));
        changes.extend(changed.map(|role| format!("the input {role}")));
        if changes.is_empty() { "an output is missing or altered".to_owned() } else { changes.join(", ") + " changed" }
    }

    pub(crate) fn is_intact(&self, out: &Path, hashes: &Hashes) -> bool {
        self.outputs.iter().all(|(name, hash)| hashes.of_path(&out.join(name)).is_ok_and(|now| now == *hash))
    }

    /// The outputs under `out` that are gone or differ from their hashes. Every byte is read anew.
    pub fn changed_outputs(&self, out: &Path) -> Vec<&str> {
        let is_changed = |(name, hash): &(&String, &String)| {
            !Hashes { cache: None }.of_path(&out.join(name)).is_ok_and(|now| now == **hash)
        };
        self.outputs.iter().filter(is_changed).map(|(name, _)| name.as_str()).collect()
    }
}

/// How many things a stage kept, by kind, and dropped, by reason.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Counts {
    /// Counts by kind.
    pub kept: BTreeMap<String, u64>,
    /// Counts by reason.
    pub dropped: BTreeMap<String, u64>,
}

impl Counts {
    /// Counts `number` things of `kind` as kept.
    pub fn keep(&mut self, kind: &str, number: usize) {
        add(&mut self.kept, kind, number);
    }

    /// Counts `number` things as dropped for `reason`.
    pub fn discard(&mut self, reason: &str, number: usize) {
        if number > 0 {
            add(&mut self.dropped, reason, number);
        }
    }
}

fn add(counts: &mut BTreeMap<String, u64>, name: &str, number: usize) {
    match counts.get_mut(name) {
        Some(count) => *count += number as u64,
        None => drop(counts.insert(name.to_owned(), number as u64)),
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kept: Vec<String> = self.kept.iter().map(|(kind, n)| format!("{n} {kind}")).collect();
        f.write_str(&kept.join(", "))?;
        self.dropped.iter().try_for_each(|(reason, n)| write!(f, "\n  dropped {n} {reason}"))
    }
}
