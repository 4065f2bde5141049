//! Reads the records of a file or a folder, whatever their layout.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::columns::{ColumnChoice, Columns, Purpose, column_name};
use super::folders::{self, Contents};
use super::record::{ImageKey, Record};
use super::{json_layouts, text_layouts};
use crate::io::input;
use crate::table::{Example, Fields, NAME_KEY, Reader, is_parquet, rows_of_any_parquet};
use crate::{Error, Result};

/// A layout is told from this much of a file.
const START_BYTES: u64 = 1 << 16;
/// The columns are chosen by this many rows.
const SAMPLED_ROWS: usize = 200;

/// Takes a record and the number of its file, or says what is wrong with it.
type Accept<'a> = &'a mut dyn FnMut(usize, Record) -> Result<(), String>;

/// A row's place in its file, such as `line 3`, and its fields.
pub(super) type PlacedRow = (String, Fields);

/// The reading of one file.
pub(super) struct Reading<'a> {
    pub(super) path: &'a Path,
    pub(super) purpose: Purpose,
    pub(super) choice: &'a ColumnChoice,
    /// Is given each record before it is accepted.
    complete: &'a dyn Fn(&mut Record),
    accept: &'a mut dyn FnMut(Record) -> Result<(), String>,
    /// The names of the columns that it has been found to have.
    pub(super) columns: &'a mut BTreeSet<String>,
}

impl Reading<'_> {
    /// Hands each record of the file, folder or zip archive at `path` to `accept`, and returns the names of the columns.
    pub(super) fn all(
        path: &Path,
        purpose: Purpose,
        choice: &ColumnChoice,
        accept: Accept,
    ) -> Result<BTreeSet<String>> {
        let mut columns = BTreeSet::new();
        let contents = folders::contents(path)?;
        let files = match &contents {
            Contents::Lists(files) => &files[..],
            Contents::Sidecars(_) => &[path.to_owned()],
        };
        for (number, file) in files.iter().enumerate() {
            let folder: Arc<Path> = if file.is_dir() { file } else { file.parent().unwrap_or(file) }.into();
            let inner_folder = folder.strip_prefix(path).ok().filter(|inner| !inner.as_os_str().is_empty());
            let in_training_file = file.file_name().is_some_and(|name| name.to_string_lossy().contains("train"));
            let complete = |Record { image, .. }: &mut Record| {
                image.list_folder = Some(folder.clone());
                image.in_training_file = in_training_file;
                // Lists in several folders may each name a `1.jpg` that lies beside them.
                if let Some(inner) = inner_folder.filter(|_| image.photo_beside_list().is_some()) {
                    image.file_name = image.file_name.take().map(|name| inner.join(name).display().to_string());
                    image.list_folder = Some(path.into());
                }
            };
            let accept = &mut |record| accept(number, record);
            let mut reading =
                Reading { path: file, purpose, choice, complete: &complete, accept, columns: &mut columns };
            match &contents {
                Contents::Lists(_) => reading.file()?,
                Contents::Sidecars(bundle) => folders::read_sidecars(bundle, &mut reading)?,
            }
        }
        Ok(columns)
    }

    /// It opens the file once, so that a pipe serves too.
    fn file(&mut self) -> Result<()> {
        let path = self.path;
        if is_parquet(path) {
            return self.parquet();
        }
        let mut stream = input::open(path)?;
        let mut start = Vec::new();
        stream.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(|cause| Error::reading(path, &cause))?;
        let text = String::from_utf8_lossy(&start).trim_start().to_owned();
        let stream = Box::new(Cursor::new(start).chain(stream));
        // A sheet's title may start with a bracket too.
        let is_array = text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', '[', ']', '"']));
        if text.starts_with('{') || is_array || (text.starts_with('[') && input::kind(path) == "json") {
            json_layouts::read(&text, stream, self)
        } else {
            text_layouts::read(text.lines().next().unwrap_or_default(), stream, self)
        }
    }

    fn parquet(&mut self) -> Result<()> {
        let path = self.path;
        let mut rows = (0..).zip(rows_of_any_parquet(path)?).map(|(row, fields)| Ok((format!("row {row}"), fields?)));
        if !Reader::<Example>::open(path).is_ok_and(|shard| shard.metadata(NAME_KEY).is_some()) {
            // A table has its columns in every row, so a null is an empty cell.
            let without_nulls = |(place, mut fields): PlacedRow| {
                fields.iter_mut().filter(|(_, value)| value.is_null()).for_each(|(_, value)| *value = "".into());
                (place, fields)
            };
            return self.rows(rows.map(|row| row.map(without_nulls)), "mend that row");
        }
        rows.try_for_each(|row: Result<PlacedRow>| {
            let (place, fields) = row?;
            self.add(Record::of_shard(fields), &place, "run `make shards`")
        })
    }

    /// Adds a record that was found at `place`, or fails with what is wrong there.
    pub(super) fn add(&mut self, record: Result<Record, String>, place: &str, remedy: &str) -> Result<()> {
        let added = record.and_then(|mut record| {
            (self.complete)(&mut record);
            (self.accept)(record)
        });
        added.map_err(|problem| Error::input(self.path, problem, remedy).at(place))
    }

    /// Chooses the columns by the first of `rows`, and adds a record for each.
    pub(super) fn rows(&mut self, rows: impl Iterator<Item = Result<PlacedRow>>, remedy: &str) -> Result<()> {
        let renamed = |(place, fields): PlacedRow| {
            (place, Fields::from_iter(fields.into_iter().map(|(name, value)| (column_name(&name), value))))
        };
        let mut rows = rows.map(|row| row.map(renamed));
        let sample = rows.by_ref().take(SAMPLED_ROWS).collect::<Result<Vec<_>>>()?;
        if sample.is_empty() {
            return Ok(());
        }
        let sampled = Vec::from_iter(sample.iter().map(|(_, fields)| fields));
        let columns = Columns::choose(self.path, &sampled, self.purpose, self.choice)?;
        self.columns.extend(columns.names.iter().cloned());
        for row in sample.into_iter().map(Ok).chain(rows) {
            let (place, fields) = row?;
            self.add(Record::of_row(&fields, &columns), &place, remedy)?;
        }
        Ok(())
    }
}

impl Record {
    fn of_shard(fields: Fields) -> Result<Self, String> {
        let field = |key: &str| fields.iter().find(|(name, _)| name == key).map_or(&Value::Null, |(_, value)| value);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let key = field("image_id").as_i64().map(|id| ImageKey::Number(crate::ImageId(id)));
        let mut record = Self { key, ..Self::default() };
        record.image.file_name = text(field("file_name"));
        record.image.domain = text(field("domain"));
        record.image.captions =
            field("captions").as_array().ok_or("it has no `captions`")?.iter().filter_map(text).collect();
        Ok(record)
    }
}
