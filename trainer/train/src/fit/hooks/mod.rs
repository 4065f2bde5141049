//! What happens between training steps.

mod early_stopping;
mod follow_manual;
mod interface;
mod logging;
mod saving;
mod signals;

pub(super) use early_stopping::EarlyStopping;
pub(super) use follow_manual::FollowManual;
pub(super) use interface::{Hook, Pause, StepEnd};
pub(super) use logging::Logging;
pub(super) use saving::Saving;
pub(super) use signals::Signals;
