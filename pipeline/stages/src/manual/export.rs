//! `mcnoc-manual export`.

use std::path::Path;

use mcnoc_runner::Run;
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::io::{Reads, input};
use mcnoc_schemas::table::manual_sheet::{COLUMNS, cells};
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Error, Layout, Result};

use super::sheets;

/// Endings that promise a format which is not written here.
const OTHER_FORMATS: [&str; 11] = ["xlsx", "xls", "ods", "arrow", "feather", "db", "sqlite", "gz", "zst", "bz2", "zip"];

/// Writes `manual.parquet` to `path` in the format that its ending names, or prints it. A `delimiter` asks for a sheet. A
/// file with edits that were never imported is replaced only if the user says to `overwrite` it.
pub fn export(run: &Run, path: Option<&Path>, delimiter: Option<Delimiter>, overwrite: bool) -> Result<()> {
    let reads = Reads::watch();
    let stored = run.out.existing(Layout::MANUAL, "manual")?;
    let manual: Vec<ManualEntry> = table::read(&stored)?;
    let sheet = |usual: Delimiter| output::sheet(&COLUMNS, manual.iter().map(cells), delimiter.unwrap_or(usual));
    let Some(path) = path else { return output::print(sheet(Delimiter::Csv).trim_end_matches('\n')) };
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let json = |entry: &ManualEntry| serde_json::json!(entry).to_string();
    let bytes = match &*ending {
        "parquet" | "json" | "jsonl" if delimiter.is_some() => {
            return Err(Error::setting("--format", format!("a .{ending} file is no sheet"), "leave it out"));
        }
        "parquet" => std::fs::read(&stored).map_err(|cause| Error::reading(&stored, &cause))?,
        "jsonl" => String::from_iter(manual.iter().map(|entry| json(entry) + "\n")).into(),
        "json" => format!("[\n{}\n]\n", Vec::from_iter(manual.iter().map(json)).join(",\n")).into(),
        other if OTHER_FORMATS.contains(&other) => {
            let problem = format!("mcnoc writes no .{other} file");
            return Err(Error::setting("FILE", problem, "end it in .csv, .tsv, .json, .jsonl or .parquet"));
        }
        _ => sheet(if input::kind(path) == "tsv" { Delimiter::Tsv } else { Delimiter::Csv }).into(),
    };
    super::refuse_to_replace(&reads, run, path)?;
    if !overwrite {
        sheets::require_nothing_new(path, &manual)?;
    }
    output::write(path, bytes).map(|()| sheets::remember_export(path))
}
