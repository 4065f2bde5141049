//! The one configuration: defaults, then a profile, then a preset, then `SET`.

mod held_out;
mod layers;
mod settings;
mod sources;
mod validate;

pub use held_out::HeldOut;
pub(crate) use layers::DEFAULT_PROFILE;
pub use layers::flatten;
pub use settings::*;
pub use sources::{Role, Sources};

pub use crate::compat::config::*;

#[cfg(test)]
mod tests;
