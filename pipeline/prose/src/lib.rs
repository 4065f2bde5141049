//! The neural parser for prose: its file, its fitting, and its use on a device. `mcnoc-nets` has the network, and
//! `mcnoc-language` reads triplets off its trees.
//!
//! ```no_run
//! use mcnoc_compute::OpenDevice;
//! use mcnoc_prose::ParserFiles;
//! use mcnoc_schemas::Config;
//!
//! let config = Config::defaults()?;
//! let parsers = ParserFiles::read(&config.parser)?.load(&config, &OpenDevice::CPU)?;
//! let trees = parsers.trees(["The boy's violin lay under the bed."])?;
//! println!("{:?}", parsers.linear.triplets_of(&trees[0]));
//! # Ok::<(), mcnoc_schemas::Error>(())
//! ```

mod file;
mod fit;
mod parse;
mod parsers;

pub use file::{Encoder, ProseFile};
pub use fit::fit;
pub use parse::NeuralParser;
pub use parsers::{ParserFiles, Parsers};
