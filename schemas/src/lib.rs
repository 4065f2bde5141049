//! What the stages of mcnoc say to each other: tables and settings, and the reading of users' files.
//!
//! A stage reads [`Config`], opens its sources with [`io::input`], and writes [`table`]s.
//!
//! ```
//! use mcnoc_schemas::table::{self, Word};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("words.parquet");
//! table::write(&path, [Word { word: "zebra".into(), count: 3 }])?;
//! assert_eq!(table::read::<Word>(&path)?[0].word, "zebra");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod config;
mod error;
pub mod fault;
pub mod io;
pub mod table;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod transcendentals;

pub use config::{Config, HeldOut, Role, Share, Sources};
pub use error::{Error, Result, first_few, nearest};
pub use io::{Layout, Split, cache_folder, seeded_rank};
pub use table::{ClassId, ClassTable, CocoBox, Corners, ImageId, RelationId};

#[cfg(test)]
mod properties;
