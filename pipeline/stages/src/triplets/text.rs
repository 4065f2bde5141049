//! `mcnoc-triplets parse`: a file in, and its triplets or its trees out.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_language::{Tree, Triplet};
use mcnoc_schemas::{Error, Result};
use rayon::prelude::*;

use crate::corpus::{conllu, records};
use mcnoc_prose::Parsers;

/// Lines parsed at once.
pub(super) const BATCH: usize = 4096;

/// What is read and what is printed.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Format {
    /// Plain text, or CoNLL-U if the file's name or its start says so, to JSON.
    ByName,
    /// CoNLL-U to JSON.
    FromConllu,
    /// Plain text to CoNLL-U.
    ToConllu,
}

impl Format {
    /// Whether the file at `path` is read as trees, and so is not parsed.
    pub fn reads_trees(self, path: &Path) -> bool {
        self == Self::FromConllu || (self == Self::ByName && conllu::has_trees(path))
    }
}

fn json_line(text: &str, triplets: &[Triplet]) -> String {
    format!(
        "{}\n",
        serde_json::json!({ "text": text, "triplets": Vec::from_iter(triplets.iter().map(Triplet::names)) })
    )
}

/// Writes one line of JSON to `output` for each line of plain text, or each CoNLL-U sentence, in `path`.
pub fn parse(parsers: &Parsers, path: &Path, format: Format, mut output: impl Write) -> Result<()> {
    let parser = &parsers.linear;
    let mut print = |text: &str| output.write_all(text.as_bytes()).map_err(Error::printing);
    if format.reads_trees(path) {
        let _ = conllu::read(path, |block| {
            let sentence = block.map_err(|damage| damage.error("mend that line"))?.sentence;
            print(&json_line(&sentence.text.clone(), &parser.read(&parser.complete(sentence))))
                .map(ControlFlow::Continue)
        })?;
    } else {
        let convert = |(text, trees): (&String, Vec<Tree>)| match format {
            Format::ToConllu => {
                trees.iter().map(|tree| format!("# text = {}\n{}\n", tree.text(), tree.to_conllu())).collect()
            }
            _ => json_line(text, &parser.triplets_of(&trees)),
        };
        let mut lines = read_lines(path)?;
        while let batch @ [_, ..] = &lines.by_ref().take(BATCH).collect::<Result<Vec<_>>>()?[..] {
            let trees = parsers.trees(batch.iter().map(String::as_str))?;
            print(&batch.par_iter().zip(trees).map(convert).collect::<String>())?;
        }
    }
    output.flush().map_err(Error::printing)
}

pub(super) fn read_lines(path: &Path) -> Result<impl Iterator<Item = Result<String>>> {
    Ok(records::lines(path)?.map(|line| line?.1.map_err(|damage| damage.error("save it as UTF-8"))))
}
