//! What every reader of text hands on: one record at a time, sound or damaged.

use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Error, Result};

use crate::rejects::Damage;

/// The sentences of one line, row, page or region, which may be none.
pub(crate) type Record = Result<Vec<Sentence>, Damage>;
/// Whether to read on.
pub(crate) type Flow = Result<ControlFlow<()>>;
/// Takes each record that a source reads.
pub(crate) type Accept<'a> = &'a mut dyn FnMut(Record) -> Flow;

/// The names of a list that has one a line, with their line numbers. `#` starts a comment.
pub(crate) fn names(path: &Path) -> Result<Vec<(usize, String)>> {
    let mut names = Vec::new();
    for line in lines(path)? {
        let (number, text) = line?;
        let text = text.map_err(|damage| damage.error("save it as UTF-8"))?;
        // A spreadsheet may save its one column with quotes and empty cells.
        let name = text.trim_matches(|c: char| c.is_whitespace() || "\",;".contains(c));
        if !name.is_empty() && !name.starts_with('#') {
            names.push((number, name.to_owned()));
        }
    }
    if names.is_empty() {
        return Err(Error::input(path, "it lists no name", "write one name on each line"));
    }
    Ok(names)
}

/// Calls `visit` on each of `items` until it breaks or fails.
pub(crate) fn each<T>(items: impl IntoIterator<Item = T>, mut visit: impl FnMut(T) -> Flow) -> Flow {
    for item in items {
        if visit(item)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// The lines of `path` with their numbers. One that is not UTF-8 is damage, and a stream that
/// breaks off is an error.
pub(crate) fn lines(path: &Path) -> Result<impl Iterator<Item = Result<(usize, Result<String, Damage>)>>> {
    Ok(input::raw_lines(path, input::open(path)?).map(move |line| {
        let (number, bytes) = line?;
        let damage = |bytes: &[u8]| {
            Damage::new(path, format!("line {number}"), input::NOT_UTF8, &String::from_utf8_lossy(bytes))
        };
        Ok((number, String::from_utf8(bytes).map_err(|cause| damage(cause.as_bytes()))))
    }))
}

/// Reads a file with a record on each line that is not blank. `parse` may say what is wrong with one.
pub(super) fn read_lines(
    path: &Path,
    accept: Accept,
    parse: impl Fn(usize, &str) -> Result<Vec<Sentence>, String>,
) -> Flow {
    each(lines(path)?, |line| match line? {
        (_, Ok(text)) if text.trim().is_empty() => Ok(ControlFlow::Continue(())),
        (number, Ok(text)) => {
            accept(parse(number, &text).map_err(|problem| Damage::new(path, format!("line {number}"), problem, &text)))
        }
        (_, Err(damage)) => accept(Err(damage)),
    })
}
