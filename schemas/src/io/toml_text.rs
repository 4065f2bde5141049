//! Reads TOML.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Parses the TOML `text` of `path`, with the line and column in any error.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|cause| {
        let remedy = if ["escape", "unicode"].iter().any(|word| cause.message().contains(word)) {
            "a backslash in double quotes starts an escape: write / between folders, or use single quotes"
        } else {
            "mend the TOML at that place"
        };
        let error = Error::input(path, cause.message().trim(), remedy);
        match cause.span().and_then(|span| text.get(..span.start)) {
            Some(before) => {
                let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
                error.at(format!("line {}, column {column}", before.matches('\n').count() + 1))
            }
            None => error,
        }
    })
}
