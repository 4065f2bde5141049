//! The stage runner: which stages there are, how each skips finished work, and what their binaries have in common.

mod args;
mod claims;
mod clean;
pub mod command_line;
mod exit;
mod hashes;
mod inputs;
mod logging;
mod manifest;
mod publish;
mod record;
mod scale;
mod share;
mod stage;
mod stages;
mod storage;
mod store;

pub use args::{Run, RunArgs};
pub use claims::claim;
pub use clean::clean;
pub use exit::{WOULD_RUN, exit_code};
pub use hashes::{remembered_hash, remembered_hash_of_all};
pub use inputs::Inputs;
pub use logging::{progress_bar, verbosity_flag};
pub use manifest::{Counts, Manifest};
pub use scale::Scale;
pub use share::Share;
pub use stage::{Outcome, PLAN_VARIABLE, Stage, is_planning, note_progress};
pub use stages::{Program, Resources, STAGES, StageSpec};
pub use storage::{Holding, Need, Storage};
pub use store::{STORE_VARIABLE, Store};
