//! What happens between training steps.

mod early_stopping;
mod follow_manual;
mod interface;
mod live_log;
mod logging;
mod monitor;
mod saving;
mod signals;

pub(super) use early_stopping::EarlyStopping;
pub(super) use follow_manual::FollowManual;
pub(super) use interface::{Hook, Pause, StepEnd};
pub(super) use live_log::LiveLog;
pub(super) use logging::Logging;
pub(super) use monitor::Monitor;
pub(super) use saving::Saving;
pub(super) use signals::Signals;
