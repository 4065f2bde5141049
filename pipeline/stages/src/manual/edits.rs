//! The user's changes to the manual. They are kept apart from it, so that they outlive every rebuild.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcnoc_runner::{Counts, Run};
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::table::ManualEntry;
use mcnoc_schemas::table::manual_sheet::{self as sheet, COLUMNS, Written};
use mcnoc_schemas::{ClassTable, Error, Layout, Result};

use super::{Key, key};

/// The source of a triplet that names no other.
pub(super) const USER: &str = "user";
const OTHER_COLUMNS: [&str; 2] = ["edit", "example"];

#[derive(Clone)]
pub(super) struct Edit {
    /// Whether `entry` is taken out, or else put in as it stands.
    pub(super) removes: bool,
    pub(super) entry: ManualEntry,
    /// The sentence that it was added for, if any.
    pub(super) example: String,
}

#[derive(Default)]
pub(super) struct Edits(pub(super) BTreeMap<Key, Edit>);

/// A row without a count or a source is one mention by the user.
pub(super) fn completed(mut entry: ManualEntry) -> ManualEntry {
    entry.count = entry.count.max(1);
    if entry.sources.is_empty() {
        entry.sources.push(USER.to_owned());
    }
    entry
}

impl Edits {
    pub(super) fn path(run: &Run) -> PathBuf {
        match &*run.config.manual.edits {
            "" => run.out.path(Layout::MANUAL_EDITS),
            named => named.into(),
        }
    }

    /// Keeps any other command that changes the file waiting, from this or another run, until the result is dropped.
    pub(super) fn lock(run: &Run) -> Result<std::fs::File> {
        output::lock_for_change(&Self::path(run))
    }

    /// The file, if there is one. One that `manual.edits` names must be there.
    pub(super) fn existing(run: &Run) -> Result<Option<PathBuf>> {
        match Self::path(run) {
            path if path.exists() => Ok(Some(path)),
            _ if run.config.manual.edits.is_empty() => Ok(None),
            path => Err(Error::input(&path, "manual.edits names it, and it does not exist", "correct the path")),
        }
    }

    pub(super) fn read(run: &Run, classes: &ClassTable) -> Result<Self> {
        let path = Self::path(run);
        let mut edits = Self::default();
        let rows = if path.exists() { sheet::read(&path, Some(classes), &OTHER_COLUMNS)? } else { Vec::new() };
        for Written { line, entry, mut others } in rows {
            let removes = match &*others[0].to_lowercase() {
                "" | "set" => false,
                "remove" => true,
                other => {
                    let error =
                        Error::input(&path, format!("the edit `{other}` is unknown"), "write `set` or `remove`");
                    return Err(error.at(format!("line {line}")));
                }
            };
            edits.insert(Edit { removes, entry: completed(entry), example: others.remove(1) });
        }
        Ok(edits)
    }

    pub(super) fn insert(&mut self, edit: Edit) {
        self.0.insert(key(&edit.entry), edit);
    }

    /// Replaces the file, and keeps the one before it under the ending `.old`.
    pub(super) fn write(&self, run: &Run) -> Result<()> {
        let path = Self::path(run);
        // An empty file would count among the manual's sources.
        if self.0.is_empty() && !path.exists() {
            return Ok(());
        }
        if let Ok(before) = std::fs::read(&path) {
            output::write(&path.with_added_extension("old"), before)?;
        }
        let row = |Edit { removes, entry, example }: &Edit| {
            [sheet::cells(entry), vec![if *removes { "remove" } else { "set" }.to_owned(), example.clone()]].concat()
        };
        output::write(
            &path,
            output::sheet(&[&COLUMNS[..], &OTHER_COLUMNS].concat(), self.0.values().map(row), Delimiter::Csv),
        )
    }

    pub(super) fn apply(&self, mut manual: Vec<ManualEntry>, counts: &mut Counts) -> Vec<ManualEntry> {
        if self.0.is_empty() {
            return manual;
        }
        let edited = manual.extract_if(.., |entry| self.0.contains_key(&key(entry)));
        counts.discard("triplets that an edit removes", edited.filter(|entry| self.0[&key(entry)].removes).count());
        let set = self.0.values().filter(|edit| !edit.removes).map(|edit| edit.entry.clone());
        counts.keep("edits", self.0.len());
        manual.extend(set);
        manual.sort_by_cached_key(key);
        manual
    }
}
