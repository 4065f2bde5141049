//! The names of release 0.1, which keep working.

pub use crate::document_frequencies::{CiderVector as Prepared, DocumentFrequencies as Frequencies};
