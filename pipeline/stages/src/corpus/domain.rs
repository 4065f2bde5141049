//! The user's own text: plain, JSON Lines, CSV or CoNLL-U, in one file or a folder of them.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_schemas::io::input::{self, Row, Sheet};
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Error, ImageId};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::conllu;
use super::records::{Accept, Flow, each, read_lines};
use crate::rejects::Damage;

const OTHER_TEXT_COLUMNS: [&str; 3] = ["sentence", "caption", "phrase"];
/// Where text describes a COCO image, this keeps it out of the manual if the image is evaluated.
const IMAGE_COLUMN: &str = "coco_id";

pub(crate) fn read(path: &Path, text_column: &str, accept: Accept) -> Flow {
    let wanted = text_column.to_lowercase().replace(' ', "_");
    let columns: Vec<&str> = [wanted.as_str()].into_iter().chain(OTHER_TEXT_COLUMNS).collect();
    let mut files = Vec::new();
    for file in input::files(path)? {
        if ["pdf", "doc", "docx", "odt", "xls", "xlsx", "ods", "parquet"].contains(&&*input::kind(&file)) {
            return Err(Error::input(&file, "this is not a text file", "save it as plain text, CSV or JSON Lines"));
        }
        files.extend(input::members(&file, "")?);
    }
    each(files, |file| {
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
            "csv" | "tsv" => read_sheet(&file, &columns, accept, sentence),
            _ if conllu::has_trees(&file) => conllu::read(&file, |block| {
                let with_tree = |block: conllu::Block| Sentence {
                    conllu: Some(block.lines.join("\n")),
                    ..sentence(&block.sentence.text, block.line as u64)
                };
                accept(block.map(|block| vec![with_tree(block)]))
            }),
            _ => read_lines(&file, accept, |line, text| Ok(vec![sentence(text, line as u64)])),
        }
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

/// The same records as one JSON array. An origin then counts elements from 0.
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
