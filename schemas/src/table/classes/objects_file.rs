//! The objects file: a table for each of the user's objects. It serves `mcnoc caption`, and the source `extra_classes`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};

use super::PLACE;
use crate::io::{input, parse_toml};
use crate::{ClassTable, Corners, Error, Result};

/// What a user says of one object.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with keys such as `synonyms`, `description` or `photos`")]
pub struct UserObject {
    /// As written. In a file, it is the table's own name.
    #[serde(skip)]
    pub name: String,
    /// What a caption may call it, if not by that name. None for a class that is never to be named.
    #[serde(deserialize_with = "some_of_one_or_many")]
    pub spoken: Option<Vec<String>>,
    /// Its other names.
    #[serde(alias = "other_names", deserialize_with = "one_or_many")]
    pub synonyms: Vec<String>,
    /// What it is a kind of, or `place`.
    pub parent: Option<String>,
    /// What a generator calls it that does not know its name.
    #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub mistaken_for: Vec<String>,
    /// Words whose capitals a caption keeps, such as "Roomba".
    #[serde(deserialize_with = "one_or_many")]
    pub spellings: Vec<String>,
    /// What it looks like, such as "a flat round cleaning robot".
    pub description: Option<String>,
    /// More for the manual, each a subject, a relation and an object.
    #[serde(deserialize_with = "one_triplet_or_many")]
    pub triplets: Vec<[String; 3]>,
    /// The score that it needs to be named, in place of `decode.threshold`.
    pub threshold: Option<f64>,
    /// Photos of it, or folders of them.
    #[serde(deserialize_with = "one_or_many")]
    pub photos: Vec<PathBuf>,
    /// Where it is in some of those photos.
    #[serde(deserialize_with = "boxes", skip_serializing_if = "BTreeMap::is_empty")]
    pub boxes: BTreeMap<PathBuf, Corners>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> From<OneOrMany<T>> for Vec<T> {
    fn from(values: OneOrMany<T>) -> Self {
        match values {
            OneOrMany::Many(values) => values,
            OneOrMany::One(value) => vec![value],
        }
    }
}

const TEXTS: &str = "expected a text in quotes, or a list of them";

fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Vec<T>, D::Error> {
    OneOrMany::deserialize(value).map(Vec::from).map_err(|_| de::Error::custom(TEXTS))
}

fn some_of_one_or_many<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::<OneOrMany<String>>::deserialize(value).map_err(|_| de::Error::custom(TEXTS))?.map(Vec::from))
}

fn one_triplet_or_many<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<[String; 3]>, D::Error> {
    let expected = || de::Error::custom(r#"expected ["subject", "relation", "object"], or a list of those"#);
    let triplets = Vec::from(OneOrMany::<Vec<String>>::deserialize(value).map_err(|_| expected())?);
    triplets.into_iter().map(|words| words.try_into().map_err(|_| expected())).collect()
}

fn boxes<'de, D: Deserializer<'de>>(value: D) -> Result<BTreeMap<PathBuf, Corners>, D::Error> {
    let expected =
        || de::Error::custom(r#"expected a line for each photo, as in "a.jpg" = [left, top, right, bottom]"#);
    let boxes = BTreeMap::<PathBuf, Vec<f32>>::deserialize(value).map_err(|_| expected())?;
    boxes.into_iter().map(|(photo, sides)| Ok((photo, Corners(sides.try_into().map_err(|_| expected())?)))).collect()
}

impl UserObject {
    /// One of which only the name is known.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Whether it is a place or a surface.
    pub fn is_place(&self) -> bool {
        self.parent.as_deref().is_some_and(|parent| ClassTable::normalise(parent) == PLACE)
    }

    /// The objects of the file at `path`, in order of name. Their photos are found from its folder.
    pub fn read_file(path: &Path) -> Result<Vec<Self>> {
        let text = input::read_text(path)?;
        let mut objects = Self::parse(path, &text)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let found = |photo: &Path| {
            let as_written = folder.join(photo);
            if as_written.exists() { as_written } else { folder.join(photo.to_string_lossy().replace('\\', "/")) }
        };
        for object in &mut objects {
            object.photos.iter_mut().for_each(|photo| *photo = found(photo));
            object.boxes = object.boxes.iter().map(|(photo, &corners)| (found(photo), corners)).collect();
        }
        Ok(objects)
    }

    /// Reads `text`, the content of `path`.
    pub(super) fn parse(path: &Path, text: &str) -> Result<Vec<Self>> {
        let by_name = parse_toml::<BTreeMap<String, Self>>(path, text).map_err(|mut error| {
            if let Error::Input { problem, remedy, .. } = &mut error
                && !problem.starts_with("expected")
                && !remedy.contains("backslash")
            {
                *remedy += r#". An object starts with its name in quotes and brackets, as in ["robot vacuum"]"#;
            }
            error
        })?;
        let checked = |(name, object): (String, Self)| {
            let place = format!("`{name}`");
            let object = Self { name, ..object };
            object.check().map(|()| object).map_err(|(problem, remedy)| Error::input(path, problem, remedy).at(place))
        };
        by_name.into_iter().map(checked).collect()
    }

    /// The problem and its remedy, if a value cannot be used.
    pub fn check(&self) -> Result<(), (String, &'static str)> {
        let names =
            [&self.name].into_iter().chain(self.spoken.iter().flatten()).chain(&self.synonyms).chain(&self.parent);
        if names
            .chain(self.triplets.iter().flatten())
            .chain(&self.mistaken_for)
            .any(|name| !ClassTable::normalise(name).contains(char::is_alphanumeric))
        {
            return Err(("a name is empty".to_owned(), "remove it"));
        }
        if let Some(photo) = self.photos.iter().find(|photo| photo.to_string_lossy().contains(char::is_control)) {
            let problem =
                format!("in the path {photo:?}, a backslash has made a control character of the letter after it");
            return Err((problem, "write / between folders, or put the path in single quotes"));
        }
        // Shares of a photo, or a width and a height, seldom pass this.
        let is_sound = |Corners([left, top, right, bottom]): Corners| {
            left >= 0.0 && top >= 0.0 && right - left > 1.0 && bottom - top > 1.0
        };
        if let Some((photo, Corners(sides))) = self.boxes.iter().find(|(_, corners)| !is_sound(**corners)) {
            let problem = format!("the box {sides:?} of {} holds nothing", photo.display());
            return Err((problem, "give its left, top, right and bottom, in pixels from the top left"));
        }
        match self.threshold.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
            Some(threshold) => Err((format!("the threshold {threshold} is out of range"), "choose one from 0 to 1")),
            None => Ok(()),
        }
    }
}
