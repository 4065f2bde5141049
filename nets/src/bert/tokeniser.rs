//! BERT's WordPiece vocabulary, without case or accents.

use std::path::Path;

use mcnoc_schemas::{Error, Result};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Model, Normalizer, OffsetType, PreTokenizedString, PreTokenizer};

/// A BERT's tokeniser.
pub(crate) struct WordPieces {
    pieces: WordPiece,
    /// `[CLS]`, which starts a text.
    pub(crate) start: u32,
    /// `[SEP]`, which ends one.
    pub(crate) end: u32,
    unknown: u32,
}

impl WordPieces {
    /// `count` is the number of pieces that the model has embeddings for.
    pub(super) fn open(path: &Path, count: usize) -> Result<Self> {
        let refuse = |problem: String| Error::input(path, problem, "take vocab.txt from the model itself");
        let pieces =
            WordPiece::from_file(&path.to_string_lossy()).build().map_err(|cause| refuse(cause.to_string()))?;
        match ["[CLS]", "[SEP]", "[UNK]"].map(|text| pieces.token_to_id(text)) {
            [Some(start), Some(end), Some(unknown)] if pieces.get_vocab().values().all(|&id| (id as usize) < count) => {
                Ok(Self { pieces, start, end, unknown })
            }
            _ => Err(refuse("it is not the vocabulary of these weights".to_owned())),
        }
    }

    /// The pieces of `word`, of which there is at least one.
    pub(crate) fn encode(&self, word: &str) -> Vec<u32> {
        let encode = || {
            let mut parts = PreTokenizedString::from(word);
            parts.normalize(|text| BertNormalizer::default().normalize(text))?;
            BertPreTokenizer.pre_tokenize(&mut parts)?;
            parts.tokenize(|part| self.pieces.tokenize(part.get()))?;
            parts.into_encoding(None, 0, OffsetType::None)
        };
        let pieces = encode().ok().filter(|encoding| !encoding.is_empty());
        pieces.map_or_else(|| vec![self.unknown], |encoding| encoding.get_ids().to_vec())
    }
}
