//! The layouts that are rows of text: sheets, Flickr's token files, and Oscar's TSV.

use serde_json::Value;
use std::io::BufRead;

use super::columns::{column_name, names_an_image, names_captions};
use super::reading::Reading;
use super::record::Record;
use super::{cell, unknown_layout};
use crate::io::input::{self, Row, Sheet};
use crate::io::json;
use crate::table::photo_names::PhotoName;
use crate::{Error, Result};

/// How sure it is that a row opens the table, the surest first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Opening {
    NamesBothColumns,
    NamesOneColumn,
    /// There is no header, and this row starts with a photo.
    FirstRow,
    /// Its cells can at least be listed in the error.
    AnyRow,
}

pub(super) fn read(first_line: &str, stream: Box<dyn BufRead>, reading: &mut Reading) -> Result<()> {
    if token_line(first_line).is_ok() {
        return read_lines(stream, whole_token_line, reading);
    }
    if oscar_line(first_line).is_ok() {
        return read_lines(stream, oscar_line, reading);
    }
    let path = reading.path;
    let Some((mut sheet, opening)) = Sheet::find(path, stream, |row| opening(row, reading))? else {
        return Err(unknown_layout(path, "it is not JSON, and has no columns").at("line 1"));
    };
    let mut header = sheet.header().to_vec();
    if opening == Opening::FirstRow {
        sheet.keep_header_as_a_row();
        let is_a_pair = header.len() == 2;
        let name = |number| if is_a_pair { "caption".to_owned() } else { format!("column_{number}") };
        header = ["image".to_owned()].into_iter().chain((2..=header.len()).map(name)).collect();
    }
    let row = |Row { line, cells }: Row| {
        let place = format!("line {line}");
        let cells = cells.map_err(|problem| Error::input(path, problem, "mend that row").at(&place))?;
        Ok((place, header.iter().cloned().zip(mended(&header, cells).into_iter().map(Value::String)).collect()))
    };
    reading.rows(sheet.map(|read| read.and_then(row)), "mend that row")
}

fn opening(row: &[String], reading: &Reading) -> Option<Opening> {
    let names = Vec::from_iter(row.iter().filter(|cell| !cell.is_empty()).map(|cell| column_name(cell)));
    if names.len() < 2 {
        return None;
    }
    let is_a_photo = |cell: &String| PhotoName::parse(cell).has_ending();
    // A caption has spaces, which a header's underscores stand for here.
    let is_a_heading = |name: &&String| name.split('_').count() <= 3;
    let has = |is_known: fn(&str) -> bool| names.iter().filter(is_a_heading).any(|name| is_known(name));
    Some(match (has(names_an_image), has(names_captions) || names.iter().any(|name| reading.choice.has(name))) {
        _ if is_a_photo(&row[0]) => Opening::FirstRow,
        _ if names.iter().any(is_a_photo) => Opening::AnyRow,
        (true, true) => Opening::NamesBothColumns,
        (true, false) | (false, true) => Opening::NamesOneColumn,
        (false, false) => Opening::AnyRow,
    })
}

/// Reads a file with a record on each line that is not blank.
fn read_lines(stream: impl BufRead, parse: fn(&str) -> Result<Record, String>, reading: &mut Reading) -> Result<()> {
    for line in input::lines(reading.path, stream) {
        let (number, line) = line?;
        if !line.trim().is_empty() {
            reading.add(parse(&line), &format!("line {number}"), "mend that line")?;
        }
    }
    Ok(())
}

/// Such as `a.jpg#0`, a tab, and a caption.
fn token_line(line: &str) -> Result<Record, String> {
    let unlike = "it does not start as `a.jpg#0` does";
    let (key, caption) =
        line.trim_start().split_once('\t').or_else(|| line.trim_start().split_once(' ')).ok_or(unlike)?;
    let key = unquoted(key);
    let numbered = key.rsplit_once('#').filter(|(image, number)| !image.is_empty() && number.parse::<u8>().is_ok());
    let (image, _) = numbered.ok_or(unlike)?;
    Ok(Record::named(image, vec![unquoted(caption)]))
}

/// Reads a line that is known to be in a token file.
fn whole_token_line(line: &str) -> Result<Record, String> {
    match line.trim().matches('\t').count() {
        0 | 1 => token_line(line),
        _ => Err("it has a third column, or a tab in its caption".to_owned()),
    }
}

/// An image's key, a tab, and a JSON list of `{"caption": …, "conf": …}`.
fn oscar_line(line: &str) -> Result<Record, String> {
    let (key, list) = line.split_once('\t').ok_or("it has no tab")?;
    let list: Vec<Value> = serde_json::from_reader(json::Lenient::new(unquoted(list).as_bytes()))
        .map_err(|cause| json::problem(&cause))?;
    Ok(Record::named(
        &unquoted(key),
        cell::captions(&Value::Array(list), "").map_err(|_| "it has no text under `caption`")?,
    ))
}

/// Without the quotes that a spreadsheet or pandas puts around a cell.
fn unquoted(cell: &str) -> String {
    let inside = cell.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside.map_or_else(|| cell.trim().to_owned(), |inside| inside.replace("\"\"", "\""))
}

/// A row of Kaggle's Flickr30k lacks the bar between its `comment_number` and its `comment`.
fn mended(header: &[String], mut cells: Vec<String>) -> Vec<String> {
    if let ([.., number_name, _], [.., number, comment]) = (header, &mut cells[..])
        && let Some((_, text)) =
            number.split_once(' ').filter(|_| number_name == "comment_number" && comment.is_empty())
    {
        *comment = text.trim().to_owned();
    }
    cells
}
