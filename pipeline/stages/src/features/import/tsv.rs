//! The three TSV layouts, whose arrays are base64 of little-endian float32.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ImageId, Result};
use rayon::prelude::*;
use serde::Deserialize;

use super::{Accept, Parsed, regions};
use crate::corpus::records;
use crate::rejects::Damage;

/// They are parsed side by side. One may have a megabyte.
const LINES_AT_ONCE: usize = 32;
/// Oscar appends a box's corners, width and height to its feature, as shares of the image.
const OSCAR_GEOMETRY: usize = 6;

pub(super) fn read(path: &Path, accept: Accept, parse: fn(&str) -> Parsed) -> Result<()> {
    let mut lines = records::lines(path)?.filter(|line| !matches!(line, Ok((_, Ok(text))) if text.trim().is_empty()));
    loop {
        let some = Vec::from_iter(lines.by_ref().take(LINES_AT_ONCE));
        if some.is_empty() {
            return Ok(());
        }
        let parse_line = |(number, text): (usize, Result<String, Damage>)| {
            (number, text.map_err(|damage| damage.problem).and_then(|text| parse(&text)))
        };
        for line in some.into_par_iter().map(|line| line.map(parse_line)).collect::<Vec<_>>() {
            let (number, parsed) = line?;
            accept(path, format!("line {number}"), parsed)?;
        }
    }
}

fn floats(id: ImageId, what: &str, text: &str) -> Result<Vec<f32>, String> {
    // Python 3 writes bytes into a CSV file as b'…'.
    let text = text.trim().strip_prefix("b'").map_or(text.trim(), |inner| inner.trim_end_matches('\''));
    let bytes = STANDARD.decode(text).map_err(|cause| format!("image {id}: its {what} are not base64 ({cause})"))?;
    match bytes.as_chunks() {
        (values, []) => Ok(values.iter().copied().map(f32::from_le_bytes).collect()),
        _ => Err(format!("image {id}: its {what} are cut short")),
    }
}

pub(super) fn bottom_up(line: &str) -> Parsed {
    let fields: Vec<&str> = line.split('\t').collect();
    let [key, width, height, count, boxes, features] = fields[..] else {
        return Err(format!("there are {} columns, not 6", fields.len()));
    };
    let id = ImageId::of_name(key.trim());
    let number =
        |text: &str| text.trim().parse::<f64>().map_err(|_| format!("image {id}: `{text:.20}` is not a number"));
    let width = number(width)? as i32;
    let height = number(height)? as i32;
    let count = number(count)?;
    let image = regions(id, &floats(id, "boxes", boxes)?, &floats(id, "features", features)?)?;
    if image.boxes.len() as f64 != count {
        return Err(format!("image {id}: it has {} boxes, and says that it has {count}", image.boxes.len()));
    }
    Ok(ImageFeatures { width, height, ..image })
}

/// A key and a JSON value.
pub(super) fn keyed<'a, T: Deserialize<'a>>(line: &'a str) -> Result<(ImageId, T), String> {
    let (key, value) = line.split_once('\t').ok_or("there is no tab after the key")?;
    let id = ImageId::of_name(key.trim());
    Ok((id, serde_json::from_str(value).map_err(|cause| format!("image {id}: {}", json::problem(&cause)))?))
}

pub(super) fn oscar(line: &str) -> Parsed {
    #[derive(Deserialize)]
    struct Row {
        num_boxes: usize,
        features: String,
    }
    let (id, Row { num_boxes, features }) = keyed(line)?;
    let values = floats(id, "features", &features)?;
    let width = values
        .len()
        .checked_div(num_boxes)
        .filter(|&width| width > OSCAR_GEOMETRY && width * num_boxes == values.len());
    let width = width
        .ok_or_else(|| format!("image {id}: {} feature values do not divide among {num_boxes} boxes", values.len()))?;
    let (features, boxes): (Vec<_>, Vec<_>) = values
        .chunks(width)
        .map(|row| row.split_at(width - OSCAR_GEOMETRY))
        .map(|(feature, geometry)| (feature, &geometry[..4]))
        .unzip();
    regions(id, &boxes.concat(), &features.concat())
}

pub(super) fn vinvl(line: &str) -> Parsed {
    #[derive(Deserialize)]
    struct Row {
        objects: Vec<Object>,
    }
    #[derive(Deserialize)]
    struct Object {
        rect: [f32; 4],
        class: Option<String>,
        conf: f32,
        feature: String,
    }
    let (id, Row { objects }) = keyed(line)?;
    let features =
        objects.iter().map(|object| floats(id, "features", &object.feature)).collect::<Result<Vec<_>, _>>()?;
    if features.iter().any(|feature| feature.len() != features[0].len()) {
        return Err(format!("image {id}: its features differ in width"));
    }
    let image = regions(id, &Vec::from_iter(objects.iter().flat_map(|object| object.rect)), &features.concat())?;
    let (scores, labels) = objects.into_iter().map(|object| (object.conf, object.class)).unzip();
    Ok(ImageFeatures { scores, labels, file_name: line.split('\t').next().map(str::to_owned), ..image })
}
