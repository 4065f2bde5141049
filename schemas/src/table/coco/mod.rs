//! COCO's result and instance files.

mod instances;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use instances::{Category, Instances, Objects};

use crate::io::json;
use crate::{Error, ImageId, Result};

/// One caption of one image: an annotation, or an entry of a results file.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Caption {
    /// The image described.
    pub image_id: ImageId,
    /// The text as written.
    pub caption: String,
}

/// A results file: one caption an image.
pub fn read_results(path: &Path) -> Result<BTreeMap<ImageId, String>> {
    let layout = r#"a COCO results file: [{"image_id": 1, "caption": "…"}, …]"#;
    let mut results = BTreeMap::new();
    let mut repeated = Vec::new();
    for Caption { image_id, caption } in json::read::<Vec<Caption>>(path, layout)? {
        if results.insert(image_id, caption).is_some() {
            repeated.push(image_id);
        }
    }
    if !repeated.is_empty() {
        let problem = format!("more than one caption for the images {}", ImageId::list(&repeated));
        return Err(Error::input(path, problem, "keep one caption an image"));
    }
    if results.is_empty() {
        return Err(Error::input(path, "there are no captions", format!("name {layout}")));
    }
    Ok(results)
}
