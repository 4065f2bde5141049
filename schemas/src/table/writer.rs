//! Writes a Parquet table, or a folder of them, a row group at a time.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::halves::Halves;
use super::{CHECKED_KEY, EXTRACTOR_KEY, NAME_KEY, PROVENANCE_KEY, Table, VERSION_KEY};
use crate::io::output;
use crate::{Error, Layout, Result};

/// A table being written. Use it inside the runner's `Stage::run`, which hides
/// unfinished files.
pub struct Writer<T> {
    path: PathBuf,
    metadata: Vec<(String, String)>,
    pending: Vec<T>,
    /// Opened with the first rows, which settle the width of the features.
    file: Option<(SerializedFileWriter<File>, ArrowRowGroupWriterFactory)>,
    /// The types of those rows' columns.
    types: Vec<DataType>,
}

impl<T: Table> Writer<T> {
    /// A table at `path`. Tables of features name their `extractor`.
    pub fn new(path: &Path, extractor: Option<&str>) -> Self {
        let mut metadata = vec![(NAME_KEY.into(), T::NAME.into()), (VERSION_KEY.into(), T::VERSION.to_string())];
        metadata.extend(extractor.map(|extractor| (EXTRACTOR_KEY.into(), extractor.into())));
        Self { path: path.to_owned(), metadata, pending: Vec::new(), file: None, types: Vec::new() }
    }

    /// With `json`, which says what it was made from, in its metadata.
    #[must_use]
    pub fn with_provenance(mut self, json: &str) -> Self {
        self.metadata.push((PROVENANCE_KEY.into(), json.into()));
        self
    }

    /// Adds a row.
    pub fn push(&mut self, row: T) -> Result<()> {
        self.pending.push(row);
        if self.pending.len() == T::GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    /// Writes the last rows and the footer.
    pub fn finish(mut self) -> Result<()> {
        if !self.pending.is_empty() || self.file.is_none() {
            self.flush()?;
        }
        let closed = self.file.take().map(|(file, _)| file.close()).transpose();
        closed.map(drop).map_err(|cause| Error::writing(&self.path, cause))
    }

    fn flush(&mut self) -> Result<()> {
        output::create_parent(&self.path)?;
        self.write_group().map_err(|cause| Error::writing(&self.path, cause))
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let rows = std::mem::take(&mut self.pending);
        let (fields, arrays): (Vec<_>, Vec<_>) = T::encode(&rows.iter().collect::<Vec<_>>())
            .into_iter()
            .map(|(name, array, nullable)| (Field::new(name, array.data_type().clone(), nullable), array))
            .unzip();
        let (file, factory) = match &mut self.file {
            Some(opened) => opened,
            None => {
                let schema =
                    Schema::new_with_metadata(fields.clone(), HashMap::<_, _>::from_iter(self.metadata.clone()));
                let metadata = self.metadata.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
                // Pages are not indexed, since those of float16 have no statistics.
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .set_statistics_enabled(EnabledStatistics::Chunk)
                    .set_offset_index_disabled(true)
                    .set_key_value_metadata(Some(metadata.collect()));
                let writer =
                    ArrowWriter::try_new(File::create(&self.path)?, Arc::new(schema), Some(properties.build()))?;
                self.types = arrays.iter().map(|array| array.data_type().clone()).collect();
                self.file.insert(writer.into_serialized_writer()?)
            }
        };
        if rows.is_empty() {
            return Ok(());
        }
        if fields.len() != self.types.len() {
            return Err(ParquetError::General("only some rows have photo tokens or a matcher's vector".to_owned()));
        }
        if let Some((field, _)) = fields.iter().zip(&self.types).find(|(field, first)| field.data_type() != *first) {
            return Err(ParquetError::General(format!("`{}` has another width than in the first rows", field.name())));
        }
        // Every field has one leaf, and so one column.
        let columns = file.schema_descr().columns().to_vec();
        let writers = factory.create_column_writers(file.flushed_row_groups().len())?;
        let mut group = file.next_row_group()?;
        for (((field, array), column), mut writer) in fields.iter().zip(&arrays).zip(columns).zip(writers) {
            match Halves::of(array) {
                Some(halves) => halves.append_to(&mut group, column)?,
                None => {
                    compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
                    writer.close()?.append_to_row_group(&mut group)?;
                }
            }
        }
        group.close().map(drop)
    }
}

/// A folder of tables being written, each with a bounded number of rows.
pub struct PartWriter<T> {
    root: PathBuf,
    folder: String,
    rows_per_part: usize,
    rows: usize,
    current: Writer<T>,
}

impl<T: Table> PartWriter<T> {
    /// Writes `root/folder/part-00000.parquet` and so on.
    pub fn new(root: &Path, folder: &str, rows_per_part: usize, extractor: Option<&str>) -> Self {
        Self {
            root: root.to_owned(),
            folder: folder.to_owned(),
            rows_per_part: rows_per_part.max(1),
            rows: 0,
            current: Writer::new(&root.join(Layout::part_file(folder, 0)), extractor),
        }
    }

    /// With `json`, which says what they were made from, in the metadata of each.
    #[must_use]
    pub fn with_provenance(self, json: &str) -> Self {
        Self { current: self.current.with_provenance(json), ..self }
    }

    /// Vouches that each row is checked and complete, so that a run may copy these tables as they are.
    #[must_use]
    pub fn checked(mut self) -> Self {
        self.current.metadata.push((CHECKED_KEY.into(), "true".into()));
        self
    }

    /// Adds a row, in a new part if the last one is full.
    pub fn push(&mut self, row: T) -> Result<()> {
        if self.rows > 0 && self.rows.is_multiple_of(self.rows_per_part) {
            let path = self.root.join(Layout::part_file(&self.folder, self.rows / self.rows_per_part));
            let next = Writer { metadata: self.current.metadata.clone(), ..Writer::new(&path, None) };
            std::mem::replace(&mut self.current, next).finish()?;
        }
        self.rows += 1;
        self.current.push(row)
    }

    /// Closes the last part, and returns the number of rows in all.
    pub fn finish(self) -> Result<usize> {
        self.current.finish().map(|()| self.rows)
    }
}
