//! The stage runner: which stages there are, how each skips finished work, and what their binaries have in common.
//!
//! [`Stage::run`] publishes a stage's outputs whole or not at all. No other code replaces or deletes in an output folder.
//!
//! ```
//! use mcnoc_runner::Stage;
//! use mcnoc_schemas::table::{self, Word};
//!
//! let out = tempfile::tempdir()?;
//! let stage = Stage::new(out.path(), "words", 1).output("words.parquet");
//! stage.run(|staging, counts| {
//!     counts.keep("words", 1);
//!     table::write(&staging.join("words.parquet"), [Word { word: "zebra".into(), count: 3 }])
//! })?;
//!
//! let words: Vec<Word> = table::read(&out.path().join("words.parquet"))?;
//! assert_eq!(words[0].word, "zebra");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod args;
mod claims;
mod clean;
pub mod command_line;
mod data_set;
mod exit;
mod hashes;
mod inputs;
mod ledger;
mod logging;
mod manifest;
mod manifest_files;
mod planning;
mod progress;
mod publish;
mod record;
mod removal;
mod run;
mod scale;
mod stage;
mod stages;
mod storage;
mod store;

pub use args::RunArgs;
pub use claims::claim;
pub use clean::built_in;
pub use exit::{WOULD_RUN, exit_code};
pub use hashes::{remembered_hash, remembered_hash_of_all};
pub use inputs::Inputs;
pub use ledger::note_written;
pub use logging::{progress_bar, verbosity_flag};
pub use manifest::{Counts, Manifest};
pub use planning::{PLAN_VARIABLE, is_planning};
pub use progress::Progress;
pub use removal::Removal;
pub use run::Run;
pub use scale::Scale;
pub use stage::{Outcome, Stage, note_progress};
pub use stages::{Program, Resources, STAGES, StageSpec};
pub use storage::{Holding, Need, Storage, folder_size};
pub use store::{STORE_VARIABLE, Store};
