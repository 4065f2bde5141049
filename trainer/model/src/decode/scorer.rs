//! The template generator as a scorer for beam search, with novel tokens added.

use super::beam::Scorer;
use crate::generator::{LanguageModel, NextTokens, NovelToken, Row};
use crate::text::{TokenId, Tokeniser};

/// A good caption may need these twice.
const FUNCTION_WORDS: [&str; 5] = ["a", "an", "the", "of", "and"];

pub(super) struct TemplateScorer<'a> {
    pub(super) model: Box<dyn LanguageModel + 'a>,
    pub(super) tokeniser: &'a dyn Tokeniser,
    pub(super) novel: &'a [NovelToken],
    pub(super) repeat_penalty: f32,
}

impl Scorer for TemplateScorer<'_> {
    fn step(&mut self, rows: &[Row]) -> Box<dyn NextTokens> {
        self.model.step(rows)
    }

    fn continues_word(&self, token: TokenId) -> bool {
        self.tokeniser.continues_word(token)
    }

    /// A word of several tokens pays at its first.
    fn repeat_cost(&self, token: TokenId) -> f32 {
        let is_free = self.continues_word(token) || FUNCTION_WORDS.contains(&self.tokeniser.text(token));
        if is_free { 0.0 } else { self.repeat_penalty }
    }

    fn donors(&self, token: TokenId) -> Option<&[TokenId]> {
        Some(&self.novel[token.0.checked_sub(self.tokeniser.len())?].donors)
    }
}
