//! The kinds of token, each a bit, by which a search or a sample says what may come next.

use super::tokeniser::{TokenId, Tokeniser};

pub(crate) const BOUNDARY: u32 = 1;
pub(crate) const UNKNOWN: u32 = 2;
pub(crate) const STARTS_WORD: u32 = 4;
pub(crate) const CONTINUES_WORD: u32 = 8;
pub(crate) const SLOT: u32 = 16;

/// `kind` if `is_allowed`, and else none.
pub(crate) fn only_if(is_allowed: bool, kind: u32) -> u32 {
    if is_allowed { kind } else { 0 }
}

pub(crate) fn of_each(tokeniser: &dyn Tokeniser) -> Vec<u32> {
    let kind = |token: TokenId| match token {
        TokenId::BOUNDARY => BOUNDARY,
        TokenId::UNKNOWN => UNKNOWN,
        _ if token.0 >= tokeniser.ordinary() => SLOT,
        _ if tokeniser.continues_word(token) => CONTINUES_WORD,
        _ => STARTS_WORD,
    };
    (0..tokeniser.len()).map(TokenId).map(kind).collect()
}
