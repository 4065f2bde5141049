//! Labels that come in a file apart from the features: nocaps' detections, and Oscar's label TSV.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use mcnoc_schemas::io::{input, json};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{Corners, Error, ImageId, Result};
use serde::Deserialize;

use super::tsv::keyed;

/// A detection names the region that it overlaps this much.
const LEAST_IOU: f32 = 0.5;

struct Detection {
    name: Arc<str>,
    corners: Option<Corners>,
}

#[derive(Default)]
pub(super) struct Detections(HashMap<ImageId, Vec<Detection>>);

impl Detections {
    pub(super) fn read(path: &Path) -> Result<Self> {
        if input::first_byte(path)? == b'{' { Self::read_json(path) } else { Self::read_tsv(path) }
    }

    /// Laid out as COCO's instances are, but a box is its corners, and category 0 is the background.
    fn read_json(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            categories: Vec<Category>,
            annotations: Vec<Annotation>,
        }
        #[derive(Deserialize)]
        struct Category {
            id: i64,
            name: String,
        }
        #[derive(Deserialize)]
        struct Annotation {
            image_id: ImageId,
            category_id: i64,
            bbox: Corners,
        }
        let file: File = json::read(path, "nocaps' detections")?;
        let mut all = Self::default();
        let names: HashMap<i64, Arc<str>> =
            file.categories.into_iter().map(|category| (category.id, category.name.into())).collect();
        for (index, found) in file.annotations.into_iter().enumerate().filter(|(_, found)| found.category_id != 0) {
            let unknown = || {
                Error::input(path, "its category is not in `categories`", "add it there")
                    .at(format!("`annotations[{index}]`"))
            };
            let name = names.get(&found.category_id).ok_or_else(unknown)?.clone();
            all.0.entry(found.image_id).or_default().push(Detection { name, corners: Some(found.bbox) });
        }
        Ok(all)
    }

    /// One label for each region, in the regions' order.
    fn read_tsv(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Label {
            class: String,
        }
        let mut all = Self::default();
        let mut names = HashMap::<String, Arc<str>>::new();
        for line in input::lines(path, input::open(path)?)
            .filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty()))
        {
            let (number, line) = line?;
            let (id, labels): (_, Vec<Label>) = keyed(&line)
                .map_err(|problem| Error::input(path, problem, "mend that line").at(format!("line {number}")))?;
            let shared = |Label { class }| Detection {
                name: names.entry(class).or_insert_with_key(|name| name.as_str().into()).clone(),
                corners: None,
            };
            all.0.insert(id, labels.into_iter().map(shared).collect());
        }
        Ok(all)
    }

    pub(super) fn label(&self, image: &mut ImageFeatures) {
        let Some(found) = self.0.get(&image.image_id) else { return };
        let label = |(region, corners): (usize, &Corners)| {
            let in_order =
                found.get(region).filter(|label| label.corners.is_none() && found.len() == image.boxes.len());
            let overlaps = found.iter().filter_map(|label| Some((label.corners?.iou(*corners), label)));
            let best = overlaps.filter(|&(iou, _)| iou >= LEAST_IOU).max_by(|a, b| a.0.total_cmp(&b.0));
            in_order.or(best.map(|(_, label)| label)).map(|label| label.name.to_string())
        };
        image.labels = image.boxes.iter().enumerate().map(label).collect();
    }
}
