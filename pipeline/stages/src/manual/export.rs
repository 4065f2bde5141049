//! `mcnoc-manual export`.

use std::path::Path;

use mcnoc_runner::Run;
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::io::{Reads, input};
use mcnoc_schemas::table::manual_sheet::{COLUMNS, cells};
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Result};

use super::sheets;

/// Writes `manual.parquet` to `path`, or prints it. Without a `delimiter`, the name decides. A file with edits
/// that were never imported is replaced only if the user says to `overwrite` it.
pub fn export(run: &Run, path: Option<&Path>, delimiter: Option<Delimiter>, overwrite: bool) -> Result<()> {
    let reads = Reads::watch();
    let manual: Vec<ManualEntry> = table::read(&run.out.existing(Layout::MANUAL, "manual")?)?;
    let by_name = if path.is_some_and(|path| input::kind(path) == "tsv") { Delimiter::Tsv } else { Delimiter::Csv };
    let text = output::sheet(&COLUMNS, manual.iter().map(cells), delimiter.unwrap_or(by_name));
    let Some(path) = path else { return output::print(text.trim_end_matches('\n')) };
    super::refuse_to_replace(&reads, run, path)?;
    if !overwrite {
        sheets::require_nothing_new(path, &manual)?;
    }
    output::write(path, &text).map(|()| sheets::remember(path))
}
