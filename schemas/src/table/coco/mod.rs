//! COCO's result and instance files.

mod instances;

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use instances::{Category, Instances, Objects};

use super::captions::Predictions;
use crate::{ImageId, Result};

/// One caption of one image: an annotation, or an entry of a results file.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Caption {
    /// The image described.
    pub image_id: ImageId,
    /// The text as written.
    pub caption: String,
}

/// A results file, in any layout that [`Predictions`] reads: one caption an image.
pub fn read_results(path: &Path) -> Result<BTreeMap<ImageId, String>> {
    Predictions::read(path)?.by_id()
}
