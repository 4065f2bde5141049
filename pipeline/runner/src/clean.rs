//! Finds what the stages and the sweeps wrote into an output folder, and nothing else.

use std::path::Path;

use mcnoc_schemas::{Layout, Result};

use crate::Manifest;
use crate::claims::{Claimant, claimants};
use crate::hashes::Hashes;
use crate::ledger;
use crate::removal::{Removal, cells_in, folders_in, require_idle, runs_in};

/// The tables and the page of a sweep.
const SWEEP_RESULTS: [&str; 5] = ["results.md", "results.tex", "results.csv", "results.parquet", Layout::REPORT];

/// What was built in the output folder `out`. It leaves out the record, the manual's edits, the lock of the sources,
/// and every file that mcnoc did not write or that has been changed since. It fails while work goes on there.
pub fn built_in(out: &Path) -> Result<Removal> {
    require_idle(out)?;
    let mut removal = Removal::default();
    for run in
        runs_in(out).iter().filter(|run| [Layout::MANIFESTS, Layout::STATE].iter().any(|name| run.join(name).exists()))
    {
        let hashes = Hashes::kept_under(run);
        for (path, manifest) in Manifest::all_in(run) {
            removal.add_outputs(path, &manifest, run, &hashes);
        }
        removal.add_files(ledger::written(run));
        removal.add_state(run);
    }
    // A sweep writes its cells' records anew.
    for cell in cells_in(out) {
        removal.add_files([Layout::RECORDED_SETTINGS, Layout::RECORDED_ORIGIN].map(|name| cell.join(name)));
    }
    for sweep in folders_in(&out.join(Layout::SWEEPS)).iter().filter(|sweep| sweep.join(Layout::STATE).exists()) {
        removal.add_files(SWEEP_RESULTS.map(|name| sweep.join(name)));
        removal.add_files(ledger::written(sweep));
        removal.add_state(sweep);
    }
    // A store that another run was given stays for that run, even if that has moved.
    let store = out.join(Layout::STORE);
    let may_need_store = |claimant: &Claimant| match claimant {
        Claimant::Present(run) => {
            run.join(Layout::MANIFESTS).exists() && run.canonicalize().ok() != out.canonicalize().ok()
        }
        Claimant::Missing(_) => true,
    };
    if !claimants(&store).iter().any(may_need_store) {
        folders_in(&store).iter().for_each(|entry| add_store_entry(&mut removal, entry));
        removal.add_state(&store);
    }
    Ok(removal)
}

/// Adds the piece of work that a store has in the folder `entry`.
pub(crate) fn add_store_entry(removal: &mut Removal, entry: &Path) {
    let path = entry.join(Manifest::IN_STORE);
    if let Ok(manifest) = Manifest::read(&path) {
        removal.add_outputs(path, &manifest, entry, &Hashes::kept_under(entry.parent().unwrap_or(entry)));
        removal.add_state(entry);
    }
}
