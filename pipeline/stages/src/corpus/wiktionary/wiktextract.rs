//! Example sentences and definitions from wiktextract's JSON Lines.

use std::path::Path;

use mcnoc_schemas::io::json;
use serde::Deserialize;

use super::{senses, without_citation};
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
        for (index, Sense { examples, mut glosses, tags }) in
            senses.into_iter().filter(|_| lang_code == "en").enumerate()
        {
            let passage = |Example { text, roman }| if without_citation(&text).is_empty() { roman } else { text };
            let sense = senses::Sense {
                is_noun: pos == "noun",
                is_first: index == 0,
                labels: tags.join(" "),
                gloss: glosses.pop().unwrap_or_default(),
                examples: examples.into_iter().map(passage).collect(),
            };
            found.extend(sense.sentences(&word));
        }
        Ok(found)
    })
}
