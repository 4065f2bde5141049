//! Readies a sheet's lines for the csv crate, which would let one stray quote swallow every row up to the next.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};

use super::limits::next_line;

/// A quote that is still open after this many lines is stray.
const MOST_CELL_LINES: usize = 2000;

pub(super) struct MendedLines<R> {
    bytes: R,
    delimiter: u8,
    columns: usize,
    /// Lines that have been read ahead.
    ahead: VecDeque<Vec<u8>>,
    row: Cursor<Vec<u8>>,
}

/// A quote that a later one closes, this many lines on.
#[derive(Debug, thiserror::Error)]
#[error("a quote opens here and takes in the lines up to {0} below, which look like rows of their own")]
pub(super) struct AmbiguousQuote(usize);

/// How a line ends.
enum End {
    OutsideQuotes,
    /// In a quoted cell, which starts at this byte unless it did on an earlier line.
    InQuotes(usize),
    /// A quote that was opened on an earlier line closes in the middle of a cell.
    Broken,
}

impl<R: BufRead> MendedLines<R> {
    pub(super) fn new(bytes: R, delimiter: u8, columns: usize) -> Self {
        Self { bytes, delimiter, columns, ahead: VecDeque::new(), row: Cursor::default() }
    }

    /// Nothing, past the end.
    fn peek(&mut self, index: usize) -> io::Result<Option<&[u8]>> {
        if index == self.ahead.len() {
            self.ahead.extend(Some(next_line(&mut self.bytes)?).filter(|line| !line.is_empty()));
        }
        Ok(self.ahead.get(index).map(Vec::as_slice))
    }

    fn end_of(&self, line: &[u8], starts_in_quotes: bool) -> End {
        let mut opened = starts_in_quotes.then_some(0);
        let mut is_first_cell = starts_in_quotes;
        let mut at = 0;
        while let Some(found) = line[at..].iter().position(|&byte| byte == b'"') {
            let quote = at + found;
            at = quote + 1;
            match (opened, line.get(at)) {
                (None, _) => opened = (quote == 0 || line[quote - 1] == self.delimiter).then_some(quote),
                (Some(_), Some(b'"')) => at += 1,
                (Some(_), _) => {
                    let next = line[at..].iter().find(|&&byte| byte != b' ');
                    if is_first_cell && next.is_some_and(|&next| next != self.delimiter && next != b'\n') {
                        return End::Broken;
                    }
                    (opened, is_first_cell) = (None, false);
                }
            }
        }
        opened.map_or(End::OutsideQuotes, End::InQuotes)
    }

    /// Whether `line` would be a row by itself. Prose has commas too, with a space after each.
    fn is_like_a_row(&self, line: &[u8]) -> bool {
        let cells = Vec::from_iter(line.trim_ascii().split(|&byte| byte == self.delimiter));
        let is_prose = matches!(self.delimiter, b',' | b';') && cells[1..].iter().all(|cell| cell.starts_with(b" "));
        cells.len() > 1 && cells.len() == self.columns && !is_prose
    }

    /// How many of the lines ahead belong to the row whose `first` line ends in quotes. Nothing, if that quote is stray.
    fn further_lines(&mut self, first: &[u8]) -> io::Result<Option<usize>> {
        let mut are_all_rows = true;
        for index in 0..MOST_CELL_LINES {
            let Some(line) = self.peek(index)?.map(<[u8]>::to_vec) else { break };
            are_all_rows &= line.trim_ascii().is_empty() || self.is_like_a_row(&line);
            match self.end_of(&line, true) {
                End::InQuotes(_) => {}
                End::Broken => break,
                End::OutsideQuotes => {
                    let is_all_quoted = first.starts_with(b"\"") && line.trim_ascii().ends_with(b"\"");
                    let is_ambiguous = are_all_rows && !is_all_quoted;
                    return if is_ambiguous {
                        Err(io::Error::other(AmbiguousQuote(index + 1)))
                    } else {
                        Ok(Some(index + 1))
                    };
                }
            }
        }
        Ok(None)
    }

    fn next_row(&mut self) -> io::Result<Vec<u8>> {
        self.peek(0)?;
        let mut row = self.ahead.pop_front().unwrap_or_default();
        // The csv crate gives a record after empty lines the number of the first.
        if row == b"\n" {
            row.insert(0, b' ');
        }
        while let End::InQuotes(start) = self.end_of(&row, false) {
            match self.further_lines(&row)? {
                Some(count) => {
                    row.extend(self.ahead.drain(..count).flatten());
                    break;
                }
                // After a space a quote is only a letter, and cells are trimmed.
                None => row.insert(start, b' '),
            }
        }
        Ok(row)
    }
}

impl<R: BufRead> Read for MendedLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row.fill_buf()?.is_empty() {
            self.row = Cursor::new(self.next_row()?);
        }
        self.row.read(buffer)
    }
}
