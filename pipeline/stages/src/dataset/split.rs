//! Which split each image is in.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use mcnoc_schemas::io::json;
use mcnoc_schemas::{Error, ImageId, Result, Role, Split};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The split of every image that a run uses.
pub(crate) type Splits = BTreeMap<ImageId, Split>;

/// A list of ids, or an object with one as each key.
struct Ids(Vec<ImageId>);

impl<'de> Deserialize<'de> for Ids {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Ids;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of image ids")
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Ids, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Ids)
            }
            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Ids, A::Error> {
                let keyed = BTreeMap::<ImageId, IgnoredAny>::deserialize(MapAccessDeserializer::new(keys))?;
                Ok(Ids(keyed.into_keys().collect()))
            }
        }
        deserializer.deserialize_any(Either)
    }
}

/// Reads `{"train": [ids], "val": [ids], "test": [ids]}`. No image may be in two splits.
///
/// The held-out COCO file of Neural Baby Talk has the whole val and test sets under `val_train`
/// and `test_train`, and only their novel images under `val` and `test`. Karpathy's file gives each image a `split`.
pub(crate) fn read(path: &Path) -> Result<Splits> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `train`, `val` and `test`")]
    struct File {
        train: Option<Ids>,
        val: Option<Ids>,
        test: Option<Ids>,
        val_train: Option<Ids>,
        test_train: Option<Ids>,
        images: Option<IgnoredAny>,
    }
    let File { train, val, test, val_train, test_train, images } = json::read(path, Role::CocoSplit.description())?;
    let mut lists = [train, val_train.or(val), test_train.or(test)].map(|ids| ids.map_or_else(Vec::new, |ids| ids.0));
    if images.is_some() {
        for (id, split) in
            mcnoc_schemas::table::captions::read(path)?.into_iter().filter_map(|(id, image)| Some((id, image.split?)))
        {
            lists[split as usize].push(id);
        }
    }
    let mut splits = Splits::new();
    for (split, ids) in Split::ALL.into_iter().zip(lists) {
        let refuse = |problem: String, remedy: &str| Err(Error::input(path, problem, remedy).at(format!("`{split}`")));
        if ids.is_empty() {
            return refuse("the list is empty or missing".to_owned(), "give each split at least one image");
        }
        for id in ids {
            if let Some(other) = splits.insert(id, split).filter(|&other| other != split) {
                return refuse(format!("image {id} is also in `{other}`"), "keep each image in one split");
            }
        }
    }
    Ok(splits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_official_layout_gives_the_whole_val_and_test_sets() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = r#"{"train": {"1": 1}, "val": {"2": 1}, "test": {"4": 1},
            "val_train": {"2": 1, "3": 1}, "test_train": {"4": 1, "5": 1}}"#;
        std::fs::write(&file, text).unwrap();
        let splits: Vec<Split> = read(file.path()).unwrap().into_values().collect();
        assert_eq!(splits, [Split::Train, Split::Val, Split::Val, Split::Test, Split::Test]);
    }
}
