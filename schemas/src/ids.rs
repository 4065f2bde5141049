//! Identifiers, each with its own type.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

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
            fn visit_str<E: de::Error>(self, id: &str) -> Result<ImageId, E> {
                let invalid = |_| E::invalid_value(de::Unexpected::Str(id), &self);
                id.trim().parse().map(ImageId).map_err(invalid)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl ImageId {
    /// The first few of `ids`, for a message.
    pub fn list(ids: &[Self]) -> String {
        const SHOWN: usize = 5;
        let shown: Vec<String> = ids.iter().take(SHOWN).map(Self::to_string).collect();
        match ids.len().saturating_sub(SHOWN) {
            0 => shown.join(", "),
            more => format!("{} and {more} more", shown.join(", ")),
        }
    }
}
