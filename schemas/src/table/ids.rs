//! Identifiers, each with its own type.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::io::digest;
use crate::io::input::PHOTO_ENDINGS;

/// An image's number in its data set. COCO and nocaps numbers overlap.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct ImageId(pub i64);

/// A row of the class table.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct ClassId(pub usize);

/// A relation of the manual.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct RelationId(pub usize);

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Published files write ids both as numbers and as strings of digits.
impl<'de> Deserialize<'de> for ImageId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = ImageId;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an image id, which is a whole number")
            }
            fn visit_i64<E: de::Error>(self, id: i64) -> Result<ImageId, E> {
                Ok(ImageId(id))
            }
            fn visit_u64<E: de::Error>(self, id: u64) -> Result<ImageId, E> {
                let invalid = |_| E::invalid_value(de::Unexpected::Unsigned(id), &self);
                id.try_into().map(ImageId).map_err(invalid)
            }
            /// Data frames write 42 as 42.0.
            fn visit_f64<E: de::Error>(self, id: f64) -> Result<ImageId, E> {
                let is_exact = id.fract() == 0.0 && id.abs() < 2_f64.powi(53);
                is_exact.then_some(ImageId(id as i64)).ok_or_else(|| E::invalid_value(de::Unexpected::Float(id), &self))
            }
            fn visit_str<E: de::Error>(self, id: &str) -> Result<ImageId, E> {
                let invalid = |_| E::invalid_value(de::Unexpected::Str(id), &self);
                id.trim().parse().map(ImageId).map_err(invalid)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl ImageId {
    /// The id of a photo that no list numbers. `42.jpg` and `COCO_val2014_000042.jpg` are 42, and
    /// any other name is hashed, without its folder and its ending.
    pub fn of_name(name: &str) -> Self {
        let stem = Self::stem(name);
        Self::number_in(stem).unwrap_or_else(|| Self::hashed(stem))
    }

    /// The number that a name without its folder and its ending stands for, if it stands for one.
    pub(crate) fn number_in(stem: &str) -> Option<Self> {
        let digits = if stem.starts_with("COCO_") { stem.rsplit('_').next().unwrap_or(stem) } else { stem };
        // Data frames write 42 as 42.0.
        digits.strip_suffix(".0").unwrap_or(digits).parse().ok().map(Self)
    }

    /// A file's name without its folder, and without its ending if that is a photo's or an array's.
    pub fn stem(name: &str) -> &str {
        let file = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let is_known =
            |ending: &str| PHOTO_ENDINGS.iter().chain(&["npz", "npy"]).any(|known| known.eq_ignore_ascii_case(ending));
        file.rsplit_once('.').filter(|(_, ending)| is_known(ending)).map_or(file, |(stem, _)| stem)
    }

    /// An id of 52 bits, which a float64 in JSON keeps exactly.
    pub fn hashed(text: &str) -> Self {
        Self(i64::from_str_radix(&digest::of_bytes(text)[..13], 16).unwrap_or_default())
    }
}
