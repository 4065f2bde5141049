//! Lists damaged records, and stops a source that has too many.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Error, Layout, Result};

use super::records::{Damage, Record};

/// After this many, a source is judged by its share so far, so that a wrong file is not read to its end.
const JUDGED_EARLY: usize = 10_000;

pub(super) struct Rejects {
    path: PathBuf,
    file: BufWriter<File>,
    limit: f64,
    /// Of the current source.
    records: usize,
    damaged: usize,
    first: Option<Damage>,
}

impl Rejects {
    pub(super) fn create(path: &Path, limit: f64) -> Result<Self> {
        let file = BufWriter::new(File::create(path).map_err(|cause| Error::writing(path, cause))?);
        Ok(Self { path: path.to_owned(), file, limit, records: 0, damaged: 0, first: None })
    }

    /// The sentences of `record`, or none after listing it.
    pub(super) fn sift(&mut self, record: Record) -> Result<Vec<Sentence>> {
        self.records += 1;
        record.or_else(|damage| {
            writeln!(self.file, "{}", serde_json::json!(damage)).map_err(|cause| Error::writing(&self.path, cause))?;
            self.damaged += 1;
            self.first.get_or_insert(damage);
            if self.damaged >= JUDGED_EARLY { self.judge() } else { Ok(()) }.map(|()| Vec::new())
        })
    }

    fn judge(&self) -> Result<()> {
        let (damaged, records, limit) = (self.damaged, self.records, self.limit);
        let Some(first) = self.first.clone().filter(|_| damaged as f64 > limit * records as f64) else { return Ok(()) };
        let problem = format!(
            "{}. In all, {damaged} of {records} records are damaged, and corpus.max_rejects is {limit}",
            first.problem
        );
        let remedy = format!("mend the file, or raise that setting to skip them and find them in {}", Layout::REJECTS);
        Err(Damage { problem, ..first }.error(remedy))
    }

    /// The number of damaged records in the source that has ended.
    pub(super) fn end_source(&mut self) -> Result<usize> {
        self.judge()?;
        (self.records, self.first) = (0, None);
        Ok(std::mem::take(&mut self.damaged))
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.file.flush().map_err(|cause| Error::writing(&self.path, cause))
    }
}
