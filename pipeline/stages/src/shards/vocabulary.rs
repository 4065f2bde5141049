//! The vocabulary: the words of training captions, and of the class names.

use std::collections::BTreeMap;

use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassTable;
use mcnoc_schemas::table::Word;

pub(super) struct WordCounts(BTreeMap<String, u64>);

impl WordCounts {
    /// Starts with every word that a class is spoken with, at a count of 0.
    pub(super) fn new(classes: &ClassTable) -> Self {
        let forms = classes.rows().iter().flat_map(|class| &class.spoken);
        let words = forms.flat_map(|form| [tokenise(form), tokenise(&inflect::plural(form))]).flatten();
        Self(words.map(|word| (word, 0)).collect())
    }

    pub(super) fn add(&mut self, caption: &str) {
        tokenise(caption).into_iter().for_each(|word| *self.0.entry(word).or_default() += 1);
    }

    /// The most frequent first, and ties by name.
    pub(super) fn into_rows(self) -> Vec<Word> {
        let mut rows: Vec<Word> = self.0.into_iter().map(|(word, count)| Word { word, count }).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        rows
    }
}
