//! `mcnoc-triplets parse`: a file in, and its triplets or its trees out.

use std::io::Write;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_language::{Parser, Triplet};
use mcnoc_schemas::{Error, Result};
use rayon::prelude::*;

use crate::corpus::{conllu, records};

/// Lines parsed at once.
const BATCH: usize = 4096;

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

fn json_line(text: &str, triplets: &[Triplet]) -> String {
    format!(
        "{}\n",
        serde_json::json!({ "text": text, "triplets": Vec::from_iter(triplets.iter().map(Triplet::names)) })
    )
}

/// Writes one line of JSON to `output` for each line of plain text, or each CoNLL-U sentence, in `path`.
pub fn parse(parser: &Parser, path: &Path, format: Format, mut output: impl Write) -> Result<()> {
    let mut print = |text: &str| output.write_all(text.as_bytes()).map_err(Error::printing);
    if format == Format::FromConllu || (format == Format::ByName && conllu::has_trees(path)) {
        let _ = conllu::read(path, |block| {
            let sentence = block.map_err(|damage| damage.error("mend that line"))?.sentence;
            print(&json_line(&sentence.text.clone(), &parser.read(&parser.complete(sentence))))
                .map(ControlFlow::Continue)
        })?;
    } else {
        let convert = |text: &String| match format {
            Format::ToConllu => parser
                .trees(text)
                .iter()
                .map(|tree| format!("# text = {}\n{}\n", tree.text(), tree.to_conllu()))
                .collect(),
            _ => json_line(text, &parser.triplets(text)),
        };
        let mut lines = read_lines(path)?;
        while let batch @ [_, ..] = &lines.by_ref().take(BATCH).collect::<Result<Vec<_>>>()?[..] {
            print(&batch.par_iter().map(convert).collect::<String>())?;
        }
    }
    output.flush().map_err(Error::printing)
}

pub(super) fn read_lines(path: &Path) -> Result<impl Iterator<Item = Result<String>>> {
    Ok(records::lines(path)?.map(|line| line?.1.map_err(|damage| damage.error("save it as UTF-8"))))
}
