//! The one configuration: defaults, then a profile, then a preset, then `SET`.

mod held_out;
mod layers;
mod settings;
mod share;
mod sources;
mod validate;

pub use held_out::HeldOut;
pub use layers::{DEFAULT_PROFILE, PRESET_MARK, unread_setting};
pub use layers::{flatten, lies_in};
pub use settings::*;
pub use share::Share;
pub use sources::{Role, Sources};

#[cfg(test)]
mod tests;
