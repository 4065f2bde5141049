//! Captions as a generator's tokens.

pub(crate) mod agreement;
mod captions;
pub(crate) mod colours;
mod cue;
pub(crate) mod kind;
mod subwords;
mod tokeniser;
mod vocabulary;

pub(crate) use captions::{Caption, PackedCaptions, Prompt};
pub(crate) use cue::{Cue, CueToken, DESCRIPTORS, NAME_DESCRIPTORS};
pub(crate) use subwords::{Subwords, needed_pieces};
pub(crate) use tokeniser::{MOST_TOKENS_A_WORD, TokenId, Tokeniser};
pub(crate) use vocabulary::Vocabulary;
