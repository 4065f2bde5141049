//! `mcnoc clean`.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::DecimalBytes;
use mcnoc_runner::{Removal, RunArgs, built_in};
use mcnoc_schemas::Layout;
use mcnoc_schemas::io::{input, output};

/// The files that are named among those that stay.
const KEPT_SHOWN: usize = 10;

/// Removes what was built in the run's output folder, and says what went and what stays. A dry run only says it.
pub fn run(arguments: &RunArgs, is_a_dry_run: bool) -> Result<()> {
    let out = arguments.out_folder();
    let removal = built_in(&out)?;
    let (remove, keep) = if is_a_dry_run { ("would remove", "would keep") } else { ("removed", "kept") };
    let mut lines = Vec::new();
    if is_a_dry_run {
        lines.extend(removal.files().map(|(file, _)| format!("{remove} {}", file.display())));
    }
    for (part, (files, bytes)) in totals_by_part(&removal, &out) {
        let files = if files == 1 { "1 file".to_owned() } else { format!("{files} files") };
        lines.push(format!("{remove} {}: {files}, {}", part.display(), DecimalBytes(bytes)));
    }
    if lines.is_empty() {
        lines.push(format!("{} holds nothing that was built.", out.display()));
    }
    let removed = HashSet::<&Path>::from_iter(removal.files().map(|(file, _)| file));
    let mut kept = input::files(&out).unwrap_or_default();
    kept.retain(|file| !removed.contains(file.as_path()));
    lines.extend(kept.iter().take(KEPT_SHOWN).map(|file| format!("{keep} {}", file.display())));
    if kept.len() > KEPT_SHOWN {
        lines.push(format!("{keep} {} more files", kept.len() - KEPT_SHOWN));
    }
    if !is_a_dry_run {
        removal.carry_out(&out)?;
    }
    Ok(output::print(lines.join("\n"))?)
}

/// The number and the size of the files in each sweep, and in each other file or folder directly under `out`.
fn totals_by_part(removal: &Removal, out: &Path) -> BTreeMap<PathBuf, (usize, u64)> {
    let mut totals = BTreeMap::<PathBuf, (usize, u64)>::new();
    for (file, size) in removal.files() {
        let below = file.strip_prefix(out).unwrap_or(file);
        let depth = if below.starts_with(Layout::SWEEPS) { 2 } else { 1 };
        let (files, bytes) = totals.entry(out.join(PathBuf::from_iter(below.iter().take(depth)))).or_default();
        *files += 1;
        *bytes += size;
    }
    totals
}
