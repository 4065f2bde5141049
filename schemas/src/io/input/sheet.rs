//! CSV and TSV with a header, as people and spreadsheets save them.

use std::io::{self, BufRead, Cursor, Read};
use std::path::{Path, PathBuf};

use super::limits::ShortLines;
use crate::{Error, Result};

const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];
/// The header is looked for in this many bytes and rows, so that a title may stand above it.
const SEARCHED_BYTES: u64 = 1 << 16;
const SEARCHED_ROWS: usize = 20;

/// The rows under a header. Blank rows are passed over.
pub struct Sheet {
    path: PathBuf,
    header: Vec<String>,
    delimiter: u8,
    records: Records<Box<dyn BufRead>>,
    /// The header as a row, and whether it is still to be given as one.
    first_row: Option<(u64, csv::ByteRecord)>,
    keeps_first_row: bool,
}

/// One row of a [`Sheet`].
pub struct Row {
    /// The line that it starts on, counted from 1.
    pub line: u64,
    /// Its cells without outer spaces, or what is wrong with them.
    pub cells: Result<Vec<String>, String>,
}

type Records<R> = csv::ByteRecordsIntoIter<ShortLines<R>>;

fn records<R: Read>(bytes: R, delimiter: u8) -> Records<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(ShortLines::new(bytes))
        .into_byte_records()
}

impl Sheet {
    /// The names of its columns, in lower case and with underscores.
    pub fn header(&self) -> &[String] {
        &self.header
    }

    /// Finds the header that has a column for each of `required`, under any of that entry's names.
    /// Names are given in lower case with underscores, and match any letter case and spaces.
    pub fn open(path: &Path, required: &[&[&str]]) -> Result<Self> {
        let has_all = |row: &[String]| required.iter().all(|names| row.iter().any(|cell| names.contains(&&**cell)));
        let found = Self::find(path, Box::new(super::open(path)?), |row| has_all(row).then_some(()))?;
        found.map(|(sheet, ())| sheet).ok_or_else(|| {
            let names: Vec<&str> = required.iter().map(|names| names[0]).collect();
            let remedy = format!("save it as CSV or TSV, under a first line such as `{}`", names.join(","));
            Error::input(path, "no header names the columns that are needed", remedy).at("line 1")
        })
    }

    /// Opens `stream`, the content of `path`, under the first of the rows that have the lowest `rank` as a header.
    pub(crate) fn find<T: Copy + Ord>(
        path: &Path,
        mut stream: Box<dyn BufRead>,
        rank: impl Fn(&[String]) -> Option<T>,
    ) -> Result<Option<(Self, T)>> {
        let mut start = Vec::new();
        stream.by_ref().take(SEARCHED_BYTES).read_to_end(&mut start).map_err(|cause| Error::reading(path, &cause))?;
        let name = |cell: &[u8]| String::from_utf8_lossy(cell).trim().to_lowercase().replace(' ', "_");
        let ranked = DELIMITERS.into_iter().flat_map(|delimiter| {
            let rows = records(&start[..], delimiter).map_while(Result::ok).take(SEARCHED_ROWS).enumerate();
            let rows = rows.map(move |(index, row)| (index, delimiter, Vec::from_iter(row.iter().map(name))));
            rows.filter_map(|(index, delimiter, header)| Some((rank(&header)?, index, delimiter, header)))
        });
        let Some((rank, index, delimiter, header)) = ranked.min_by_key(|&(rank, index, ..)| (rank, index)) else {
            return Ok(None);
        };
        let records = records(Box::new(Cursor::new(start).chain(stream)) as Box<dyn BufRead>, delimiter);
        let mut sheet =
            Self { path: path.to_owned(), header, delimiter, records, first_row: None, keeps_first_row: false };
        sheet.records.by_ref().take(index).for_each(drop);
        sheet.first_row = sheet.next_record().transpose()?;
        Ok(Some((sheet, rank)))
    }

    /// Makes the header the first of the rows, for a sheet that turns out to have none.
    pub(crate) fn keep_header_as_a_row(&mut self) {
        self.keeps_first_row = true;
    }

    /// The column that has the first of `names` to occur.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.header.iter().position(|cell| cell == name))
    }

    /// The next record, and the line that it starts on.
    fn next_record(&mut self) -> Option<Result<(u64, csv::ByteRecord)>> {
        let record = match self.records.next()? {
            Ok(record) => record,
            Err(cause) => {
                let kind =
                    if let csv::ErrorKind::Io(inner) = cause.kind() { inner.kind() } else { io::ErrorKind::Other };
                return Some(Err(Error::reading(&self.path, &io::Error::new(kind, cause))));
            }
        };
        // The csv crate counts a record from the empty lines before it, so its start is found from its end.
        let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let from_end = self.records.reader().position().line().saturating_sub(breaks + 1);
        let line = from_end.max(record.position().map_or(0, csv::Position::line));
        if record.iter().any(|cell| self.has_swallowed_rows(cell)) {
            let remedy =
                "close the quote or delete it. If those lines are one cell, put a space after each comma in it";
            let error = Error::input(&self.path, "a quote opens here, and takes in rows below", remedy);
            return Some(Err(error.at(format!("line {line}"))));
        }
        Some(Ok((line, record)))
    }

    /// Whether a further line of `cell` has all the delimiters of a row. A comma with a space after it is a writer's own.
    fn has_swallowed_rows(&self, cell: &[u8]) -> bool {
        let is_delimiter = |pair: &&[u8]| pair[0] == self.delimiter && (pair[1] != b' ' || !b",;".contains(&pair[0]));
        let needed = self.header.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        let mut further_lines = cell.split_inclusive(|&byte| byte == b'\n').skip(1);
        needed > 0 && further_lines.any(|line| line.windows(2).filter(is_delimiter).count() >= needed)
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
        let first_row = self.first_row.take().filter(|_| self.keeps_first_row).map(Ok);
        let is_blank = |(_, record): &(u64, csv::ByteRecord)| record.as_slice().trim_ascii().is_empty();
        let mut rows = first_row.into_iter().chain(std::iter::from_fn(|| self.next_record()));
        let row = rows.find(|row| !row.as_ref().is_ok_and(is_blank))?;
        Some(row.map(|(line, record)| Row { line, cells: self.cells(&record) }))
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
    fn a_stray_quote_that_swallows_a_row_is_refused_and_a_cell_may_still_have_several_lines() {
        let names = |text: &str| {
            Vec::from_iter(read(text.as_bytes()).unwrap().into_iter().map(|(line, name)| (line, name.unwrap())))
        };
        for delimiter in ["\t", ",", ";"] {
            for last in ["a \"nail\"", "nail", "\"nail\""] {
                let text = format!("class_id,name\n1,\"Keep out\n\n2,cat\n3,{last}\n").replace(',', delimiter);
                let message = read(text.as_bytes()).unwrap_err().to_string();
                assert!(message.contains("line 2: a quote opens here"), "{message}");
            }
        }
        let message = read(b"class_id,name\n0,dog\n\n1,\"Keep out\n2,nail of 2\"\n").unwrap_err().to_string();
        assert!(message.contains("line 4: a quote opens here"), "{message}");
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
