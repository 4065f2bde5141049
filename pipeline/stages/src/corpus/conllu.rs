//! The sentences of a CoNLL-U file.

use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_language::Annotated;
use mcnoc_schemas::io::input;

use super::records::{Flow, each, lines};
use crate::rejects::Damage;

/// A sentence, where it starts, and its lines as written.
pub(crate) struct Block {
    pub(crate) sentence: Annotated,
    pub(crate) line: usize,
    pub(crate) lines: Vec<String>,
}

/// Whether `path` has trees, by its name or by its first lines.
pub(crate) fn has_trees(path: &Path) -> bool {
    let first_word = || {
        let mut lines = lines(path).ok()?.take(50).map_while(|line| line.ok()?.1.ok());
        lines.find(|line| !line.trim().is_empty() && !line.starts_with('#'))
    };
    let is_a_word = |line: String| {
        (line.starts_with("1\t") || line.starts_with("1-")) && matches!(line.split('\t').count(), 7 | 10)
    };
    input::kind(path).starts_with("conll") || (path.is_file() && first_word().is_some_and(is_a_word))
}

/// Calls `visit` on each run of lines between blank ones.
pub(crate) fn read(path: &Path, mut visit: impl FnMut(Result<Block, Damage>) -> Flow) -> Flow {
    let mut pending: Vec<(usize, Result<String, Damage>)> = Vec::new();
    each(lines(path)?.chain([Ok((0, Ok(String::new())))]), |line| {
        let line = line?;
        if !line.1.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            pending.push(line);
            return Ok(ControlFlow::Continue(()));
        }
        let first = pending.first().map_or(0, |(number, _)| *number);
        let block = pending.drain(..).map(|(_, text)| text).collect::<Result<Vec<_>, _>>().and_then(|lines| {
            match Annotated::parse(&lines) {
                Ok(sentence) => Ok(Block { sentence, line: first, lines }),
                Err(error) => {
                    Err(Damage::new(path, format!("line {}", first + error.line), &error, &lines[error.line]))
                }
            }
        });
        if block.as_ref().is_ok_and(|block| block.sentence.is_empty()) {
            Ok(ControlFlow::Continue(()))
        } else {
            visit(block)
        }
    })
}
