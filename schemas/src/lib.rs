//! What the stages of mcnoc say to each other: tables, manifests and settings.
//!
//! A stage reads [`Config`], opens its sources with [`io::input`], and writes [`table`]s inside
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

pub mod config;
mod error;
pub mod io;
pub mod runner;
pub mod table;

pub use config::{Config, HeldOut, Role, Sources};
pub use error::{Error, Result, nearest};
pub use io::{Layout, Split, cache_folder, seeded_rank};
pub use runner::{
    Counts, Manifest, Outcome, PLAN_VARIABLE, Run, RunArgs, STORE_VARIABLE, Share, Stage, Store, WOULD_RUN, exit_code,
    is_planning,
};
pub use table::{ClassId, ClassTable, CocoBox, Corners, ImageId, RelationId};

#[cfg(test)]
mod properties;
