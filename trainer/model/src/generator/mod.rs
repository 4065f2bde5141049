//! Template Generation (Figure 2). The paper allows any captioner here, and the rest of the model sees only
//! [`TemplateGenerator`].

mod interface;
mod updown;

pub(crate) use interface::{Encoded, LanguageModel, NovelToken, Row, TemplateGenerator};
pub(crate) use updown::UpDown;
