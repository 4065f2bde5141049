//! Inference: write a template, reason about the objects, and write captions that name the novel ones.

mod beam;
mod decoder;
mod draft;
mod mbr;
mod methods;
mod misnames;
mod mixture;
mod names;
mod network;
mod objects;
mod photo_match;
mod rehearsal;
pub(crate) mod sampling;
mod scorer;
mod trace;

pub use decoder::Decoder;
pub use draft::Captioned;
#[cfg(test)]
pub(crate) use misnames::barred_tokens;
pub use objects::{NovelObject, Reasoned, Support};
pub use photo_match::PhotoMatch;
pub use trace::{Finalist, Grounds, KnownObject, Trace};
