//! The data stages of mcnoc. Each has a binary of its name, and a `run` function here.
//!
//! ```text
//! fetch ── classes ─┬─ corpus ── triplets ── manual
//!                   └─ features ── shards
//! ```
//!
//! ```
//! use mcnoc_runner::RunArgs;
//! use mcnoc_schemas::Layout;
//!
//! let out = tempfile::tempdir()?;
//! let set = vec!["demo.train_images=20".to_owned()];
//! let run = RunArgs { profile: "demo".into(), set, out: Some(out.path().into()), ..RunArgs::default() }.resolve()?;
//! mcnoc_stages::fetch::run(&run, mcnoc_stages::fetch::Goal::All)?;
//! mcnoc_stages::classes::run(&run)?;
//! assert!(run.out.path(Layout::CLASSES).exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod classes;
pub mod corpus;
mod dataset;
mod demo;
pub mod features;
pub mod fetch;
pub mod manual;
pub mod pack;
pub mod parser;
mod provenance;
mod rejects;
pub mod shards;
pub mod triplets;
