//! CLIP's byte-pair tokens.

use std::sync::LazyLock;

use mcnoc_schemas::{Error, Result};
use regex::Regex;
use tokenizers::models::bpe::BPE;
use tokenizers::normalizers::byte_level::ByteLevel;
use tokenizers::{Model, NormalizedString, Normalizer};

use crate::ModelFiles;

const START: &str = "<|startoftext|>";
const END: &str = "<|endoftext|>";

static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+").expect("the pattern is constant")
});

pub(crate) struct Tokens {
    pairs: BPE,
    start: u32,
    end: u32,
}

impl Tokens {
    /// `size` is the number of tokens that the model has embeddings for.
    pub(crate) fn load(files: &ModelFiles, size: usize) -> Result<Self> {
        let refuse = |problem: String| {
            Error::input(&files.vocabulary, problem, "take vocab.json and merges.txt from the model itself")
        };
        let builder = BPE::from_file(&files.vocabulary.to_string_lossy(), &files.merges.to_string_lossy());
        let pairs = builder
            .end_of_word_suffix("</w>".into())
            .unk_token(END.into())
            .build()
            .map_err(|cause| refuse(cause.to_string()))?;
        match (pairs.token_to_id(START), pairs.token_to_id(END)) {
            (Some(start), Some(end)) if pairs.get_vocab().values().all(|&id| (id as usize) < size) => {
                Ok(Self { pairs, start, end })
            }
            _ => Err(refuse("it is not the vocabulary of these weights".to_owned())),
        }
    }

    /// At most `most` tokens, the start and the end among them.
    pub(crate) fn encode(&self, text: &str, most: usize) -> Vec<u32> {
        let pieces = |word: regex::Match| {
            let mut bytes = NormalizedString::from(word.as_str());
            ByteLevel::new().normalize(&mut bytes).and_then(|()| self.pairs.tokenize(bytes.get())).unwrap_or_default()
        };
        let text = text.to_lowercase();
        let ids = WORD.find_iter(&text).flat_map(pieces).map(|token| token.id).take(most.saturating_sub(2));
        [self.start].into_iter().chain(ids).chain([self.end]).collect()
    }
}
