//! What one row, line or element says of one image.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::columns::Columns;
use super::{Described, cell};
use crate::table::Fields;
use crate::{ImageId, Split};

/// TextCaps has all of an image's captions in each of its rows.
const ALL_CAPTIONS_KEY: &str = "reference_strs";
/// VizWiz marks the captions that its own tools leave out, and Label Studio the tasks that were skipped.
const UNFIT_KEYS: [&str; 3] = ["is_rejected", "is_precanned", "was_cancelled"];
/// A row of Label Studio has this key, and no caption until its task is done.
const TASK_KEY: &str = "annotation_id";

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
    /// Its further ids.
    pub(super) other_keys: Vec<ImageKey>,
    pub(super) image: Described,
    /// Whether its captions replace those before them.
    pub(super) has_all_captions: bool,
}

impl Record {
    pub(super) fn key_or_name(&self) -> Option<ImageKey> {
        self.key.clone().or_else(|| self.image.file_name.as_deref().map(ImageKey::of_text))
    }

    /// `image` is a number, a word or a file's name.
    pub(super) fn named(image: &str, captions: Vec<String>) -> Self {
        let file_name = Some(image.trim().to_owned()).filter(|name| !name.is_empty());
        Self { image: Described { file_name, captions, ..Described::default() }, ..Self::default() }
    }

    pub(super) fn of_row(row: &Fields, columns: &Columns) -> Result<Self, String> {
        let field = |key: &str| row.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        let text = |key: &str| cell::image_name(field(key)?);
        let image = text(&columns.image).ok_or_else(|| format!("it names no image under `{}`", columns.image))?;

        let fields = columns.captions_of(row)?;
        let is_a_task = field(TASK_KEY).is_some();
        let lacks_text = || format!("it has no text under `{}`", columns.caption_name());
        if fields.is_empty() && !is_a_task {
            return Err(lacks_text());
        }
        let mut captions = Vec::new();
        for (name, value) in &fields {
            let is_blank = value.is_null() || *value == "";
            if !is_blank || (fields.len() == 1 && !is_a_task) {
                captions.extend(cell::captions(value, name).map_err(|problem| problem.unwrap_or_else(lacks_text))?);
            }
        }
        if UNFIT_KEYS.into_iter().any(|key| field(key).is_some_and(is_true)) {
            captions.clear();
        }
        let mut record = Self::named(&image, captions);
        let other_ids = columns.other_ids.iter().filter(|&name| *name != columns.image);
        record.other_keys = other_ids.filter_map(|name| text(name)).map(|id| ImageKey::of_text(&id)).collect();
        record.has_all_captions = fields.iter().any(|(name, _)| name == ALL_CAPTIONS_KEY);
        record.image.split = split_named(&text("split").or_else(|| text("set_name")).unwrap_or_default())?;
        record.image.domain = text("domain");
        Ok(record)
    }
}

pub(crate) fn is_true(value: &Value) -> bool {
    *value == true || *value == 1 || value.as_str().is_some_and(|text| text == "1" || text.eq_ignore_ascii_case("true"))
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
