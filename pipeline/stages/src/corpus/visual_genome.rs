//! Visual Genome's region phrases and relationships, and which COCO image each describes.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_schemas::io::{input, json};
use mcnoc_schemas::table::Sentence;
use mcnoc_schemas::{ImageId, Result, Role};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::records::{Accept, Flow, each};
use crate::rejects::Damage;

/// Every Visual Genome image, with its COCO id if it has one.
pub(super) struct CocoIds(HashMap<ImageId, Option<ImageId>>);

impl CocoIds {
    pub(super) fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Image {
            #[serde(alias = "id")]
            image_id: ImageId,
            /// It may be null but not absent: a file without it would let evaluation images through.
            #[serde(deserialize_with = "Option::deserialize")]
            coco_id: Option<ImageId>,
        }
        let mut ids = HashMap::new();
        for file in input::members(path, "image_data")? {
            let images: Vec<Image> = json::read(&file, Role::VgImages.description())?;
            ids.extend(images.into_iter().map(|image| (image.image_id, image.coco_id)));
        }
        Ok(Self(ids))
    }
}

/// Reads the phrases of version 1.0 or 1.2.
pub(super) fn read_phrases(path: &Path, coco_ids: &CocoIds, accept: Accept) -> Flow {
    #[derive(Deserialize)]
    #[serde(expecting = "a region")]
    struct Region {
        region_id: Option<u64>,
        id: Option<u64>,
        phrase: String,
    }
    let sentence = |Region { region_id, id, phrase }| {
        Ok(Sentence { text: phrase, origin: origin(region_id.or(id)), ..Sentence::default() })
    };
    each(input::members(path, "region_descriptions")?, |file| {
        read_items(&file, Role::VgRegions, coco_ids, accept, sentence)
    })
}

/// Reads the relationships of version 1.2 or 1.4, which are triplets already.
pub(super) fn read_relationships(path: &Path, coco_ids: &CocoIds, accept: Accept) -> Flow {
    #[derive(Deserialize)]
    #[serde(expecting = "a relationship")]
    struct Relationship {
        relationship_id: Option<u64>,
        subject: Object,
        predicate: String,
        object: Object,
    }
    /// One file may use both keys.
    #[derive(Deserialize)]
    struct Object {
        name: Option<String>,
        #[serde(default)]
        names: Vec<String>,
    }
    let sentence = |Relationship { relationship_id, subject, predicate, object }| {
        let name = |Object { name, names }| name.into_iter().chain(names).next().ok_or("an object has no name");
        let parts = vec![name(subject)?, predicate, name(object)?];
        Ok(Sentence { text: parts.join(" "), parts, origin: origin(relationship_id), ..Sentence::default() })
    };
    each(input::members(path, "relationships")?, |file| {
        read_items(&file, Role::VgRelationships, coco_ids, accept, sentence)
    })
}

fn origin(id: Option<u64>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

/// Streams an array of images. Each of an image's items is a record, so that one bad item costs no other.
fn read_items<T: DeserializeOwned>(
    path: &Path,
    role: Role,
    coco_ids: &CocoIds,
    accept: Accept,
    sentence: impl Fn(T) -> Result<Sentence, &'static str>,
) -> Flow {
    #[derive(Deserialize)]
    #[serde(expecting = "an image")]
    struct Image<'a> {
        id: Option<ImageId>,
        image_id: Option<ImageId>,
        #[serde(borrow, alias = "relationships")]
        regions: Vec<&'a RawValue>,
    }
    let mut index = 0;
    let mut flow = ControlFlow::Continue(());
    json::for_each(path, role.description(), |text: Box<RawValue>| {
        let place = format!("element {index}");
        index += 1;
        flow = match serde_json::from_str::<Image>(text.get()) {
            Err(cause) => accept(Err(Damage::new(path, place, json::problem(&cause), text.get()))),
            Ok(Image { id, image_id, regions }) => {
                let coco_id = id.or(image_id).and_then(|id| coco_ids.0.get(&id));
                each(regions.iter().enumerate(), |(number, item)| {
                    let parse = || -> Result<Sentence, String> {
                        let image_id = *coco_id
                            .ok_or("`vg_images` does not list its image, which could be an evaluation image")?;
                        Ok(Sentence {
                            image_id,
                            ..sentence(serde_json::from_str(item.get()).map_err(|cause| json::problem(&cause))?)?
                        })
                    };
                    let damage = |problem| Damage::new(path, format!("{place}, item {number}"), problem, item.get());
                    accept(parse().map(|sentence| vec![sentence]).map_err(damage))
                })
            }
        }?;
        Ok(flow)
    })?;
    Ok(flow)
}
