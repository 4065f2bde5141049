//! The layouts that are JSON: COCO's and its kin, arrays and lines of records, and an object of images.

use std::fmt;
use std::io::{BufRead, BufReader};

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::columns::{column_name, names_an_image, names_captions};
use super::reading::{PlacedRow, Reading};
use super::record::{ImageKey, Record, is_true, split_named};
use super::{Described, LAYOUTS, cell, unknown_layout};
use crate::io::input;
use crate::io::json::{self, Lenient};
use crate::table::Fields;
use crate::{Error, Result};

const LINES: &str = r#"JSON Lines such as {"image": "a.jpg", "caption": "…"}"#;
const REMEDY: &str = "mend that image";
/// The keys by which COCO's and Karpathy's images are known.
const IMAGE_KEYS: [&str; 5] = ["id", "cocoid", "imgid", "file_name", "filename"];

/// An image of COCO's, nocaps', VizWiz's or Karpathy's JSON.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an image")]
struct Image {
    id: Option<ImageKey>,
    cocoid: Option<ImageKey>,
    imgid: Option<ImageKey>,
    #[serde(alias = "filename")]
    file_name: Option<String>,
    coco_url: Option<String>,
    width: Option<f64>,
    height: Option<f64>,
    split: String,
    domain: Option<String>,
    sentences: Vec<Sentence>,
}

#[derive(Deserialize)]
#[serde(expecting = "a sentence with `raw`")]
struct Sentence {
    raw: String,
}

#[derive(Deserialize)]
#[serde(expecting = "an annotation with `image_id` and `caption`")]
struct Annotation {
    image_id: ImageKey,
    caption: String,
    #[serde(default)]
    is_rejected: Value,
    #[serde(default)]
    is_precanned: Value,
}

/// A record of an array or of JSON Lines. It is made small at once, since some have hundreds of tokens beside their captions.
#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
struct Element(Fields);

impl From<Map<String, Value>> for Element {
    fn from(mut object: Map<String, Value>) -> Self {
        object.retain(|key, _| !key.contains("tokens"));
        match object.get("data").and_then(Value::as_object) {
            Some(data) => Self(label_studio_task(data, &object)),
            None => Self(object.into_iter().collect()),
        }
    }
}

/// A task of Label Studio's full export, with the keys of its flat one.
fn label_studio_task(data: &Map<String, Value>, task: &Map<String, Value>) -> Fields {
    let texts = |key: &str| {
        let done = task
            .get(key)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter(|work| !is_true(&work["was_cancelled"]));
        let results = done.flat_map(|work| work["result"].as_array().into_iter().flatten());
        Vec::from_iter(
            results.filter(|result| result["type"] == "textarea").map(|result| result["value"]["text"].clone()),
        )
    };
    let written = [("caption", texts("annotations")), ("prediction", texts("predictions"))];
    let written =
        written.into_iter().filter(|(_, texts)| !texts.is_empty()).map(|(key, texts)| (key.to_owned(), texts.into()));
    let mut fields = data.clone();
    // What people wrote takes the place of any draft that they were shown.
    fields.extend(written.chain([("annotation_id".to_owned(), Value::Null)]));
    fields.into_iter().collect()
}

/// COCO's array of images, or kohya's object of them.
enum Images {
    Listed(Vec<Image>),
    Keyed(Vec<(String, Value)>),
}

impl<'de> Deserialize<'de> for Images {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Images;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an array or an object of images")
            }
            fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Images, A::Error> {
                std::iter::from_fn(|| array.next_element().transpose()).collect::<Result<_, _>>().map(Images::Listed)
            }
            fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Images, A::Error> {
                std::iter::from_fn(|| object.next_entry().transpose()).collect::<Result<_, _>>().map(Images::Keyed)
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// All that one document may have.
#[derive(Default)]
struct Document {
    images: Option<Images>,
    annotations: Option<Vec<Annotation>>,
    /// The document itself, or TextCaps' `data`.
    elements: Option<Vec<Element>>,
    others: Vec<(String, Value)>,
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Self, A::Error> {
        let elements = std::iter::from_fn(|| array.next_element().transpose()).collect::<Result<_, _>>()?;
        Ok(Self { elements: Some(elements), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            match &*key {
                "images" => self.images = Some(object.next_value()?),
                "annotations" => self.annotations = Some(object.next_value()?),
                "data" => self.elements = Some(object.next_value()?),
                _ => self.others.push((key, object.next_value()?)),
            }
        }
        Ok(self)
    }
}

/// `start` is the beginning of `stream`.
pub(super) fn read(start: &str, stream: Box<dyn BufRead>, reading: &mut Reading) -> Result<()> {
    let path = reading.path;
    let stream = BufReader::new(Lenient::new(stream));
    if is_json_lines(start, reading) {
        let lines =
            input::lines(path, stream).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty()));
        let row = |(number, text): (usize, String)| {
            json::parse_line(path, number, &text, LINES).map(|Element(fields)| (format!("line {number}"), fields))
        };
        return reading.rows(lines.map(|line| line.and_then(row)), &format!("write {LINES}"));
    }
    let mut parser = serde_json::Deserializer::from_reader(stream);
    let document = parser.deserialize_any(Document::default()).and_then(|document| parser.end().map(|()| document));
    match document.map_err(|cause| refused(reading, &cause))? {
        Document { elements: Some(elements), .. } => {
            let rows = elements
                .into_iter()
                .enumerate()
                .map(|(index, Element(fields))| Ok((format!("element {index}"), fields)));
            reading.rows(rows, REMEDY)
        }
        Document { images: Some(Images::Keyed(entries)), annotations: None, .. }
        | Document { images: None, annotations: None, others: entries, .. } => read_keyed(entries, reading),
        Document { images: Some(Images::Keyed(_)), .. } => Err(unknown_layout(path, "`images` is no array")),
        Document { images, annotations, .. } => {
            let images = if let Some(Images::Listed(images)) = images { images } else { Vec::new() };
            read_coco(images, annotations.unwrap_or_default(), reading)
        }
    }
}

fn is_json_lines(start: &str, reading: &Reading) -> bool {
    let mut lines = start.lines().filter(|line| !line.trim().is_empty());
    let first_line = lines.next().unwrap_or_default();
    let is_named_so = ["jsonl", "ndjson"].contains(&&*input::kind(reading.path));
    let first: Option<Map<String, Value>> = serde_json::from_reader(Lenient::new(first_line.as_bytes())).ok();
    let is_a_record = |object: Map<String, Value>| {
        let is_a_column = |name: String| names_an_image(&name) || names_captions(&name) || reading.choice.has(&name);
        let is_a_count = |key: &str, value: &Value| key == "images" && value.is_number();
        let has_image = object.iter().any(|(key, value)| {
            names_an_image(&column_name(key)) && cell::image_name(value).is_some() && !is_a_count(key, value)
        });
        lines.next().is_some() || has_image || object.keys().all(|key| is_a_column(column_name(key)) && key != "images")
    };
    (is_named_so && first_line.starts_with('{') && first_line.trim() != "{") || first.is_some_and(is_a_record)
}

fn read_coco(images: Vec<Image>, annotations: Vec<Annotation>, reading: &mut Reading) -> Result<()> {
    reading.columns.extend(IMAGE_KEYS.into_iter().chain(["caption"]).map(str::to_owned));
    for (index, image) in images.into_iter().enumerate() {
        reading.add(image.into_record(), &format!("`images[{index}]`"), REMEDY)?;
    }
    for (index, annotation) in annotations.into_iter().enumerate() {
        reading.add(Ok(annotation.into_record()), &format!("`annotations[{index}]`"), REMEDY)?;
    }
    Ok(())
}

/// An object whose keys are the images. Each has its captions, or an object with columns of its own.
fn read_keyed(entries: Vec<(String, Value)>, reading: &mut Reading) -> Result<()> {
    if entries.iter().all(|(_, said)| said.is_object()) {
        let row = |(image, said): (String, Value)| -> PlacedRow {
            let Element(mut fields) = said.as_object().cloned().unwrap_or_default().into();
            fields.retain(|(name, _)| !names_an_image(&column_name(name)));
            fields.push(("image".to_owned(), image.as_str().into()));
            (format!("`{image}`"), fields)
        };
        return reading.rows(entries.into_iter().map(row).map(Ok), REMEDY);
    }
    for (image, said) in entries {
        let captions = cell::captions(&said, "caption");
        let captions = captions.map_err(|_| unknown_layout(reading.path, &format!("`{image}` holds no captions")))?;
        reading.add(Ok(Record::named(&image, captions)), &format!("`{image}`"), REMEDY)?;
    }
    Ok(())
}

/// An array or an object where something else belongs is another layout, and not a slip.
fn refused(Reading { path, .. }: &Reading, cause: &serde_json::Error) -> Error {
    let problem = json::problem(cause);
    let shapes =
        ["invalid type: map, ", "invalid type: sequence, "].into_iter().find_map(|start| problem.strip_prefix(start));
    match shapes.or_else(|| problem.ends_with("expected a map").then_some("expected an object for each image")) {
        Some(expected) => {
            unknown_layout(path, expected).at(format!("line {}, column {}", cause.line(), cause.column()))
        }
        None => json::malformed(path, cause, 0, LAYOUTS),
    }
}

impl Image {
    fn into_record(self) -> Result<Record, String> {
        let key = self.cocoid.or(self.id);
        let word = key.as_ref().filter(|key| matches!(key, ImageKey::Word(_))).map(ToString::to_string);
        let image = Described {
            size: self.width.zip(self.height).map(|(width, height)| (width as i32, height as i32)),
            split: split_named(&self.split)?,
            captions: self.sentences.into_iter().map(|sentence| sentence.raw).collect(),
            url: self.coco_url,
            domain: self.domain,
            file_name: self.file_name.or(word),
            ..Described::default()
        };
        let key = key.or(self.imgid.clone().filter(|_| image.file_name.is_none()));
        let record = Record { key, other_keys: Vec::from_iter(self.imgid), image, has_all_captions: false };
        if record.key_or_name().is_some() { Ok(record) } else { Err("it has neither `id` nor `file_name`".to_owned()) }
    }
}

impl Annotation {
    fn into_record(self) -> Record {
        let is_fit = !is_true(&self.is_rejected) && !is_true(&self.is_precanned);
        let image = Described { captions: Vec::from_iter(is_fit.then_some(self.caption)), ..Described::default() };
        Record { key: Some(self.image_id), image, ..Record::default() }
    }
}
