//! Writes a Parquet table, or a folder of them, a row group at a time.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use super::{EXTRACTOR_KEY, NAME_KEY, Table, VERSION_KEY};
use crate::io::output;
use crate::{Error, Layout, Result};

/// A table being written. Use it inside [`Stage::run`](crate::Stage::run), which hides
/// unfinished files.
pub struct Writer<T> {
    path: PathBuf,
    metadata: Vec<(String, String)>,
    pending: Vec<T>,
    /// Opened with the first rows, which settle the width of the features.
    file: Option<ArrowWriter<File>>,
}

impl<T: Table> Writer<T> {
    /// A table at `path`. Tables of features name their `extractor`.
    pub fn new(path: &Path, extractor: Option<&str>) -> Self {
        let mut metadata = vec![(NAME_KEY.into(), T::NAME.into()), (VERSION_KEY.into(), T::VERSION.to_string())];
        metadata.extend(extractor.map(|extractor| (EXTRACTOR_KEY.into(), extractor.into())));
        Self { path: path.to_owned(), metadata, pending: Vec::new(), file: None }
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
        let closed = self.file.take().map(ArrowWriter::close).transpose();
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
        let schema = Arc::new(Schema::new_with_metadata(
            fields,
            self.metadata.iter().cloned().collect::<std::collections::HashMap<_, _>>(),
        ));
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let metadata = self.metadata.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
                let properties = WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::default()))
                    .set_key_value_metadata(Some(metadata.collect()));
                let writer = ArrowWriter::try_new(File::create(&self.path)?, schema.clone(), Some(properties.build()))?;
                self.file.insert(writer)
            }
        };
        file.write(&RecordBatch::try_new(schema, arrays)?)?;
        file.flush()
    }
}

/// A folder of tables being written, each with a bounded number of rows.
pub struct PartWriter<T> {
    root: PathBuf,
    folder: String,
    extractor: Option<String>,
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
            extractor: extractor.map(str::to_owned),
            rows_per_part: rows_per_part.max(1),
            rows: 0,
            current: Writer::new(&root.join(Layout::part_file(folder, 0)), extractor),
        }
    }

    /// Adds a row, in a new part if the last one is full.
    pub fn push(&mut self, row: T) -> Result<()> {
        if self.rows > 0 && self.rows.is_multiple_of(self.rows_per_part) {
            let path = self.root.join(Layout::part_file(&self.folder, self.rows / self.rows_per_part));
            std::mem::replace(&mut self.current, Writer::new(&path, self.extractor.as_deref())).finish()?;
        }
        self.rows += 1;
        self.current.push(row)
    }

    /// Closes the last part, and returns the number of rows in all.
    pub fn finish(self) -> Result<usize> {
        self.current.finish().map(|()| self.rows)
    }
}
