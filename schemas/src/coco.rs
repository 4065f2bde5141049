//! COCO's caption and result files, which both the pipeline and the scorer read.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, ImageId, Result, input, json};

/// One caption of one image: an annotation, or an entry of a results file.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Caption {
    /// The image described.
    pub image_id: ImageId,
    /// The text as written.
    pub caption: String,
}

/// Each image's captions, in the file's order. In a folder or a zip archive, every `captions*` file is read.
pub fn read_captions(path: &Path) -> Result<BTreeMap<ImageId, Vec<String>>> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with `annotations`")]
    struct File {
        annotations: Vec<Caption>,
    }
    let mut annotations = Vec::new();
    for file in input::members(path, "captions")? {
        annotations.extend(json::read::<File>(&file, "a COCO captions file")?.annotations);
    }
    if annotations.is_empty() {
        return Err(Error::input(path, "there are no captions", "name a file that has some").at("`annotations`"));
    }
    let mut captions: BTreeMap<ImageId, Vec<String>> = BTreeMap::new();
    for Caption { image_id, caption } in annotations {
        captions.entry(image_id).or_default().push(caption);
    }
    Ok(captions)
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
