//! The layouts that are rows of text: sheets, Flickr's token files, and Oscar's TSV.

use std::io::BufRead;
use std::path::Path;

use serde_json::Value;

use super::record::{Record, captions_in};
use super::{Accept, unknown_layout};
use crate::io::input::{self, Row, Sheet};
use crate::io::json;
use crate::{Error, Result};

pub(super) fn read(path: &Path, first_line: &str, stream: Box<dyn BufRead>, accept: Accept) -> Result<()> {
    if token_line(first_line).is_ok() {
        return read_lines(path, stream, "mend that line", |_, line| Ok(whole_token_line(line)), accept);
    }
    if oscar_line(first_line).is_ok() {
        return read_lines(path, stream, "mend that line", |_, line| Ok(oscar_line(line)), accept);
    }
    let sheet = Sheet::find(path, stream, Record::is_header)?;
    let sheet = sheet.ok_or_else(|| {
        unknown_layout(path, "it is not JSON, and no header names the columns that are needed").at("line 1")
    })?;
    let header = sheet.header().to_vec();
    for row in sheet {
        let Row { line, cells } = row?;
        let fields = |cells: Vec<String>| {
            header.iter().cloned().zip(mended(&header, cells).into_iter().map(Value::String)).collect()
        };
        let added = cells.map(fields).and_then(Record::of_fields).and_then(&mut *accept);
        added.map_err(|problem| Error::input(path, problem, "mend that row").at(format!("line {line}")))?;
    }
    Ok(())
}

/// `parse` is given each line that is not blank, and its number.
pub(super) fn read_lines(
    path: &Path,
    stream: impl BufRead,
    remedy: &str,
    parse: impl Fn(usize, &str) -> Result<Result<Record, String>>,
    accept: Accept,
) -> Result<()> {
    for line in input::lines(path, stream) {
        let (number, line) = line?;
        if !line.trim().is_empty() {
            let added = parse(number, &line)?.and_then(&mut *accept);
            added.map_err(|problem| Error::input(path, problem, remedy).at(format!("line {number}")))?;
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

/// The same, of a line that is known to be in a token file.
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
    Ok(Record::named(&unquoted(key), captions_in(&Value::Array(list))?))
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
