//! Turns the rows of one file into records, whatever its layout.

use std::collections::BTreeSet;
use std::path::Path;

use tracing::warn;

use super::columns::{ColumnChoice, Columns, Purpose, column_name};
use super::record::Record;
use crate::table::Fields;
use crate::{Error, Result};

/// The columns are chosen by this many rows.
const SAMPLED_ROWS: usize = 200;

/// A row's place in its file, such as `line 3`, and its fields.
pub(super) type PlacedRow = (String, Fields);

/// The reading of one file.
pub(super) struct Reading<'a> {
    pub(super) path: &'a Path,
    pub(super) purpose: Purpose,
    pub(super) choice: &'a ColumnChoice,
    /// Is given each record before it is accepted.
    pub(super) complete: &'a dyn Fn(&mut Record),
    pub(super) accept: &'a mut dyn FnMut(Record) -> Result<(), String>,
    /// The names of the columns that it has been found to have.
    pub(super) columns: &'a mut BTreeSet<String>,
}

impl Reading<'_> {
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
        let mut failures = 0;
        let mut rows = rows.map(|row| row.map(renamed)).filter(|row| {
            let is_a_failure = row.as_ref().is_ok_and(|(_, fields)| is_a_failure(fields));
            failures += usize::from(is_a_failure);
            !is_a_failure
        });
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
        if failures > 0 {
            warn!("{}: passed over {failures} rows that have an `error` in place of a caption", self.path.display());
        }
        Ok(())
    }
}

/// Whether it is the row that `mcnoc caption --output` gives a photo that it could not read.
fn is_a_failure(row: &Fields) -> bool {
    let has_text =
        |key: &str| row.iter().find(|(name, _)| name == key).map(|(_, value)| !value.is_null() && *value != "");
    [has_text("error"), has_text("caption")] == [Some(true), Some(false)]
}
