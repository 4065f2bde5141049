//! The user's own text: plain, JSON Lines, CSV, Parquet or CoNLL-U, in one file or a folder of them.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use mcnoc_schemas::io::input::{self, PHOTO_ENDINGS, Row, Sheet, Wrapping};
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::{Sentence, is_parquet, rows_of_any_parquet};
use mcnoc_schemas::{Error, ImageId};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::conllu;
use super::records::{self, Accept, Flow, each, read_lines};
use crate::rejects::Damage;

const OTHER_TEXT_COLUMNS: [&str; 3] = ["sentence", "caption", "phrase"];
/// Files with these endings have text that cannot be read, which must not be lost in silence.
const DOCUMENTS: [&str; 7] = ["pdf", "doc", "docx", "odt", "xls", "xlsx", "ods"];
/// Files with these endings lie among photos, and have no text.
const OTHER_MEDIA: [&str; 14] =
    ["mp4", "mov", "avi", "mp3", "wav", "dng", "cr2", "nef", "xmp", "npy", "npz", "safetensors", "db", "ini"];
/// Whether a text is wrapped is told from this many lines.
const SAMPLED_LINES: usize = 2000;
/// Where text describes a COCO image, this keeps it out of the manual if the image is evaluated.
const IMAGE_COLUMN: &str = "coco_id";

pub(crate) fn read(path: &Path, text_column: &str, accept: Accept) -> Flow {
    let wanted = text_column.to_lowercase().replace(' ', "_");
    let columns: Vec<&str> = [wanted.as_str()].into_iter().chain(OTHER_TEXT_COLUMNS).collect();
    each(text_files(path)?, |file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let sentence = |text: &str, line: u64| Sentence {
            text: text.to_owned(),
            origin: format!("{name}:{line}"),
            ..Sentence::default()
        };
        match &*input::kind(&file) {
            "jsonl" | "ndjson" | "json" if input::first_byte(&file)? == b'[' => {
                read_array(&file, &columns, accept, sentence)
            }
            "jsonl" | "ndjson" | "json" => read_lines(&file, accept, |line, text| {
                let (text, image_id) = json_record(text, &columns)?;
                Ok(vec![Sentence { image_id, ..sentence(&text, line as u64) }])
            }),
            _ if is_parquet(&file) => read_parquet(&file, &columns, accept, sentence),
            _ if file != path && is_empty(&file)? => Ok(ControlFlow::Continue(())),
            "csv" | "tsv" => read_sheet(&file, &columns, accept, sentence),
            _ if conllu::has_trees(&file) => conllu::read(&file, |block| {
                let with_tree = |block: conllu::Block| Sentence {
                    conllu: Some(block.lines.join("\n")),
                    ..sentence(&block.sentence.text, block.line as u64)
                };
                accept(block.map(|block| vec![with_tree(block)]))
            }),
            _ => read_prose(&file, accept, sentence),
        }
    })
}

fn is_empty(file: &Path) -> mcnoc_schemas::Result<bool> {
    Ok(input::open_or_empty(file)?.fill_buf().map_err(|cause| Error::reading(file, &cause))?.is_empty())
}

/// The files of text that `path` is or holds. Photos and other media beside them are passed over.
fn text_files(path: &Path) -> mcnoc_schemas::Result<Vec<PathBuf>> {
    let is_media = |file: &PathBuf| PHOTO_ENDINGS.iter().chain(&OTHER_MEDIA).any(|&ending| ending == input::kind(file));
    let mut files = Vec::new();
    for file in if path.is_dir() { input::members(path, "")? } else { vec![path.to_owned()] } {
        if DOCUMENTS.contains(&&*input::kind(&file)) || (file == path && is_media(&file)) {
            return Err(Error::input(&file, "this is not a text file", "save it as plain text, CSV or JSON Lines"));
        }
        files.extend(if is_media(&file) { vec![file] } else { input::members(&file, "")? });
    }
    files.retain(|file| !is_media(file));
    Ok(files)
}

/// A record is a line, or in wrapped prose the lines that its sentences run over.
fn read_prose(path: &Path, accept: Accept, sentence: impl Fn(&str, u64) -> Sentence) -> Flow {
    let mut lines = records::lines(path)?;
    let sample = lines.by_ref().take(SAMPLED_LINES).collect::<mcnoc_schemas::Result<Vec<_>>>()?;
    let wrapping = Wrapping::of(&Vec::from_iter(sample.iter().map(|(_, text)| text.as_deref().unwrap_or_default())));
    let mut lines = sample.into_iter().map(Ok).chain(lines).peekable();
    while let Some((number, text)) = lines.next().transpose()? {
        let record = text.map(|mut text| {
            let mut last_line = text.clone();
            while let Some(wrapping) = wrapping
                && let Some(Ok((_, Ok(next)))) =
                    lines.next_if(|line| matches!(line, Ok((_, Ok(next))) if wrapping.continues(&last_line, next)))
            {
                Wrapping::join(&mut text, &next);
                last_line = next;
            }
            text
        });
        if !record.as_ref().is_ok_and(|text| text.trim().is_empty())
            && accept(record.map(|text| vec![sentence(&text, number as u64)]))?.is_break()
        {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

/// An origin counts rows from 0. A cell may hold a list of texts.
fn read_parquet(path: &Path, keys: &[&str], accept: Accept, sentence: impl Fn(&str, u64) -> Sentence) -> Flow {
    each((0..).zip(rows_of_any_parquet(path)?), |(row, fields)| {
        let fields =
            BTreeMap::from_iter(fields?.into_iter().map(|(key, value)| (key.to_lowercase().replace(' ', "_"), value)));
        let Some(cell) = keys.iter().find_map(|&key| fields.get(key)) else {
            let names = Vec::from_iter(fields.keys().map(String::as_str)).join("`, `");
            let problem = format!("it has no column `{}`. Its columns are `{names}`", keys[0]);
            return Err(Error::input(path, problem, "name that of the text in corpus.text_column"));
        };
        let texts = cell.as_array().map_or(std::slice::from_ref(cell), Vec::as_slice).iter().filter_map(Value::as_str);
        let image_id = Option::deserialize(fields.get(IMAGE_COLUMN).unwrap_or(&Value::Null));
        let record = image_id.map(|image_id| texts.map(|text| Sentence { image_id, ..sentence(text, row) }).collect());
        accept(record.map_err(|cause| Damage::new(path, format!("row {row}"), cause.to_string(), "")))
    })
}

/// A line holds a string, or an object with one of `keys`.
fn json_record(line: &str, keys: &[&str]) -> Result<(String, Option<ImageId>), String> {
    let fields: BTreeMap<String, Value> = match serde_json::from_str(line).map_err(|cause| json::problem(&cause))? {
        Value::String(text) => return Ok((text, None)),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key.to_lowercase().replace(' ', "_"), value)).collect()
        }
        _ => return Err("it is neither a string nor an object".to_owned()),
    };
    let text = keys.iter().find_map(|&key| fields.get(key)?.as_str());
    let text = text.ok_or_else(|| format!("it has no text under `{}`, which corpus.text_column names", keys[0]))?;
    let image_id =
        Option::deserialize(fields.get(IMAGE_COLUMN).unwrap_or(&Value::Null)).map_err(|cause| cause.to_string())?;
    Ok((text.to_owned(), image_id))
}

/// Reads records that form one JSON array. An origin then counts elements from 0.
fn read_array(path: &Path, keys: &[&str], accept: Accept, sentence: impl Fn(&str, u64) -> Sentence) -> Flow {
    let mut index = 0;
    let mut flow = ControlFlow::Continue(());
    json::for_each(path, "a JSON array of texts", |element: Box<RawValue>| {
        let record = json_record(element.get(), keys)
            .map(|(text, image_id)| vec![Sentence { image_id, ..sentence(&text, index) }]);
        flow = accept(record.map_err(|problem| Damage::new(path, format!("element {index}"), problem, element.get())))?;
        index += 1;
        Ok(flow)
    })?;
    Ok(flow)
}

fn read_sheet(path: &Path, columns: &[&str], accept: Accept, sentence: impl Fn(&str, u64) -> Sentence) -> Flow {
    let sheet = Sheet::open(path, &[columns])?;
    let text = sheet.column(columns).unwrap_or_default();
    let image = sheet.column(&[IMAGE_COLUMN]);
    each(sheet, |row| {
        let Row { line, cells } = row?;
        let excerpt = cells.as_ref().map(|cells| cells.join(",")).unwrap_or_default();
        let parsed = cells.and_then(|cells| {
            let id = image.map(|column| &cells[column]).filter(|cell| !cell.is_empty());
            let id = id.map(|id| {
                id.trim_end_matches(".0")
                    .parse()
                    .map_err(|_| format!("the {IMAGE_COLUMN} `{id}` is not a whole number"))
            });
            Ok(vec![Sentence { image_id: id.transpose()?.map(ImageId), ..sentence(&cells[text], line) }])
        });
        accept(parsed.map_err(|problem| Damage::new(path, format!("line {line}"), problem, &excerpt)))
    })
}
