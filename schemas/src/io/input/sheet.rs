//! CSV and TSV with a header, as people and spreadsheets save them.

use std::io::{self, BufRead, Cursor, Read};
use std::path::{Path, PathBuf};

use super::quotes::{AmbiguousQuote, MendedLines};
use crate::{Error, Result};

const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// The header is looked for in this many bytes and rows, so that a title may stand above it.
const SEARCHED_BYTES: u64 = 1 << 16;
const SEARCHED_ROWS: usize = 20;

/// The rows under a header. Blank rows are passed over.
pub struct Sheet {
    path: PathBuf,
    header: Vec<String>,
    records: csv::ByteRecordsIntoIter<MendedLines<Box<dyn BufRead>>>,
}

/// One row of a [`Sheet`].
pub struct Row {
    /// The line that it starts on, counted from 1.
    pub line: u64,
    /// Its cells without outer spaces, or what is wrong with them.
    pub cells: Result<Vec<String>, String>,
}

/// `columns` is the header's number of cells, or 0 while that is not known.
fn records<R: BufRead>(bytes: R, delimiter: u8, columns: usize) -> csv::ByteRecordsIntoIter<MendedLines<R>> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(MendedLines::new(bytes, delimiter, columns))
        .into_byte_records()
}

impl Sheet {
    /// The names of its columns, in lower case.
    pub fn header(&self) -> &[String] {
        &self.header
    }
    /// Finds the header that has a column for each of `required`, under any of that entry's names.
    /// Names are given in lower case with underscores, and match any letter case and spaces.
    pub fn open(path: &Path, required: &[&[&str]]) -> Result<Self> {
        let has_all = |row: &[String]| required.iter().all(|names| row.iter().any(|cell| names.contains(&&**cell)));
        Self::find(path, Box::new(super::open(path)?), has_all)?.ok_or_else(|| {
            let names: Vec<&str> = required.iter().map(|names| names[0]).collect();
            let remedy = format!("save it as CSV or TSV, under a first line such as `{}`", names.join(","));
            Error::input(path, "no header names the columns that are needed", remedy).at("line 1")
        })
    }

    /// The same of `stream`, the content of `path`, for the first row that `is_header`.
    pub(crate) fn find(
        path: &Path,
        mut stream: Box<dyn BufRead>,
        is_header: impl Fn(&[String]) -> bool,
    ) -> Result<Option<Self>> {
        let mut start = Vec::new();
        stream.by_ref().take(SEARCHED_BYTES).read_to_end(&mut start).map_err(|cause| Error::reading(path, &cause))?;
        let find = |delimiter: u8| {
            let name = |cell: &[u8]| String::from_utf8_lossy(cell).trim().to_lowercase().replace(' ', "_");
            let rows =
                records(&start[..], delimiter, 0).map_while(Result::ok).map(|row| Vec::from_iter(row.iter().map(name)));
            let (index, header) = rows.take(SEARCHED_ROWS).enumerate().find(|(_, row)| is_header(row))?;
            Some((index, delimiter, header))
        };
        let Some((index, delimiter, header)) = DELIMITERS.into_iter().filter_map(find).min_by_key(|found| found.0)
        else {
            return Ok(None);
        };
        let mut records =
            records(Box::new(Cursor::new(start).chain(stream)) as Box<dyn BufRead>, delimiter, header.len());
        records.nth(index);
        Ok(Some(Self { path: path.to_owned(), header, records }))
    }

    /// The column that has the first of `names` to occur.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|cell| cell == name))
    }

    fn unreadable(&self, cause: csv::Error) -> Error {
        match cause.kind() {
            csv::ErrorKind::Io(inner) if inner.get_ref().is_some_and(|inner| inner.is::<AmbiguousQuote>()) => {
                let remedy = "delete the quote, or if those lines are one cell, put each cell of its row in quotes";
                Error::input(&self.path, inner.to_string(), remedy)
                    .at(format!("line {}", self.records.reader().position().line()))
            }
            _ => Error::reading(&self.path, &io::Error::other(cause)),
        }
    }

    fn cells(&self, record: &csv::ByteRecord) -> Result<Vec<String>, String> {
        let texts = record.iter().map(|cell| str::from_utf8(cell).map(|text| text.trim().to_owned()));
        let mut cells = texts.collect::<Result<Vec<_>, _>>().map_err(|_| super::NOT_UTF8.to_owned())?;
        if cells.iter().skip(self.header.len()).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "it has {} cells under {} headings, so a cell may lack its quotes",
                cells.len(),
                self.header.len()
            ));
        }
        cells.resize(self.header.len(), String::new());
        Ok(cells)
    }
}

impl Iterator for Sheet {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        let is_blank = |record: &csv::ByteRecord| record.as_slice().trim_ascii().is_empty();
        Some(match self.records.find(|record| !record.as_ref().is_ok_and(is_blank))? {
            Ok(record) => {
                Ok(Row { line: record.position().map_or(0, csv::Position::line), cells: self.cells(&record) })
            }
            Err(cause) => Err(self.unreadable(cause)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<(u64, Result<String, String>)>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let sheet = Sheet::open(file.path(), &[&["name"], &["class_id"]])?;
        let column = sheet.column(&["name"]).unwrap();
        sheet.map(|row| row.map(|row| (row.line, row.cells.map(|cells| cells[column].clone())))).collect()
    }

    #[test]
    fn titles_delimiters_case_order_and_encodings_do_not_matter() {
        let utf16: Vec<u8> =
            "\u{feff}name\tclass_id\ncafé, hot\t1\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let semicolons = "My list;;\r\n;;\r\nClass ID; NAME ;\r\n;;\r\n1; café, hot;\r\n";
        for bytes in ["name,class_id\n\"café, hot\",1".as_bytes(), semicolons.as_bytes(), &utf16] {
            let names: Vec<_> = read(bytes).unwrap().into_iter().map(|(_, name)| name.unwrap()).collect();
            assert_eq!(names, ["café, hot"]);
        }
    }

    #[test]
    fn a_stray_quote_swallows_no_row_and_a_cell_may_still_have_several_lines() {
        let names = |text: &str| {
            Vec::from_iter(read(text.as_bytes()).unwrap().into_iter().map(|(line, name)| (line, name.unwrap())))
        };
        for delimiter in ["\t", ",", ";"] {
            for last in ["a \"nail\"", "nail", "\"nail\""] {
                let text = format!("class_id,name\n1,\"Keep out\n\n2,cat\n3,{last}\n").replace(',', delimiter);
                let last = if last.starts_with('"') { "nail" } else { last };
                assert_eq!(
                    names(&text),
                    [(2, "\"Keep out"), (4, "cat"), (5, last)].map(|(line, name)| (line, name.to_owned()))
                );
            }
        }
        let message = read(b"class_id,name\n0,dog\n1,\"Keep out\n2,nail of 2\"\n").unwrap_err().to_string();
        assert!(message.contains("line 3: a quote opens here"), "{message}");
        assert_eq!(names("class_id,name\n\"1\",\"a\n2,b\"\n"), [(2, "a\n2,b".to_owned())]);
        let cell = "A \"big\" cat,\n\nasleep, purring";
        assert_eq!(names(&format!("class_id,name\n1,\"{}\"\n", cell.replace('"', "\"\""))), [(2, cell.to_owned())]);
    }

    #[test]
    fn damage_is_placed() {
        // The encoding is told from the lines before the damage.
        let sound = "name,class_id\r\n".to_owned() + &"caf\u{e9},1\r\n".repeat(150_000);
        let rows = read(&[sound.as_bytes(), b"caf\xe9,1\r\n\r\na,b,2\n"].concat()).unwrap();
        let damaged = &rows[150_000..];
        assert!(
            matches!(damaged, [(150_002, Err(a)), (150_004, Err(b))] if a.contains("UTF-8") && b.contains("quotes"))
        );
        assert!(read(b"a,b\n").unwrap_err().to_string().contains("`name,class_id`"));
    }
}
