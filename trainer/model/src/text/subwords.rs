//! A language model's tokens: those of its pieces that a caption may have. Fewer make the output layer cheaper.

use std::collections::{BTreeSet, HashMap};

use mcnoc_language::{inflect, tokenise};
use mcnoc_nets::{Piece, Pieces, Pretrained};
use mcnoc_schemas::ClassTable;
use mcnoc_schemas::table::Word;

use super::tokeniser::{MOST_TOKENS_A_WORD, TokenId, Tokeniser};

#[derive(Debug)]
pub(crate) struct Subwords {
    pub(crate) pretrained: Pretrained,
    /// The piece that the model reads before a caption. The boundary token is written as a full stop.
    start: Piece,
    entries: Vec<Entry>,
    ids: HashMap<Piece, TokenId>,
}

#[derive(Debug)]
struct Entry {
    piece: Piece,
    text: String,
    starts_word: bool,
}

/// The pieces of the class names, and of the words that training captions have `least_count` times.
pub(crate) fn needed_pieces(pieces: &Pieces, words: &[Word], least_count: u64, classes: &ClassTable) -> Vec<Piece> {
    let names = classes.rows().iter().flat_map(|class| &class.spoken);
    let names = names.flat_map(|name| [tokenise(name), tokenise(&inflect::plural(name))]).flatten();
    let common = words.iter().filter(|row| row.count >= least_count).map(|row| row.word.clone());
    common.chain(names).filter(|word| word.is_ascii()).flat_map(|word| pieces.encode(&word)).collect()
}

impl Subwords {
    pub(crate) fn new(pretrained: Pretrained, start: Piece, needed: Vec<Piece>) -> Self {
        let pieces = pretrained.pieces();
        // A full stop is the boundary, and a question mark the unknown token. Neither is ever a part of a word.
        let marks = [pieces.full_stop, pieces.question_mark];
        let mut entries = Vec::from(marks.map(|piece| Entry { piece, text: "<mark>".to_owned(), starts_word: true }));
        let mut ids = HashMap::new();
        for piece in BTreeSet::from_iter(needed).into_iter().filter(|piece| !marks.contains(piece)) {
            let (text, starts_word) = pieces.decode(piece);
            ids.insert(piece, TokenId(entries.len()));
            entries.push(Entry { piece, text, starts_word });
        }
        Self { pretrained, start, entries, ids }
    }

    /// The piece that each token is written as.
    pub(crate) fn written_pieces(&self) -> impl Iterator<Item = Piece> {
        self.entries.iter().map(|entry| entry.piece)
    }

    /// The piece that each token is read as.
    pub(crate) fn read_pieces(&self) -> impl Iterator<Item = Piece> {
        [self.start].into_iter().chain(self.written_pieces().skip(1))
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
