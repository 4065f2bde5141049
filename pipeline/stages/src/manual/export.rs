//! `mcnoc-manual export`.

use std::path::Path;

use mcnoc_schemas::io::output::Delimiter;
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::table::manual_sheet::{COLUMNS, cells};
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{Layout, Result, Run};

/// Writes `manual.parquet` to `path`, or prints it. Without a `delimiter`, the name decides.
pub fn export(run: &Run, path: Option<&Path>, delimiter: Option<Delimiter>) -> Result<()> {
    path.map(|path| super::refuse_to_replace(run, path)).transpose()?;
    let manual: Vec<ManualEntry> = table::read(&run.out.existing(Layout::MANUAL, "manual")?)?;
    let by_name = if path.is_some_and(|path| input::kind(path) == "tsv") { Delimiter::Tsv } else { Delimiter::Csv };
    let text = output::sheet(&COLUMNS, manual.iter().map(cells), delimiter.unwrap_or(by_name));
    path.map_or_else(|| output::print(text.trim_end_matches('\n')), |path| output::write(path, &text))
}
