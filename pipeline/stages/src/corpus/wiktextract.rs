//! Example sentences from wiktextract's JSON Lines.

use std::path::Path;

use mcnoc_schemas::io::json;
use mcnoc_schemas::table::Sentence;
use serde::Deserialize;

use super::records::{Accept, Flow, read_lines};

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
pub(super) fn read(path: &Path, accept: Accept) -> Flow {
    read_lines(path, accept, |_, line| {
        let Entry { word, lang_code, senses } = serde_json::from_str(line).map_err(|cause| json::problem(&cause))?;
        let examples = senses.into_iter().filter(|_| lang_code == "en").flat_map(|sense| sense.examples);
        Ok(examples.map(|Example { text }| Sentence { text, origin: word.clone(), ..Sentence::default() }).collect())
    })
}
