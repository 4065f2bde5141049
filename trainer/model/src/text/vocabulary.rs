//! UpDown's tokens, which are whole words.

use std::collections::HashMap;

use mcnoc_schemas::table::Word;

use super::tokeniser::{TokenId, Tokeniser};

/// The words that training captions use often enough to learn. The rest of the vocabulary table,
/// which has the names of novel classes, gets no weights.
pub(crate) struct Vocabulary {
    words: Vec<String>,
    /// The ids of all but the slots.
    ids: HashMap<String, TokenId>,
    ordinary: usize,
}

impl Vocabulary {
    pub(crate) fn new(rows: &[Word], min_count: u64, has_slots: bool) -> Self {
        let mut words = vec!["<boundary>".to_owned(), "<unknown>".to_owned()];
        words.extend(rows.iter().filter(|row| row.count >= min_count).map(|row| row.word.clone()));
        let ids = words.iter().cloned().zip((0..).map(TokenId)).collect();
        let ordinary = words.len();
        if has_slots {
            words.extend(["<object>", "<objects>"].map(str::to_owned));
        }
        Self { words, ids, ordinary }
    }
}

impl Tokeniser for Vocabulary {
    fn len(&self) -> usize {
        self.words.len()
    }

    fn ordinary(&self) -> usize {
        self.ordinary
    }

    fn spell(&self, word: &str) -> Option<Vec<TokenId>> {
        self.ids.get(word).map(|&token| vec![token])
    }

    fn text(&self, token: TokenId) -> &str {
        &self.words[token.0]
    }

    fn continues_word(&self, _: TokenId) -> bool {
        false
    }
}
