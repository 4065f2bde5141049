//! The `tokenise` command.

use std::path::Path;

use mcnoc_language::tokenise;
use mcnoc_schemas::Result;
use mcnoc_schemas::io::{input, output};

/// Prints the tokens of each line of `path`, as training and scoring see them.
pub fn run(path: &Path) -> Result<()> {
    input::lines(path, input::open_or_empty(path)?).try_for_each(|line| output::print(tokenise(&line?.1).join(" ")))
}
