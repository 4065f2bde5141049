//! Example sentences and definitions from wiktextract's JSON Lines.

use std::path::Path;

use mcnoc_schemas::io::json;
use mcnoc_schemas::table::Sentence;
use serde::Deserialize;

use super::{definition, without_citation};
use crate::corpus::records::{Accept, Flow, read_lines};

/// wiktextract may leave out any field.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a dictionary entry")]
struct Entry {
    word: String,
    lang_code: String,
    pos: String,
    senses: Vec<Sense>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sense {
    examples: Vec<Example>,
    /// The glosses of the senses above it, and last its own.
    glosses: Vec<String>,
    tags: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Example {
    text: String,
    /// Where `text` is only a citation, wiktextract may have put the passage here.
    roman: String,
}

/// Reads the examples of every English entry: most objects have none in their own.
pub(super) fn read(path: &Path, accept: Accept) -> Flow {
    read_lines(path, accept, |_, line| {
        let Entry { word, lang_code, pos, senses } =
            serde_json::from_str(line).map_err(|cause| json::problem(&cause))?;
        let mut found = Vec::new();
        for Sense { examples, glosses, tags } in senses.into_iter().filter(|_| lang_code == "en") {
            let example = |Example { text, roman }| Sentence {
                text: if without_citation(&text).is_empty() { roman } else { text },
                origin: word.clone(),
                ..Sentence::default()
            };
            found.extend(examples.into_iter().map(example));
            let gloss = glosses.last().filter(|_| pos == "noun");
            found.extend(gloss.and_then(|gloss| definition(&word, &tags.join(" "), gloss)));
        }
        Ok(found)
    })
}
