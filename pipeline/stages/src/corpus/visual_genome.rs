//! Visual Genome's region phrases, and which COCO image each describes.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{Error, ImageId, Result, Role, json};
use serde::Deserialize;

use super::Accept;

/// Every Visual Genome image, with its COCO id if it has one.
pub(crate) type CocoIds = HashMap<ImageId, Option<ImageId>>;

pub(crate) fn read_coco_ids(path: &Path) -> Result<CocoIds> {
    #[derive(Deserialize)]
    struct Image {
        #[serde(alias = "id")]
        image_id: ImageId,
        /// It may be null but not absent: a file without it would let evaluation images through.
        #[serde(deserialize_with = "Option::deserialize")]
        coco_id: Option<ImageId>,
    }
    let images: Vec<Image> = json::read(path, Role::VgImages.description())?;
    Ok(images.into_iter().map(|image| (image.image_id, image.coco_id)).collect())
}

pub(crate) fn read_phrases(path: &Path, coco_ids: &CocoIds, accept: Accept) -> Result<()> {
    #[derive(Deserialize)]
    struct Image {
        #[serde(alias = "image_id")]
        id: ImageId,
        regions: Vec<Region>,
    }
    #[derive(Deserialize)]
    struct Region {
        #[serde(alias = "id")]
        region_id: u64,
        phrase: String,
    }
    json::for_each(path, Role::VgRegions.description(), |image: Image| {
        let Some(&image_id) = coco_ids.get(&image.id) else {
            let problem = "`vg_images` does not list it, so it could be an evaluation image";
            let remedy = "take both files from one version of Visual Genome";
            return Err(Error::input(path, problem, remedy).at(format!("image {}", image.id)));
        };
        for Region { region_id, phrase } in image.regions {
            let sentence = Sentence { text: phrase, origin: region_id.to_string(), image_id, ..Sentence::default() };
            if accept(sentence)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    })
}
