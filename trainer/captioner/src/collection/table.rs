//! The file that a collection's captions go into. It is only ever replaced whole, so a kill leaves the last one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input::{Row, Sheet};
use mcnoc_schemas::io::json;
use mcnoc_schemas::io::output::{self, Delimiter, unguarded};
use mcnoc_schemas::table::{self, CaptionRow, rows_of_any_parquet};
use mcnoc_schemas::{Error, Result};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

const COLUMNS: [&str; 8] = ["file", "caption", "confidence", "objects", "error", "model", "setup_hash", "photo_hash"];
/// What stands between two objects in a cell.
const SEPARATOR: &str = "; ";
const REMEDY: &str = "write to another file, or add --overwrite to replace it";

#[derive(Clone, Copy)]
enum Format {
    Sheet(Delimiter),
    JsonLines,
    Parquet,
}

/// Rows by their files.
pub(super) type Rows = BTreeMap<String, CaptionRow>;

/// The row of `file`, or else one that spells it with its accents composed or, as macOS may store them, taken apart.
pub(super) fn row_of<'a>(rows: &'a Rows, file: &str) -> Option<&'a CaptionRow> {
    rows.get(file)
        .or_else(|| rows.get(&String::from_iter(file.nfc())))
        .or_else(|| rows.get(&String::from_iter(file.nfd())))
}

pub(super) struct CaptionTable {
    pub(super) path: PathBuf,
    format: Format,
    /// Whether what another captioner or another program wrote there may be lost.
    overwrite: bool,
}

impl CaptionTable {
    /// Fails if the file's ending is unknown, or if it is there and is no such table.
    pub(super) fn open(path: &Path, overwrite: bool) -> Result<Self> {
        let format = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "csv" => Format::Sheet(Delimiter::Csv),
            "tsv" => Format::Sheet(Delimiter::Tsv),
            "jsonl" | "ndjson" => Format::JsonLines,
            "parquet" => Format::Parquet,
            _ => {
                let problem = format!("the ending of {} names no format", path.display());
                return Err(Error::setting("--output", problem, "end it in .csv, .tsv, .jsonl or .parquet"));
            }
        };
        let table = Self { path: path.to_owned(), format, overwrite };
        table.stored().map(|_| table)
    }

    fn stored(&self) -> Result<Vec<CaptionRow>> {
        if !self.path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(Vec::new());
        }
        match self.parse() {
            Ok(rows) => Ok(rows),
            Err(_) if self.overwrite => Ok(Vec::new()),
            Err(cause) => {
                let cause = cause.lines().next().unwrap_or_default();
                Err(Error::input(
                    &self.path,
                    format!("it is not as `mcnoc caption` writes it, and would be lost ({cause})"),
                    REMEDY,
                ))
            }
        }
    }

    /// A column of the user's own is an error, since it would not be written back.
    fn parse(&self) -> Result<Vec<CaptionRow>, String> {
        let text = |error: Error| error.to_string();
        match self.format {
            Format::JsonLines => json::read_lines(&self.path, "a row of captions").map_err(text),
            Format::Parquet => {
                let row = |fields| serde_json::from_value(Value::from_iter(fields)).map_err(|cause| cause.to_string());
                rows_of_any_parquet(&self.path).map_err(text)?.map(|fields| row(fields.map_err(text)?)).collect()
            }
            Format::Sheet(_) => {
                let sheet = Sheet::open(&self.path, &[&COLUMNS[..1]]).map_err(text)?;
                let header = sheet.header();
                let places =
                    Vec::from_iter(COLUMNS.iter().filter_map(|column| header.iter().position(|name| name == column)));
                if places.len() < COLUMNS.len() || header.iter().filter(|name| !name.is_empty()).count() > COLUMNS.len()
                {
                    return Err(format!("its columns are not {}", COLUMNS.join(", ")));
                }
                let row = |Row { line, cells }| {
                    cells
                        .and_then(|cells| of_cells(&cells, &places))
                        .map_err(|problem| format!("line {line}: {problem}"))
                };
                sheet.map(|found| row(found.map_err(text)?)).collect()
            }
        }
    }

    /// The rows that are there. It fails if a captioner with another hash than `setup_hash` wrote one of their captions.
    pub(super) fn read(&self, setup_hash: &str) -> Result<Rows> {
        let mut rows = Rows::new();
        for row in self.stored()? {
            let is_foreign = row.caption.is_some() && row.setup_hash != setup_hash;
            let problem = match rows.get(&row.file) {
                _ if is_foreign => {
                    format!("the caption of {} is from another model, other settings or other objects", row.file)
                }
                Some(earlier) if *earlier != row => format!("it has two rows for {}", row.file),
                _ => {
                    rows.insert(row.file.clone(), row);
                    continue;
                }
            };
            if !self.overwrite {
                return Err(Error::input(&self.path, problem, REMEDY));
            }
        }
        Ok(rows)
    }

    /// Lays `new` over the rows that are there now, which other workers may have added to.
    pub(super) fn add(&self, new: Vec<CaptionRow>, setup_hash: &str) -> Result<()> {
        let _lock = output::lock_for_change(&self.path)?;
        let mut rows = self.read(setup_hash)?;
        for row in new {
            // A photo that is out of reach for now keeps the caption that it has.
            if !(row.photo_hash.is_empty() && rows.get(&row.file).is_some_and(|stored| stored.caption.is_some())) {
                rows.insert(row.file.clone(), row);
            }
        }
        let mut rows = rows.into_values();
        match self.format {
            Format::JsonLines => output::write_json_lines(&self.path, rows),
            Format::Parquet => table::write_whole(&self.path, |writer| rows.try_for_each(|row| writer.push(row))),
            Format::Sheet(delimiter) => output::write(&self.path, output::sheet(&COLUMNS, rows.map(cells), delimiter)),
        }
    }
}

fn cells(row: CaptionRow) -> Vec<String> {
    let CaptionRow { file, caption, confidence, objects, error, model, setup_hash, photo_hash } = row;
    let confidence = confidence.map(|share| share.to_string());
    let [caption, confidence, error] = [caption, confidence, error].map(Option::unwrap_or_default);
    vec![file, caption, confidence, objects.join(SEPARATOR), error, model, setup_hash, photo_hash]
}

/// `places` has the place of each of [`COLUMNS`] among `cells`.
fn of_cells(cells: &[String], places: &[usize]) -> Result<CaptionRow, String> {
    if cells.iter().enumerate().any(|(place, cell)| !cell.is_empty() && !places.contains(&place)) {
        return Err("it has a cell under no heading".to_owned());
    }
    let [file, caption, confidence, objects, error, model, setup_hash, photo_hash] =
        std::array::from_fn(|column| unguarded(&cells[places[column]]).to_owned());
    let [caption, confidence, error] =
        [caption, confidence, error].map(|cell| Some(cell).filter(|cell| !cell.is_empty()));
    let number =
        |text: String| text.replace(',', ".").parse().map_err(|_| format!("the confidence `{text}` is no number"));
    let objects = objects.split_terminator(SEPARATOR).map(str::to_owned).collect();
    Ok(CaptionRow {
        file,
        caption,
        confidence: confidence.map(number).transpose()?,
        objects,
        error,
        model,
        setup_hash,
        photo_hash,
    })
}
