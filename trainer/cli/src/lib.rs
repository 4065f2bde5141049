//! The commands of `mcnoc`: the stages from `train` on, the captioner of photos, and the scorer.
//!
//! ```no_run
//! use mcnoc_model::Device;
//! use mcnoc_schemas::{RunArgs, Split};
//!
//! let run = RunArgs { profile: "demo".into(), sources: None, set: vec![], out: None }.resolve()?;
//! mcnoc::train::run(&run, Device::Auto)?;
//! mcnoc::evaluate::run(&run, Split::Test, &Default::default(), Device::Auto)?;
//! println!("{}", mcnoc::report::summary(&run, Split::Test)?);
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod bench;
mod calibrate;
pub mod caption;
pub mod evaluate;
pub mod export;
mod figures;
pub mod init;
mod page;
pub mod plan;
mod progress;
mod regions;
pub mod report;
pub mod score;
mod shards;
pub mod stage_binary;
pub mod sweep;
pub mod tokenise;
pub mod train;
mod trained;
