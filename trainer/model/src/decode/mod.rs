//! Inference: write a template, reason about the objects, and write captions that name the novel ones.

mod beam;
mod confidence;
mod decoder;
mod draft;
mod kinds;
mod mbr;
mod methods;
mod misnames;
mod mixture;
mod network;
mod novel_names;
mod objects;
mod rehearsal;
mod scorer;
mod second_opinion;
mod trace;
mod wording;

pub use confidence::borne_out;
pub use decoder::{Decoded, Decoder};
pub use draft::Captioned;
#[cfg(test)]
pub(crate) use misnames::barred_tokens;
pub use novel_names::sentence;
pub use objects::{NovelObject, Reasoned, Standing, Support};
pub use second_opinion::{Recognised, Scene, SecondOpinion};
pub use trace::{Finalist, Grounds, KnownObject, Trace};
pub use wording::{Proposals, Wording, WordingEvidence, WordingOutcome};
