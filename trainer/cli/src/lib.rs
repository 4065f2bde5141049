//! The commands of `mcnoc`. Each turns its flags into a call to `mcnoc_captioner`, `mcnoc_train` or
//! `mcnoc_experiments`, and prints the result. A program is better served by those libraries.
//!
//! ```no_run
//! use mcnoc_compute::Device;
//! use mcnoc_runner::RunArgs;
//!
//! let arguments = RunArgs { profile: "demo".into(), ..RunArgs::default() };
//! mcnoc::evaluate::run(&arguments, None, &Default::default(), Device::Auto)?;
//! # Ok::<(), anyhow::Error>(())
//! ```

pub mod bench;
pub mod caption;
pub mod clean;
mod column_flags;
pub mod compare;
pub mod doctor;
pub mod evaluate;
pub mod fine_tune;
pub mod init;
mod model_flags;
pub mod plan;
pub mod report;
pub mod score;
mod spice_flags;
pub mod stage_binary;
pub mod storage;
pub mod sweep;
pub mod teach;
pub mod tokenise;
pub mod train;
