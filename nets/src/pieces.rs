//! The byte-pair encoding of GPT-2, which SmolVLM has too, with a vocabulary of its own.

use std::path::Path;

use mcnoc_schemas::{Error, Result};
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{Model, OffsetType, PreTokenizedString, PreTokenizer};

/// How the vocabulary writes the space that starts a word.
const SPACE: char = 'Ġ';

/// A row of the pretrained embedding.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Piece(pub u32);

/// A language model's tokeniser.
pub struct Pieces {
    pairs: BPE,
    /// Starts every prompt, as it starts every document in pretraining.
    pub end_of_text: Piece,
    /// The piece `.`.
    pub full_stop: Piece,
    /// The piece `?`.
    pub question_mark: Piece,
}

impl Pieces {
    /// `count` is the number of pieces that the model has embeddings for.
    pub(crate) fn open(folder: &Path, count: usize) -> Result<Self> {
        let vocabulary = folder.join("vocab.json");
        let refuse = |problem: String| {
            Error::input(&vocabulary, problem, "take vocab.json and merges.txt from the model itself")
        };
        let pairs = BPE::from_file(&vocabulary.to_string_lossy(), &folder.join("merges.txt").to_string_lossy());
        let pairs = pairs.build().map_err(|cause| refuse(cause.to_string()))?;
        match ["<|endoftext|>", ".", "?"].map(|text| pairs.token_to_id(text).map(Piece)) {
            [Some(end_of_text), Some(full_stop), Some(question_mark)]
                if pairs.get_vocab().values().all(|&id| (id as usize) < count) =>
            {
                Ok(Self { pairs, end_of_text, full_stop, question_mark })
            }
            _ => Err(refuse("it is not the vocabulary of these weights".to_owned())),
        }
    }

    /// The pieces of `text`, after a space.
    pub fn encode(&self, text: &str) -> Vec<Piece> {
        self.split(text, true)
    }

    /// The pieces of `text`, straight after whatever comes before it.
    pub fn encode_attached(&self, text: &str) -> Vec<Piece> {
        self.split(text, false)
    }

    /// The piece that is written as `text`, if there is one.
    pub(crate) fn find(&self, text: &str) -> Option<Piece> {
        self.pairs.token_to_id(text).map(Piece)
    }

    /// Every piece that consists of lower-case ASCII letters, with or without a space before them.
    pub fn lower_case(&self) -> Vec<Piece> {
        let is_lower_case = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase());
        let vocabulary = self.pairs.get_vocab().into_iter();
        vocabulary
            .filter(|(text, _)| is_lower_case(text.strip_prefix(SPACE).unwrap_or(text)))
            .map(|(_, id)| Piece(id))
            .collect()
    }

    fn split(&self, text: &str, adds_a_space: bool) -> Vec<Piece> {
        let encode = || {
            let mut words = PreTokenizedString::from(text);
            ByteLevel::default().add_prefix_space(adds_a_space).pre_tokenize(&mut words)?;
            words.tokenize(|word| self.pairs.tokenize(word.get()))?;
            words.into_encoding(None, 0, OffsetType::None)
        };
        encode().map_or_else(|_| Vec::new(), |encoding| encoding.get_ids().iter().copied().map(Piece).collect())
    }

    /// The text of a piece of an ASCII word, and whether it starts that word.
    pub fn decode(&self, piece: Piece) -> (String, bool) {
        let text = self.pairs.id_to_token(piece.0).unwrap_or_default();
        (text.trim_start_matches(SPACE).to_owned(), text.starts_with(SPACE))
    }
}
