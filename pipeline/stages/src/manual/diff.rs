//! `mcnoc-manual diff`: what one manual has that another lacks.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_schemas::table::ManualEntry;
use mcnoc_schemas::table::manual_sheet;
use mcnoc_schemas::{Layout, Result};

use super::{Key, key};

/// Compares two manuals, each a Parquet, CSV or TSV file, or the `OUT` folder that holds one.
pub fn diff(old: &Path, new: &Path) -> Result<String> {
    Ok(describe(&read(old)?, &read(new)?))
}

fn read(path: &Path) -> Result<Vec<ManualEntry>> {
    let file = if path.is_dir() { Layout::new(path).existing(Layout::MANUAL, "manual")? } else { path.to_owned() };
    manual_sheet::read_any(&file, None)
}

/// A line that sums up the differences, and then one for each triplet that differs. A count of 0 is unknown.
pub(super) fn describe(old: &[ManualEntry], new: &[ManualEntry]) -> String {
    let mut counts: BTreeMap<Key, [Option<u64>; 2]> = BTreeMap::new();
    for (side, manual) in [old, new].into_iter().enumerate() {
        manual.iter().for_each(|entry| counts.entry(key(entry)).or_default()[side] = Some(entry.count));
    }
    let mut text = String::new();
    let mut tally = [0; 3];
    for (key, counts) in &counts {
        let (kind, count) = match *counts {
            [None, Some(count)] => (0, count.to_string()),
            [Some(count), None] => (1, count.to_string()),
            [Some(old @ 1..), Some(new @ 1..)] if old != new => (2, format!("{old} → {new}")),
            _ => continue,
        };
        tally[kind] += 1;
        text += format!("\n{} ⟨{}⟩ {}", ["+", "-", "~"][kind], key.join(", "), if count == "0" { "" } else { &count })
            .trim_end();
    }
    let [added, removed, recounted] = tally;
    let changed = tally.iter().sum::<usize>();
    format!(
        "{added} added, {removed} removed, {recounted} with another count, {} the same{text}",
        counts.len() - changed
    )
}
