//! The words that the template generator can read and write.

use std::collections::HashMap;

use mcnoc_schemas::table::Word;

/// A row of the embedding table. While decoding, ids past its end are novel words.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct WordId(pub(crate) usize);

impl WordId {
    /// Starts and ends every caption.
    pub(crate) const BOUNDARY: Self = Self(0);
    pub(crate) const UNKNOWN: Self = Self(1);
}

/// The words that training captions use often enough to learn. The rest of the vocabulary table,
/// which has the names of novel classes, gets no weights.
pub(crate) struct Vocabulary {
    words: Vec<String>,
    ids: HashMap<String, WordId>,
    ordinary: usize,
}

impl Vocabulary {
    pub(crate) fn new(rows: &[Word], min_count: u64, has_slots: bool) -> Self {
        let learned = rows.iter().filter(|row| row.count >= min_count).map(|row| row.word.clone());
        let mut words: Vec<String> =
            ["<boundary>".to_owned(), "<unknown>".to_owned()].into_iter().chain(learned).collect();
        let ids = words.iter().cloned().zip((0..).map(WordId)).collect();
        let ordinary = words.len();
        words.extend(["<object>", "<objects>"].map(str::to_owned).into_iter().filter(|_| has_slots));
        Self { words, ids, ordinary }
    }

    /// The number of words before the slots.
    pub(crate) fn ordinary(&self) -> usize {
        self.ordinary
    }

    /// What the copy mechanism writes for a name in the singular and in the plural, if the model has it.
    pub(crate) fn slots(&self) -> impl ExactSizeIterator<Item = WordId> + use<> {
        (self.ordinary..self.words.len()).map(WordId)
    }

    pub(crate) fn len(&self) -> usize {
        self.words.len()
    }

    pub(crate) fn find(&self, word: &str) -> Option<WordId> {
        self.ids.get(word).copied()
    }

    pub(crate) fn id(&self, word: &str) -> WordId {
        self.find(word).unwrap_or(WordId::UNKNOWN)
    }

    pub(crate) fn word(&self, id: WordId) -> &str {
        &self.words[id.0]
    }
}
