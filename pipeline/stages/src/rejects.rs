//! Lists damaged records, and stops a source that has too many.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use mcnoc_schemas::{Error, Result};
use serde::Serialize;

/// As much of a damaged record as is kept, in characters.
const EXCERPT: usize = 300;

/// After this many, a source is judged by its share so far, so that a wrong file is not read to its end.
const JUDGED_EARLY: usize = 10_000;

/// A record that cannot be read, in a file that can.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Damage {
    #[serde(serialize_with = "display")]
    pub(crate) file: PathBuf,
    pub(crate) place: String,
    pub(crate) problem: String,
    pub(crate) record: String,
}

fn display<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Damage {
    pub(crate) fn new(file: &Path, place: impl Display, problem: impl Display, record: &str) -> Self {
        let place = place.to_string();
        let problem = problem.to_string();
        let record = record.chars().take(EXCERPT).collect();
        Self { file: file.to_owned(), place, problem, record }
    }

    /// For a reader that skips nothing.
    pub(crate) fn error(self, remedy: impl Display) -> Error {
        Error::input(&self.file, self.problem, remedy).at(self.place)
    }
}

impl Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}: {}", self.file.display(), self.place, self.problem)
    }
}

pub(crate) struct Rejects {
    path: PathBuf,
    file: BufWriter<File>,
    /// The setting that `limit` comes from.
    key: &'static str,
    limit: f64,
    /// The records of the current source.
    records: usize,
    damaged: usize,
    first: Option<Damage>,
}

impl Rejects {
    pub(crate) fn create(path: &Path, key: &'static str, limit: f64) -> Result<Self> {
        let file = BufWriter::new(File::create(path).map_err(|cause| Error::writing(path, cause))?);
        Ok(Self { path: path.to_owned(), file, key, limit, records: 0, damaged: 0, first: None })
    }

    /// Lists `damage` without holding it against the source.
    pub(crate) fn list(&mut self, damage: &Damage) -> Result<()> {
        writeln!(self.file, "{}", serde_json::json!(damage)).map_err(|cause| Error::writing(&self.path, cause))
    }

    /// What `record` holds, or nothing after listing it.
    pub(crate) fn sift<T>(&mut self, record: Result<T, Damage>) -> Result<Option<T>> {
        self.records += 1;
        record.map(Some).or_else(|damage| {
            self.list(&damage)?;
            self.damaged += 1;
            self.first.get_or_insert(damage);
            if self.damaged >= JUDGED_EARLY { self.judge() } else { Ok(()) }.map(|()| None)
        })
    }

    fn judge(&self) -> Result<()> {
        let damaged = self.damaged;
        let records = self.records;
        let key = self.key;
        let limit = self.limit;
        let Some(first) = self.first.clone().filter(|_| damaged as f64 > limit * records as f64) else { return Ok(()) };
        let problem =
            format!("{}. In all, {damaged} of {records} records are damaged, and {key} is {limit}", first.problem);
        let remedy = format!(
            "mend the file, or raise that setting to skip them and find them in {}",
            self.path.file_name().unwrap_or_default().display()
        );
        Err(Damage { problem, ..first }.error(remedy))
    }

    /// The number of damaged records in the source that has ended.
    pub(crate) fn end_source(&mut self) -> Result<usize> {
        self.judge()?;
        (self.records, self.first) = (0, None);
        Ok(std::mem::take(&mut self.damaged))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.file.flush().map_err(|cause| Error::writing(&self.path, cause))
    }
}
