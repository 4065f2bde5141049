//! CLIP's byte-pair tokens.

use mcnoc_schemas::{Error, Result};
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{Model, OffsetType, PreTokenizedString, PreTokenizer, SplitDelimiterBehavior};

use super::files::OwlVitFiles;

const START: &str = "<|startoftext|>";
const END: &str = "<|endoftext|>";
/// As in the `tokenizer.json` that transformers writes for CLIP.
const WORD: &str = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+";

pub(crate) struct ClipTokeniser {
    words: Split,
    pairs: BPE,
    start: u32,
    end: u32,
}

impl ClipTokeniser {
    /// `size` is the number of tokens that the model has embeddings for.
    pub(crate) fn load(files: &OwlVitFiles, size: usize) -> Result<Self> {
        let refuse = |problem: String| {
            Error::input(&files.vocabulary, problem, "take vocab.json and merges.txt from the model itself")
        };
        let builder = BPE::from_file(&files.vocabulary.to_string_lossy(), &files.merges.to_string_lossy());
        let pairs = builder
            .end_of_word_suffix("</w>".into())
            .unk_token(END.into())
            .build()
            .map_err(|cause| refuse(cause.to_string()))?;
        let words = Split::new(SplitPattern::Regex(WORD.into()), SplitDelimiterBehavior::Removed, true)
            .expect("the pattern is constant");
        match (pairs.token_to_id(START), pairs.token_to_id(END)) {
            (Some(start), Some(end)) if pairs.get_vocab().values().all(|&id| (id as usize) < size) => {
                Ok(Self { words, pairs, start, end })
            }
            _ => Err(refuse("it is not the vocabulary of these weights".to_owned())),
        }
    }

    /// At most `most` tokens, the start and the end among them.
    pub(crate) fn encode(&self, text: &str, most: usize) -> Vec<u32> {
        let ids = self.ids(text).unwrap_or_default().into_iter().take(most.saturating_sub(2));
        [self.start].into_iter().chain(ids).chain([self.end]).collect()
    }

    fn ids(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let mut pieces = PreTokenizedString::from(text.to_lowercase());
        self.words.pre_tokenize(&mut pieces)?;
        ByteLevel::default().add_prefix_space(false).use_regex(false).pre_tokenize(&mut pieces)?;
        pieces.tokenize(|word| self.pairs.tokenize(word.get()))?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
    }
}
