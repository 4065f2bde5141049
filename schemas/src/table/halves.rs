//! Writes columns of float16 vectors as Parquet pages, straight from their bytes.
//!
//! Parquet stores a float16 as an array of two bytes, and the parquet crate makes an object of each: 7 ms for one image's
//! features. The pages here are ordinary ones, in the PLAIN encoding.

use std::fs::File;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float16Type;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;

/// A page holds about this many bytes, or one row.
const PAGE_BYTES: usize = 1 << 17;

/// A column that has in each row one vector, or a list of them.
pub(super) struct Halves<'a> {
    /// The bytes of each row.
    rows: Vec<&'a [u8]>,
    width: usize,
}

impl<'a> Halves<'a> {
    /// Nothing, if `array` is of another type or has no rows.
    pub(super) fn of(array: &'a dyn Array) -> Option<Self> {
        let lists = array.as_list_opt::<i32>();
        let vectors = lists.map_or(array, |lists| lists.values()).as_fixed_size_list_opt()?;
        let bytes = vectors.values().as_primitive_opt::<Float16Type>()?.values().inner().as_slice();
        let width = vectors.value_length() as usize;
        let start = |row: usize| 2 * width * lists.map_or(row, |lists| lists.value_offsets()[row] as usize);
        let rows = Vec::from_iter((0..array.len()).map(|row| &bytes[start(row)..start(row + 1)]));
        (cfg!(target_endian = "little") && !rows.is_empty()).then_some(Self { rows, width })
    }

    pub(super) fn append_to(&self, group: &mut SerializedRowGroupWriter<File>, column: ColumnDescPtr) -> Result<()> {
        let rows_a_page =
            (PAGE_BYTES * self.rows.len() / self.rows.iter().map(|row| row.len() + 1).sum::<usize>()).max(1);
        let pages =
            self.rows.par_chunks(rows_a_page).map(|rows| self.page(rows, &column)).collect::<Result<Vec<_>>>()?;
        let mut chunk = TrackedWrite::new(Vec::new());
        let mut writer = SerializedPageWriter::new(&mut chunk);
        let written = pages.into_iter().map(|page| writer.write_page(page)).collect::<Result<Vec<_>>>()?;
        let chunk = Bytes::from(chunk.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(written.iter().map(|page| i64::from(page.num_values)).sum())
            .set_total_uncompressed_size(written.iter().map(|page| page.uncompressed_size as i64).sum())
            .set_total_compressed_size(chunk.len() as i64)
            .set_data_page_offset(0)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: self.rows.len() as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, closed)
    }

    fn page(&self, rows: &[&[u8]], column: &ColumnDescPtr) -> Result<CompressedPage> {
        let mut repetition = Vec::new();
        let mut definition = Vec::new();
        let mut count = 0;
        for row in rows {
            // An empty list is one entry, at the lowest of both levels.
            let entries = (row.len() / 2).max(1);
            push_run(&mut definition, entries, if row.is_empty() { 0 } else { column.max_def_level() });
            for first in (0..entries).step_by(self.width) {
                push_run(&mut repetition, 1, i16::from(first > 0));
                push_run(&mut repetition, self.width.min(entries) - 1, column.max_rep_level());
            }
            count += entries as u32;
        }
        let mut plain = Vec::new();
        for levels in [repetition, definition] {
            plain.extend((levels.len() as u32).to_le_bytes().into_iter().chain(levels));
        }
        rows.iter().for_each(|row| plain.extend_from_slice(row));
        let page = Page::DataPage {
            buf: zstd::bulk::compress(&plain, ZstdLevel::default().compression_level())?.into(),
            num_values: count,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, plain.len()))
    }
}

/// A run of Parquet's RLE: twice its length as a ULEB128, and then its level.
fn push_run(runs: &mut Vec<u8>, length: usize, level: i16) {
    if length == 0 {
        return;
    }
    let mut header = 2 * length;
    while header >= 0x80 {
        runs.push(header as u8 | 0x80);
        header >>= 7;
    }
    runs.extend([header as u8, level as u8]);
}
