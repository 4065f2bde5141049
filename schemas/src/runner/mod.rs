//! The stage runner: which stages there are, how each skips finished work, and what their binaries have in common.

mod args;
pub mod command_line;
mod exit;
mod hashes;
mod logging;
mod manifest;
mod publish;
mod share;
mod stage;
mod stages;
mod store;

pub use args::{Run, RunArgs};
pub use exit::{WOULD_RUN, exit_code};
pub use logging::{progress_bar, verbosity_flag};
pub use manifest::{Counts, Manifest};
pub use share::Share;
pub use stage::{Outcome, PLAN_VARIABLE, Stage, is_planning};
pub use stages::{Program, Resources, STAGES, StageSpec};
pub use store::{STORE_VARIABLE, Store};
