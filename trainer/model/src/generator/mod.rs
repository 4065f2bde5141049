//! Template Generation (Figure 2). The paper allows any captioner here, and the rest of the model sees only
//! [`TemplateGenerator`].

mod gpt2;
mod interface;
mod updown;

pub(crate) use gpt2::Gpt2;
#[cfg(test)]
pub(crate) use gpt2::Transformer;
use interface::with_novel_tokens;
pub(crate) use interface::{Encoded, LanguageModel, NextTokens, NovelToken, Row, TemplateGenerator};
pub(crate) use updown::UpDown;
