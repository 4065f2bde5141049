//! The language model's tokens: those of its pieces that the training captions and the class names need.
//!
//! They are about a tenth of its vocabulary, which makes the output layer ten times cheaper.

use std::collections::{BTreeSet, HashMap};

use mcnoc_language::{inflect, tokenise};
use mcnoc_nets::gpt2::{Gpt2, Piece};
use mcnoc_schemas::ClassTable;
use mcnoc_schemas::table::Word;

use super::tokeniser::{MOST_TOKENS_A_WORD, TokenId, Tokeniser};

#[derive(Debug)]
pub(crate) struct Subwords {
    pub(crate) pretrained: Gpt2,
    entries: Vec<Entry>,
    ids: HashMap<Piece, TokenId>,
}

#[derive(Debug)]
struct Entry {
    piece: Piece,
    text: String,
    starts_word: bool,
}

impl Subwords {
    pub(crate) fn new(pretrained: Gpt2, words: &[Word], least_count: u64, classes: &ClassTable) -> Self {
        let pieces = pretrained.pieces();
        let names = classes.rows().iter().flat_map(|class| &class.spoken);
        let names = names.flat_map(|name| [tokenise(name), tokenise(&inflect::plural(name))]).flatten();
        let common = words.iter().filter(|row| row.count >= least_count).map(|row| row.word.clone());
        let needed = BTreeSet::from_iter(
            common.chain(names).filter(|word| word.is_ascii()).flat_map(|word| pieces.encode(&word)),
        );

        // A full stop is the boundary, and a question mark the unknown token. Neither is ever a part of a word.
        let marks = [pieces.full_stop, pieces.question_mark];
        let mut entries = Vec::from(marks.map(|piece| Entry { piece, text: "<mark>".to_owned(), starts_word: true }));
        let mut ids = HashMap::new();
        for piece in needed.into_iter().filter(|piece| !marks.contains(piece)) {
            let (text, starts_word) = pieces.decode(piece);
            ids.insert(piece, TokenId(entries.len()));
            entries.push(Entry { piece, text, starts_word });
        }
        Self { pretrained, entries, ids }
    }

    pub(crate) fn piece(&self, token: TokenId) -> Piece {
        self.entries[token.0].piece
    }
}

impl Tokeniser for Subwords {
    fn len(&self) -> usize {
        self.entries.len()
    }

    fn ordinary(&self) -> usize {
        self.entries.len()
    }

    fn spell(&self, word: &str) -> Option<Vec<TokenId>> {
        let pieces = self.pretrained.pieces().encode(word);
        if !word.is_ascii() || !(1..=MOST_TOKENS_A_WORD).contains(&pieces.len()) {
            return None;
        }
        pieces.iter().map(|piece| self.ids.get(piece).copied()).collect()
    }

    fn text(&self, token: TokenId) -> &str {
        &self.entries[token.0].text
    }

    fn knows_unseen_words(&self) -> bool {
        true
    }

    fn continues_word(&self, token: TokenId) -> bool {
        self.entries.get(token.0).is_some_and(|entry| !entry.starts_word)
    }
}
