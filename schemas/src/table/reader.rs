//! Streams a Parquet table, a row group at a time.

use std::fmt::Display;
use std::fs::File;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::column::{Column, decode_column};
use super::{Annotations, CHECKED_KEY, Columns, Example, ImageFeatures, NAME_KEY, Table, VERSION_KEY};
use crate::{Error, ImageId, Result};

/// Nearly all the bytes of features and of shards.
const VECTOR_COLUMNS: &[&str] = &["features", "image_feature", "photo_tokens", "matcher_vector"];

type Decode<U> = fn(&RecordBatch) -> Result<Vec<U>, String>;

/// An open table. It holds no file handle between reads, so thousands can be open at once.
pub struct Reader<T> {
    path: PathBuf,
    footer: ArrowReaderMetadata,
    row: PhantomData<fn() -> T>,
}

impl<T: Table> Reader<T> {
    /// Reads the footer, and refuses another kind of table or a newer version. A file with
    /// neither mark, as other programs write, is taken at its columns.
    pub fn open(path: &Path) -> Result<Self> {
        crate::io::note_read(path);
        let file = File::open(path).map_err(|cause| Error::reading(path, &cause))?;
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::load(&file, options).map_err(|cause| damaged(path, cause))?;
        let reader = Self { path: path.to_owned(), footer, row: PhantomData };
        if let Some(name) = reader.metadata(NAME_KEY).filter(|&name| name != T::NAME) {
            return Err(Error::input(path, format!("this is a {name} table"), format!("name a {} table", T::NAME)));
        }
        match reader.metadata(VERSION_KEY) {
            Some(version) if !version.parse().is_ok_and(|version: u32| version <= T::VERSION) => {
                let problem =
                    format!("{} version {version} is newer than this release, which reads {}", T::NAME, T::VERSION);
                Err(Error::input(path, problem, "upgrade mcnoc"))
            }
            _ => Ok(reader),
        }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A value of the file's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        let pairs = self.footer.metadata().file_metadata().key_value_metadata()?;
        pairs.iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.footer.metadata().file_metadata().num_rows() as usize
    }

    /// The number of row groups.
    pub fn group_count(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    /// The rows of one group, in batches of at most [`Table::GROUP_ROWS`].
    pub fn group(&self, index: usize) -> Box<dyn Iterator<Item = Result<Vec<T>>> + Send + '_> {
        self.decode_group(index, T::GROUP_ROWS, &[], T::decode)
    }

    /// Decodes a row group in batches of `size`, without the columns that are `skipped`.
    fn decode_group<'a, U: 'a>(
        &'a self,
        index: usize,
        size: usize,
        skipped: &[&str],
        decode: Decode<U>,
    ) -> Box<dyn Iterator<Item = Result<Vec<U>>> + Send + 'a> {
        let place = format!("row group {index}");
        let schema = self.footer.parquet_schema();
        let fields = schema.root_schema().get_fields().iter().enumerate();
        let wanted = ProjectionMask::roots(
            schema,
            fields.filter(|(_, field)| !skipped.contains(&field.name())).map(|(at, _)| at),
        );
        let opened = File::open(&self.path).map_err(|cause| Error::reading(&self.path, &cause)).and_then(|file| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.footer.clone());
            let builder = builder.with_row_groups(vec![index]).with_batch_size(size).with_projection(wanted);
            builder.build().map_err(|cause| damaged(&self.path, cause).at(&place))
        });
        let batches = match opened {
            Ok(batches) => batches,
            Err(error) => return Box::new([error].into_iter().map(Err)),
        };
        Box::new(batches.map(move |batch| {
            let batch = batch.map_err(|cause| damaged(&self.path, cause).at(&place))?;
            let remedy = || format!("write it as a {} table, as docs/tables.md describes", T::NAME);
            decode(&batch).map_err(|problem| Error::input(&self.path, problem, remedy()).at(&place))
        }))
    }

    /// Every row, in batches of at most [`Table::GROUP_ROWS`].
    pub fn batches(&self) -> impl Iterator<Item = Result<Vec<T>>> {
        (0..self.group_count()).flat_map(|index| self.group(index))
    }

    /// Every row.
    pub fn rows(&self) -> impl Iterator<Item = Result<T>> {
        self.batches().flat_map(|batch| {
            let (rows, error) = match batch {
                Ok(rows) => (rows, None),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            rows.into_iter().map(Ok).chain(error)
        })
    }
}

impl Reader<ImageFeatures> {
    /// Whether its writer vouched for every row.
    pub fn is_checked(&self) -> bool {
        self.metadata(CHECKED_KEY).is_some()
    }

    /// The first image that has a region. It decodes no more than it must.
    pub fn first_with_regions(&self) -> Result<Option<ImageFeatures>> {
        for rows in (0..self.group_count()).flat_map(|index| self.decode_group(index, 1, &[], ImageFeatures::decode)) {
            if let Some(image) = rows?.pop().filter(|image| !image.boxes.is_empty()) {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }

    /// The rows of one group without their vectors, which are not read.
    pub fn outlines(&self, group: usize) -> Result<Vec<ImageFeatures>> {
        let decode: Decode<ImageFeatures> = |batch| {
            let none = Vec::<Vec<half::f16>>::new();
            let schema = batch.schema();
            let stored = schema.fields().iter().map(|field| field.name().as_str()).zip(batch.columns().to_vec());
            let columns = stored.chain([("features", Column::encode(&vec![&none; batch.num_rows()]))]);
            ImageFeatures::decode(&RecordBatch::try_from_iter(columns).map_err(|cause| cause.to_string())?)
        };
        let batches = self.decode_group(group, ImageFeatures::GROUP_ROWS, VECTOR_COLUMNS, decode);
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Reader<Example> {
    /// What people said of each image. Its vectors are not read.
    pub fn annotations(&self) -> Result<Vec<(ImageId, Annotations)>> {
        let decode: Decode<(ImageId, Annotations)> =
            |batch| Ok(decode_column(batch, "image_id", true)?.into_iter().zip(Annotations::decode(batch)?).collect());
        let batches = (0..self.group_count())
            .flat_map(|index| self.decode_group(index, Example::GROUP_ROWS, VECTOR_COLUMNS, decode));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }
}

pub(super) fn damaged(path: &Path, cause: impl Display) -> Error {
    let remedy = "get a complete copy, compressed with zstd or Snappy, or run the stage that writes it";
    Error::input(path, format!("not a readable Parquet file ({cause})"), remedy)
}
