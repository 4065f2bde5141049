//! `mcnoc-manual evidence`: a table from each triplet of the manual to its sentences.

use std::collections::HashMap;
use std::path::Path;

use mcnoc_runner::Run;
use mcnoc_schemas::config::Control;
use mcnoc_schemas::io::{Reads, input};
use mcnoc_schemas::table::{self, Evidence, ManualEntry, Reader, Triplet};
use mcnoc_schemas::{ClassTable, Error, Layout, Result};
use tracing::info;

use super::edits::{Edits, USER};
use super::select::written;
use super::{Key, count, key};
use crate::classes;

/// Writes that table to `path`. It has the manual's own names, and its counts add up to the manual's.
pub fn evidence(run: &Run, path: &Path) -> Result<()> {
    if input::kind(path) != "parquet" {
        return Err(Error::setting("FILE", format!("{} would be Parquet", path.display()), "end it in .parquet"));
    }
    if run.config.manual.control == Control::Shuffled {
        let problem = "no sentence says the triplets of a shuffled manual";
        return Err(Error::setting("manual.control", problem, "build the true manual"));
    }
    let reads = Reads::watch();
    let classes = classes::read(run)?;
    let manual_file = run.out.existing(Layout::MANUAL, "manual")?;
    let manual: Vec<ManualEntry> = table::read(&manual_file)?;
    let entries = HashMap::from_iter(manual.iter().map(|entry| (key(entry), entry)));
    let edits = Edits::read(run, &classes)?;
    let mut said = HashMap::<Key, u64>::new();
    each_mention(run, &classes, &entries, |key, _| {
        *said.entry(key).or_default() += 1;
        Ok(())
    })?;
    let is_stale =
        |entry: &ManualEntry| !edits.0.contains_key(&key(entry)) && said.get(&key(entry)) != Some(&entry.count);
    if manual.iter().any(is_stale) {
        return Err(Error::input(&manual_file, "the parsed sentences do not add up to it", "run `make manual`"));
    }
    super::refuse_to_replace(&reads, run, path)?;

    // An edit that lowers a count does not say which sentences it doubts, so it stands for them all.
    said.retain(|key, count| *count <= entries[key].count);
    let mut rows = 0;
    table::write_whole(path, |writer| {
        let mut push = |[subject, relation, object]: Key, row: Evidence| {
            rows += 1;
            writer.push(Evidence { subject, relation, object, ..row })
        };
        each_mention(run, &classes, &entries, |key, Triplet { sentence, source, origin, image_id, .. }| {
            let row = Evidence { count: 1, sentence, source, origin, image_id, ..Evidence::default() };
            if said.contains_key(&key) { push(key, row) } else { Ok(()) }
        })?;
        for (key, edit) in &edits.0 {
            if let Some(count @ 1..) = entries.get(key).map(|entry| entry.count - said.get(key).unwrap_or(&0)) {
                let sentence = edit.example.clone();
                let origin = Layout::MANUAL_EDITS.to_owned();
                push(
                    key.clone(),
                    Evidence { count, sentence, source: USER.to_owned(), origin, ..Evidence::default() },
                )?;
            }
        }
        Ok(())
    })?;
    info!("{}: {rows} rows for {} triplets", path.display(), manual.len());
    Ok(())
}

/// Hands `visit` each parsed triplet that counts for one of `entries`.
fn each_mention(
    run: &Run,
    classes: &ClassTable,
    entries: &HashMap<Key, &ManualEntry>,
    mut visit: impl FnMut(Key, Triplet) -> Result<()>,
) -> Result<()> {
    for part in count::tables(run)? {
        for triplet in Reader::<Triplet>::open(&part)?.rows() {
            let triplet = triplet?;
            let Some([subject, object]) = count::fold(classes, &triplet) else { continue };
            let relation = written(&run.config, triplet.relation.clone());
            let key = [classes[subject].name.clone(), relation, classes[object].name.clone()];
            if entries.get(&key).is_some_and(|entry| entry.sources.contains(&triplet.source)) {
                visit(key, triplet)?;
            }
        }
    }
    Ok(())
}
