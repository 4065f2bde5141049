//! What one row, line or element says of one image, whatever its keys are called.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use super::{Described, cell};
use crate::{ImageId, Split};

/// Each list is in order of preference.
const FILE_KEYS: [&str; 7] = ["image", "file_name", "filename", "file", "photo", "image_path", "image_name"];
const ID_KEYS: [&str; 4] = ["image_id", "img_id", "imgid", "cocoid"];
/// Beside a file name or another id, this one numbers the rows.
const ROW_KEY: &str = "id";
const CAPTION_KEYS: [&str; 9] =
    ["caption", "captions", "text", "comment", "caption_str", "reference", "references", "prediction", "sentences"];
/// TextCaps has all of an image's captions in each of its rows.
const ALL_CAPTIONS_KEY: &str = "reference_strs";
/// VizWiz marks the captions that its own tools leave out.
const UNFIT_KEYS: [&str; 2] = ["is_rejected", "is_precanned"];

/// How a file names an image.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ImageKey {
    Number(ImageId),
    /// A word, or a file's name.
    Word(String),
}

impl ImageKey {
    pub(crate) fn of_text(text: &str) -> Self {
        // Data frames write 42 as 42.0.
        let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
        digits.parse().map_or_else(|_| Self::Word(text.trim().to_owned()), |id| Self::Number(ImageId(id)))
    }

    pub(crate) fn id(&self) -> ImageId {
        match self {
            Self::Number(id) => *id,
            Self::Word(word) => ImageId::of_name(word),
        }
    }
}

impl fmt::Display for ImageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Word(word) => word.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for ImageKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) if !text.trim().is_empty() => Ok(Self::of_text(&text)),
            other => ImageId::deserialize(other).map(Self::Number).map_err(de::Error::custom),
        }
    }
}

#[derive(Default)]
pub(super) struct Record {
    /// Its id. Without one, it goes by its file's name.
    pub(super) key: Option<ImageKey>,
    /// A further id.
    pub(super) other_key: Option<ImageKey>,
    pub(super) image: Described,
    /// Whether its captions replace those before them.
    pub(super) has_all_captions: bool,
}

impl Record {
    pub(super) fn id(&self) -> Option<ImageId> {
        self.key.as_ref().map(ImageKey::id).or_else(|| self.image.file_name.as_deref().map(ImageId::of_name))
    }

    /// `image` is a number, a word or a file's name.
    pub(super) fn named(image: &str, captions: Vec<String>) -> Self {
        let file_name = Some(image.trim().to_owned()).filter(|name| !name.is_empty());
        Self { image: Described { file_name, captions, ..Described::default() }, ..Self::default() }
    }

    pub(super) fn is_header(names: &[String]) -> bool {
        let is_image = |name: &String| FILE_KEYS.contains(&&**name) || ID_KEYS.contains(&&**name) || name == ROW_KEY;
        names.iter().any(is_image) && names.iter().any(|name| caption_key(name).is_some() || name == ALL_CAPTIONS_KEY)
    }

    pub(super) fn of_object(object: Map<String, Value>) -> Result<Self, String> {
        Self::of_fields(Vec::from_iter(
            object.into_iter().map(|(key, value)| (key.to_lowercase().replace(' ', "_"), value)),
        ))
    }

    /// Their names are in lower case, with underscores.
    pub(super) fn of_fields(fields: Vec<(String, Value)>) -> Result<Self, String> {
        let field = |key: &str| fields.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        let text = |key: &str| match field(key)? {
            Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let file = FILE_KEYS.into_iter().find_map(text);
        let id = ID_KEYS.into_iter().find_map(text);
        let image = file.as_ref().or(id.as_ref()).cloned().or_else(|| text(ROW_KEY)).unwrap_or_default();

        let all = field(ALL_CAPTIONS_KEY);
        let preferred = fields.iter().filter_map(|(name, _)| caption_key(name)).min();
        let own = fields.iter().filter(|(name, _)| preferred.is_some() && caption_key(name) == preferred);
        let values = all.map_or_else(|| Vec::from_iter(own.map(|(_, value)| value)), |all| vec![all]);
        let is_given = |value: &&&Value| values.len() == 1 || !(value.is_null() || **value == "");
        let lists = values.iter().filter(is_given).map(|value| captions_in(value)).collect::<Result<Vec<_>, _>>()?;
        if values.is_empty() && !image.is_empty() {
            return Err("it has no text under `caption`".to_owned());
        }
        let is_unfit = UNFIT_KEYS.into_iter().any(|key| field(key).is_some_and(is_true));

        let mut record = Self::named(&image, if is_unfit { Vec::new() } else { lists.concat() });
        record.other_key = id.filter(|_| file.is_some()).as_deref().map(ImageKey::of_text);
        record.has_all_captions = all.is_some();
        record.image.split = split_named(&text("split").or_else(|| text("set_name")).unwrap_or_default())?;
        record.image.domain = text("domain");
        Ok(record)
    }
}

/// Its rank among [`CAPTION_KEYS`], which `caption 2`, `caption_2` and pandas' `caption.1` share with `caption`.
fn caption_key(name: &str) -> Option<usize> {
    let stem = name.trim_end_matches(|mark: char| mark.is_ascii_digit());
    let stem = if stem.len() < name.len() { stem.trim_end_matches(['_', '.', '#', '-']) } else { stem };
    CAPTION_KEYS.iter().position(|&key| key == stem)
}

pub(super) fn is_true(value: &Value) -> bool {
    *value == true || *value == 1 || value.as_str().is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
}

/// A caption, or a list of them, each of which may be an object that has one.
pub(super) fn captions_in(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::String(text) => cell::captions(text),
        Value::Array(values) => Ok(values.iter().map(captions_in).collect::<Result<Vec<_>, _>>()?.concat()),
        _ => match ["caption", "raw"].into_iter().find_map(|key| value.get(key)) {
            Some(inner) => captions_in(inner),
            None => Err("it has no text under `caption`".to_owned()),
        },
    }
}

pub(super) fn split_named(name: &str) -> Result<Option<Split>, String> {
    match &*name.trim().to_lowercase() {
        "" => Ok(None),
        "train" | "training" | "restval" => Ok(Some(Split::Train)),
        "val" | "valid" | "validation" | "dev" => Ok(Some(Split::Val)),
        "test" => Ok(Some(Split::Test)),
        _ => Err(format!("the split `{name}` is not train, val or test")),
    }
}
