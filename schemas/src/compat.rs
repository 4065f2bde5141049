//! The paths of release 0.1, which keep working.

pub(crate) mod root {
    pub use crate::io::{input, json, output};
    pub use crate::runner::command_line;
    pub use crate::table::{captions, coco, join, manual_sheet};
}

pub(crate) mod config {
    pub use crate::io::parse_toml;
    pub use crate::runner::{Run, RunArgs};
}

/// Writes a line to standard error, where `eprintln!` would panic on a closed pipe or a full disk.
#[macro_export]
macro_rules! say {
    ($($text:tt)*) => {{
        let _ = ::std::io::Write::write_all(&mut ::std::io::stderr(), (format!($($text)*) + "\n").as_bytes());
    }};
}
