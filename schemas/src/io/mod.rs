//! Input and output: the one reader of users' files, writes that are whole or absent, and where outputs lie.

mod cache;
pub mod digest;
mod disk;
pub mod input;
pub mod json;
mod layout;
mod memory;
pub mod output;
mod reads;
mod toml_text;

pub use cache::cache_folder;
pub use digest::{of_bytes as sha256, seeded_rank};
pub use disk::{free_bytes, has_locks};
pub use input::photo_files::{FoundPhotos, common_folder, located, name_within, photo_files};
pub use layout::{Layout, Split};
pub use memory::require_memory;
pub use reads::{Reads, note_read};
pub use toml_text::parse_toml;
