//! Which of Wiktionary's sentences are worth the neural parser. Few name two classes, and only those can give the manual
//! a triplet.

use std::collections::BTreeSet;

use mcnoc_language::sentences;
use mcnoc_runner::Run;
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Layout, Result};
use serde::Serialize;

use crate::classes;

/// The words that end a name of a class.
#[derive(Serialize)]
pub(super) struct ClassWords(BTreeSet<String>);

impl ClassWords {
    /// The last words of the names in the run's class table, which is built if there is none yet.
    pub(super) fn of(run: &Run) -> Result<Self> {
        if !run.out.path(Layout::CLASSES).exists() {
            classes::run(run)?;
        }
        Ok(Self(classes::read(run)?.last_words().into_iter().map(str::to_owned).collect()))
    }

    /// Whether `example` is not Wiktionary's, or one of its sentences has two of these words.
    pub(super) fn may_matter(&self, example: &Sentence) -> bool {
        let has_two =
            |words: &Vec<String>| words.iter().filter(|word| self.0.contains(&word.to_lowercase())).count() > 1;
        example.source != TextSource::Wiktionary.name() || sentences(&example.text).iter().any(has_two)
    }
}
