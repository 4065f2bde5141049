//! Which split each image is in.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_schemas::{Error, ImageId, Result, Role, Split, json};
use serde::Deserialize;

/// The split of every image that a run uses.
pub(crate) type Splits = BTreeMap<ImageId, Split>;

/// Reads `{"train": [ids], "val": [ids], "test": [ids]}`. No image may be in two splits.
pub(crate) fn read(path: &Path) -> Result<Splits> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `train`, `val` and `test`")]
    struct File {
        train: Vec<ImageId>,
        val: Vec<ImageId>,
        test: Vec<ImageId>,
    }
    let File { train, val, test } = json::read(path, Role::CocoSplit.description())?;
    let mut splits = Splits::new();
    for (split, ids) in Split::ALL.into_iter().zip([train, val, test]) {
        let refuse = |problem: String, remedy: &str| Err(Error::input(path, problem, remedy).at(format!("`{split}`")));
        if ids.is_empty() {
            return refuse("the list is empty".to_owned(), "give each split at least one image");
        }
        for id in ids {
            if let Some(other) = splits.insert(id, split).filter(|&other| other != split) {
                return refuse(format!("image {id} is also in `{other}`"), "keep each image in one split");
            }
        }
    }
    Ok(splits)
}
