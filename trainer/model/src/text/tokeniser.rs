//! Between a caption's words and a generator's tokens. A word may take several tokens.
//!
//! Limits, lengths and positions are counted in words everywhere, as the metrics count them.

use std::ops::Range;

/// Bounds a search or a sample that never ends its word.
pub(crate) const MOST_TOKENS_A_WORD: usize = 8;

/// A row of the embedding table. While decoding, ids past its end are novel tokens.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct TokenId(pub(crate) usize);

impl TokenId {
    /// Starts and ends every caption.
    pub(crate) const BOUNDARY: Self = Self(0);
    pub(crate) const UNKNOWN: Self = Self(1);
}

/// A table of tokens: the boundary, the unknown token, the ordinary ones, and last any slots.
pub(crate) trait Tokeniser: Send + Sync {
    fn len(&self) -> usize;

    /// The number of tokens before the slots.
    fn ordinary(&self) -> usize;

    /// The tokens that spell `word`, if any do.
    fn spell(&self, word: &str) -> Option<Vec<TokenId>>;

    fn text(&self, token: TokenId) -> &str;

    /// Whether `token` joins the word before it. Slots and novel tokens never do.
    fn continues_word(&self, token: TokenId) -> bool;

    /// Whether its tokens mean something in a word that training never had, as a pretrained model's do.
    fn knows_unseen_words(&self) -> bool {
        false
    }

    /// The tokens that spell all of `words`, if any do.
    fn spell_all(&self, words: &[String]) -> Option<Vec<TokenId>> {
        words.iter().map(|word| self.spell(word)).collect::<Option<Vec<_>>>().map(|tokens| tokens.concat())
    }

    fn encode(&self, word: &str) -> Vec<TokenId> {
        self.spell(word).unwrap_or_else(|| vec![TokenId::UNKNOWN])
    }

    /// What the copy mechanism writes for a name in the singular and in the plural, if the model has it.
    fn slots(&self) -> std::iter::Map<Range<usize>, fn(usize) -> TokenId> {
        (self.ordinary()..self.len()).map(TokenId)
    }

    fn has_slots(&self) -> bool {
        self.ordinary() < self.len()
    }

    /// The index of each word's first token.
    fn word_starts(&self, tokens: &[TokenId]) -> Vec<usize> {
        (0..tokens.len()).filter(|&at| at == 0 || !self.continues_word(tokens[at])).collect()
    }

    fn count_words(&self, tokens: &[TokenId]) -> usize {
        self.word_starts(tokens).len()
    }

    /// Adds `token` to `words`, as a new word or to the last one.
    fn append(&self, words: &mut Vec<String>, token: TokenId) {
        match words.last_mut() {
            Some(word) if self.continues_word(token) => word.push_str(self.text(token)),
            _ => words.push(self.text(token).to_owned()),
        }
    }

    /// Whether a sample must stop here, though it has not chosen to.
    fn is_cut_short(&self, tokens: &[TokenId], max_words: usize) -> bool {
        tokens.len() >= max_words
            && (self.count_words(tokens) >= max_words || tokens.len() >= max_words * MOST_TOKENS_A_WORD)
    }
}
