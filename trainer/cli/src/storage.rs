//! `mcnoc storage`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use mcnoc_metrics::Table;
use mcnoc_runner::{Holding, Need, Storage};
use mcnoc_schemas::Error;
use mcnoc_schemas::io::output;

/// What `mcnoc storage` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// Output folders, or folders that hold some [default: out]
    #[arg(value_name = "OUT")]
    folders: Vec<PathBuf>,
    /// Remove what no run needs
    #[arg(long)]
    free: bool,
    /// Take the runs that were at or below this path for deleted, and not for moved. May be repeated
    #[arg(long, value_name = "PATH")]
    gone: Vec<PathBuf>,
    /// Print each piece of work and each download, as JSON
    #[arg(long)]
    json: bool,
}

/// Prints what the stores and the cache hold, and frees what no run needs if it is asked to.
pub fn run(request: &Request) -> Result<()> {
    if let Some(absent) = request.folders.iter().find(|folder| !folder.is_dir()) {
        return Err(Error::input(absent, "there is no such folder", "name an output folder").into());
    }
    let usual = [PathBuf::from("out")];
    let storage = Storage::survey(if request.folders.is_empty() { &usual } else { &request.folders }, &request.gone)?;
    if request.free {
        storage.free()?;
    }
    if request.json {
        return Ok(output::print(serde_json::to_string_pretty(&storage.holdings)?)?);
    }
    let places = storage.holdings.chunk_by(|a, b| a.place == b.place);
    let mut sections = Vec::from_iter(places.map(|holdings| table(holdings).plain()));
    let unneeded = size(storage.holdings.iter(), Need::Unneeded).unwrap_or(DecimalBytes(0));
    sections.push(match (request.free, storage.holdings.is_empty()) {
        (_, true) => "There is no store and no download.".to_owned(),
        (true, _) => format!("Freed {unneeded}."),
        (false, _) => format!("No run needs {unneeded}, which --free removes."),
    });
    let missing = BTreeSet::from_iter(storage.holdings.iter().flat_map(|holding| &holding.missing_claimants));
    if !missing.is_empty() {
        let paths = String::from_iter(missing.iter().map(|path| format!("\n  {}", path.display())));
        sections.push(format!(
            "These are no longer where they were, so what they used stays. If one was deleted, say so with --gone PATH:{paths}"
        ));
    }
    Ok(output::print(sections.join("\n\n"))?)
}

/// Nothing, if none of `holdings` has that need.
fn size<'a>(holdings: impl Iterator<Item = &'a Holding>, need: Need) -> Option<DecimalBytes> {
    holdings.filter(|holding| holding.need == need).map(|holding| holding.bytes).reduce(|a, b| a + b).map(DecimalBytes)
}

/// The table of one store, or of the cache.
fn table(holdings: &[Holding]) -> Table {
    let mut by_kind = BTreeMap::<&str, Vec<&Holding>>::new();
    holdings.iter().for_each(|holding| by_kind.entry(&holding.kind).or_default().push(holding));
    let line = |(kind, of_kind): (&str, Vec<&Holding>)| {
        let sizes = [Need::Needed, Need::Unneeded, Need::Unknown].map(|need| size(of_kind.iter().copied(), need));
        let sizes = sizes.map(|size| size.map(|size| size.to_string()).unwrap_or_default());
        [format!("  {kind}"), of_kind.len().to_string()].into_iter().chain(sizes).collect()
    };
    let header =
        [&*holdings[0].place.to_string_lossy(), "pieces", "needed", "not needed", "unknown"].map(str::to_owned);
    Table::new([header.to_vec()].into_iter().chain(by_kind.into_iter().map(line)).collect())
}
