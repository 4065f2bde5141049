//! `mcnoc storage` and `mcnoc clean`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use mcnoc_metrics::Table;
use mcnoc_schemas::io::output;
use mcnoc_schemas::runner::{self, Holding, Need, Storage};
use mcnoc_schemas::{Error, RunArgs};

/// The files that `clean` names among those that it kept.
const KEPT_SHOWN: usize = 10;

/// What `mcnoc storage` is given.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// Output folders, or folders that hold some [default: out]
    #[arg(value_name = "OUT")]
    folders: Vec<PathBuf>,
    /// Remove what no run needs
    #[arg(long)]
    free: bool,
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
    let storage = Storage::survey(if request.folders.is_empty() { &usual } else { &request.folders })?;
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
    Ok(output::print(sections.join("\n\n"))?)
}

/// Nothing, if none of `holdings` has that need.
fn size<'a>(holdings: impl Iterator<Item = &'a Holding>, need: Need) -> Option<DecimalBytes> {
    holdings.filter(|own| own.need == need).map(|own| own.bytes).reduce(|a, b| a + b).map(DecimalBytes)
}

/// Of one store, or of the cache.
fn table(holdings: &[Holding]) -> Table {
    let mut by_kind = BTreeMap::<&str, Vec<&Holding>>::new();
    holdings.iter().for_each(|holding| by_kind.entry(&holding.kind).or_default().push(holding));
    let line = |(kind, own): (&str, Vec<&Holding>)| {
        let sizes = [Need::Needed, Need::Unneeded, Need::Unknown].map(|need| size(own.iter().copied(), need));
        let sizes = sizes.map(|size| size.map(|size| size.to_string()).unwrap_or_default());
        [format!("  {kind}"), own.len().to_string()].into_iter().chain(sizes).collect()
    };
    let header =
        [&*holdings[0].place.to_string_lossy(), "pieces", "needed", "not needed", "unclaimed"].map(str::to_owned);
    Table { rows: [header.to_vec()].into_iter().chain(by_kind.into_iter().map(line)).collect() }
}

/// Removes what was built in the run's output folder, and says what stays.
pub fn clean(arguments: &RunArgs) -> Result<()> {
    let out = arguments.out_folder();
    let kept = runner::clean(&out)?;
    let mut text = format!("{} holds nothing that was built.", out.display());
    kept.iter().take(KEPT_SHOWN).for_each(|file| text += &format!("\n  kept {}", file.display()));
    if kept.len() > KEPT_SHOWN {
        text += &format!("\n  and {} more files", kept.len() - KEPT_SHOWN);
    }
    Ok(output::print(text)?)
}
