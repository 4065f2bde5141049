//! Every table: its Arrow schema, versioned Parquet reading and writing, and the files that users bring as tables.
//!
//! A table is a row type. Its fields are its columns, and its file carries [`Table::NAME`] and
//! [`Table::VERSION`] as the metadata `mcnoc.table` and `mcnoc.version`.

mod any_parquet;
mod boxes;
pub mod captions;
mod classes;
pub mod coco;
mod column;
mod extractor;
mod halves;
mod ids;
pub mod manual_sheet;
pub mod photo_names;
mod reader;
pub mod relations;
mod rows;
mod writer;

use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch};

pub use any_parquet::{Fields, is_parquet, rows_of_any_parquet};
pub use boxes::{CocoBox, Corners};
pub use classes::{ClassTable, UserObject, join, unknown};
pub use column::{Embedding, FeatureMatrix};
pub use extractor::{has_same_regions, is_same_extractor};
pub use ids::{ClassId, ImageId, RelationId};
pub use reader::Reader;
pub(crate) use rows::MOST_REGIONS;
pub use rows::{
    Annotations, CaptionRow, Class, ClassVector, Evidence, Example, ImageFeatures, ManualEntry, PhotolessText,
    Sentence, SweepResult, Triplet, TripletCount, Word,
};
pub use writer::{PartWriter, Writer};

use crate::Result;

const NAME_KEY: &str = "mcnoc.table";
const VERSION_KEY: &str = "mcnoc.version";
/// Marks a table of features whose every row has been checked and is complete.
const CHECKED_KEY: &str = "mcnoc.checked";
/// The metadata key of feature tables and shards that says what made the features.
pub const EXTRACTOR_KEY: &str = "extractor";

/// The metadata key of manuals and shards whose JSON says what they were made from.
pub const PROVENANCE_KEY: &str = "mcnoc.provenance";

/// Rows that convert to and from Arrow columns.
pub trait Columns: Sized {
    /// Each column's name, values, and whether it may hold nulls.
    fn encode(rows: &[&Self]) -> Vec<(&'static str, ArrayRef, bool)>;
    /// The rows of `batch`, or what is wrong with a column. Other columns are ignored.
    fn decode(batch: &RecordBatch) -> Result<Vec<Self>, String>;
}

/// Rows that are stored as a Parquet file.
pub trait Table: Columns {
    /// The kind of table.
    const NAME: &str;
    /// The version of its layout. Readers refuse a newer one.
    const VERSION: u32 = 1;
    /// The rows of a row group, which is what a reader holds in memory.
    const GROUP_ROWS: usize = 16_384;
}

/// Reads a whole table.
pub fn read<T: Table>(path: &Path) -> Result<Vec<T>> {
    Reader::open(path)?.rows().collect()
}

/// Writes a whole table.
pub fn write<T: Table>(path: &Path, rows: impl IntoIterator<Item = T>) -> Result<()> {
    let mut writer = Writer::new(path, None);
    rows.into_iter().try_for_each(|row| writer.push(row))?;
    writer.finish()
}

/// Writes a table outside a stage, whole or not at all. `fill` pushes its rows.
pub fn write_whole<T: Table>(path: &Path, fill: impl FnOnce(&mut Writer<T>) -> Result<()>) -> Result<()> {
    let failed = |cause| crate::Error::writing(path, cause);
    let draft = tempfile::NamedTempFile::new().map_err(failed)?;
    let mut writer = Writer::new(draft.path(), None);
    fill(&mut writer).and_then(|()| writer.finish())?;
    crate::io::output::write(path, std::fs::read(draft.path()).map_err(failed)?)
}

#[cfg(test)]
mod tests;
