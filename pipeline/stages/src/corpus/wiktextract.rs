//! Example sentences from wiktextract's JSON Lines.

use std::path::Path;

use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Result, Role, input, json};
use serde::Deserialize;

use super::Accept;

/// wiktextract may leave out any field.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a dictionary entry")]
struct Entry {
    word: String,
    lang_code: String,
    senses: Vec<Sense>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sense {
    examples: Vec<Example>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Example {
    text: String,
}

/// Reads the examples of every English entry: most objects have none in their own.
pub(crate) fn read(path: &Path, accept: Accept) -> Result<()> {
    for line in input::lines(path, input::open(path)?) {
        let (number, line) = line?;
        if line.trim().is_empty() {
            continue;
        }
        let entry: Entry = json::parse_line(path, number, &line, Role::Wiktionary.description())?;
        if entry.lang_code != "en" {
            continue;
        }
        for Example { text } in entry.senses.into_iter().flat_map(|sense| sense.examples) {
            if accept(Sentence { text, origin: entry.word.clone(), ..Sentence::default() })?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}
