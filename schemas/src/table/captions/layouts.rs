//! Tells the layout of a file or a folder, and hands it to the reader of that layout.

use std::collections::BTreeSet;
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::columns::{ColumnChoice, Purpose};
use super::folders::{self, Contents};
use super::reading::{PlacedRow, Reading};
use super::record::{ImageKey, Record};
use super::{json_layouts, text_layouts};
use crate::io::input;
use crate::table::{Example, Fields, NAME_KEY, Reader, is_parquet, rows_of_any_parquet};
use crate::{Error, Result};

/// A layout is told from this much of a file.
const START_BYTES: u64 = 1 << 16;

/// Takes a record and the number of its file, or says what is wrong with it.
type Accept<'a> = &'a mut dyn FnMut(usize, Record) -> Result<(), String>;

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
