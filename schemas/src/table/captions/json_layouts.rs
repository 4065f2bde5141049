//! The layouts that are JSON: COCO's and its kin, arrays and lines of records, and an object of images.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::record::{ImageKey, Record, captions_in, is_true, split_named};
use super::text_layouts::read_lines;
use super::{Accept, Described, LAYOUTS, unknown_layout};
use crate::io::input;
use crate::io::json::{self, Lenient};
use crate::{Error, Result};

const LINES: &str = r#"JSON Lines such as {"image": "a.jpg", "caption": "…"}"#;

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

/// An element of an array. It is made small at once, since some have hundreds of tokens beside their captions.
#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
struct Element(Result<Record, String>);

impl From<Map<String, Value>> for Element {
    fn from(object: Map<String, Value>) -> Self {
        Self(Record::of_object(object))
    }
}

/// All that one document may have.
#[derive(Default)]
struct Document {
    images: Option<Vec<Image>>,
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

pub(super) fn read(path: &Path, first_line: &str, stream: Box<dyn BufRead>, accept: Accept) -> Result<()> {
    let stream = BufReader::new(Lenient::new(stream));
    let first = serde_json::from_reader(Lenient::new(first_line.as_bytes())).ok().map(Record::of_object);
    let is_named_so =
        ["jsonl", "ndjson"].contains(&&*input::kind(path)) && first_line.starts_with('{') && first_line.trim() != "{";
    if is_named_so || first.is_some_and(|first| first.is_ok_and(|record| record.id().is_some())) {
        let parse = |number, line: &str| json::parse_line(path, number, line, LINES).map(Record::of_object);
        return read_lines(path, stream, &format!("write {LINES}"), parse, accept);
    }
    let mut parser = serde_json::Deserializer::from_reader(stream);
    let document = parser.deserialize_any(Document::default()).and_then(|document| parser.end().map(|()| document));
    let Document { images, annotations, elements, others } = document.map_err(|cause| refused(path, &cause))?;

    let is_a_dict = images.is_none() && annotations.is_none() && elements.is_none();
    let mut add = |record: Result<Record, String>, place: &dyn Fn() -> String| {
        record.and_then(&mut *accept).map_err(|problem| Error::input(path, problem, "mend that image").at(place()))
    };
    for (index, image) in images.into_iter().flatten().enumerate() {
        add(image.into_record(), &|| format!("`images[{index}]`"))?;
    }
    for (index, annotation) in annotations.into_iter().flatten().enumerate() {
        add(Ok(annotation.into_record()), &|| format!("`annotations[{index}]`"))?;
    }
    let elements = elements.unwrap_or_default();
    let lacks_image = |Element(record): &Element| record.as_ref().is_ok_and(|record| record.id().is_none());
    if !elements.is_empty() && elements.iter().all(lacks_image) {
        return Err(unknown_layout(path, "no element names an image"));
    }
    for (index, Element(record)) in elements.into_iter().enumerate() {
        add(record, &|| format!("element {index}"))?;
    }
    for (image, said) in others.iter().filter(|_| is_a_dict) {
        let captions = captions_in(said).map_err(|_| unknown_layout(path, &format!("`{image}` holds no captions")))?;
        add(Ok(Record::named(image, captions)), &|| format!("`{image}`"))?;
    }
    Ok(())
}

/// An array or an object where something else belongs is another layout, and not a slip.
fn refused(path: &Path, cause: &serde_json::Error) -> Error {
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
        let file_name = self.file_name.or(word);
        let image = Described {
            size: self.width.zip(self.height).map(|(width, height)| (width as i32, height as i32)),
            split: split_named(&self.split)?,
            captions: self.sentences.into_iter().map(|sentence| sentence.raw).collect(),
            url: self.coco_url,
            domain: self.domain,
            in_training_file: false,
            file_name,
        };
        let key = key.or(self.imgid.clone().filter(|_| image.file_name.is_none()));
        let record = Record { key, other_key: self.imgid, image, has_all_captions: false };
        if record.id().is_some() { Ok(record) } else { Err("it has neither `id` nor `file_name`".to_owned()) }
    }
}

impl Annotation {
    fn into_record(self) -> Record {
        let is_fit = !is_true(&self.is_rejected) && !is_true(&self.is_precanned);
        let image = Described { captions: Vec::from_iter(is_fit.then_some(self.caption)), ..Described::default() };
        Record { key: Some(self.image_id), image, ..Record::default() }
    }
}
