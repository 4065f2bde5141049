//! What the stages of mcnoc say to each other: tables, manifests and settings.
//!
//! A stage reads [`Config`], opens its sources with [`input`], and writes [`table`]s inside
//! [`Stage::run`], which skips finished work and publishes outputs whole or not at all.
//!
//! ```
//! use mcnoc_schemas::{Stage, table::{self, Word}};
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

mod boxes;
mod cache;
pub mod captions;
mod classes;
pub mod coco;
pub mod command_line;
pub mod config;
mod digest;
mod error;
mod exit;
mod held_out;
mod ids;
pub mod input;
pub mod json;
mod layout;
mod manifest;
pub mod manual_sheet;
pub mod output;
mod publish;
mod share;
mod sources;
mod stage;
mod store;
pub mod table;

pub use boxes::{CocoBox, Corners};
pub use cache::cache_folder;
pub use classes::{ClassTable, join};
pub use config::{Config, Run, RunArgs};
pub use digest::seeded_rank;
pub use error::{Error, Result, nearest};
pub use exit::{WOULD_RUN, exit_code};
pub use held_out::HeldOut;
pub use ids::{ClassId, ImageId, RelationId};
pub use layout::{Layout, Split};
pub use manifest::{Counts, Manifest};
pub use share::Share;
pub use sources::{Role, Sources};
pub use stage::{Outcome, PLAN_VARIABLE, Stage, is_planning};
pub use store::{STORE_VARIABLE, Store};

#[cfg(test)]
mod properties;
