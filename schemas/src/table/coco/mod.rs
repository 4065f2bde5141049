//! COCO's result and instance files.

mod instances;

use serde::{Deserialize, Serialize};

pub use instances::{Category, Instances, Objects};

use crate::ImageId;

/// One caption of one image: an annotation, or an entry of a results file.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Caption {
    /// The image described.
    pub image_id: ImageId,
    /// The text as written.
    pub caption: String,
}
