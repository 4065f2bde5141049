//! Gives each region a class: that of the instance box it matches, or else the detector's.

use std::collections::{BTreeSet, HashMap};

use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::table::coco::{Instances, Objects};
use mcnoc_schemas::{ClassId, ClassTable, Corners, ImageId, Result, Role, Sources};

use crate::dataset::Images;

pub(super) const NO_MATCH: &str = "no image of `coco_instances` has the file name or the id of a captioned one";

/// The instance boxes of `images`, unless the run has no file of them, or one of only categories.
pub(super) fn boxes(
    sources: &Sources,
    classes: &ClassTable,
    images: &Images,
) -> Result<Option<HashMap<ImageId, Objects>>> {
    let Some(path) = sources.optional(Role::CocoInstances)? else { return Ok(None) };
    let instances = Instances::read(path)?;
    let listed = images.iter().map(|(&id, (_, image))| (id, image));
    instances.has_boxes().then(|| instances.joined(path, classes, listed)).transpose()
}

/// A region's class, and whether it comes from an instance box.
pub(super) type Label = Option<(ClassId, bool)>;

pub(super) fn assign(
    image: &ImageFeatures,
    objects: Option<&Objects>,
    classes: &ClassTable,
    min_iou: f32,
) -> Vec<Label> {
    // Features may come from a resized copy of the photo that the boxes were drawn on.
    let (width, height) = objects.and_then(|objects| objects.size).unwrap_or((image.width as f32, image.height as f32));
    let x_scale = width / image.width as f32;
    let y_scale = height / image.height as f32;
    let label = |(region, Corners([x1, y1, x2, y2])): (usize, &Corners)| {
        let corners = Corners([x1 * x_scale, y1 * y_scale, x2 * x_scale, y2 * y_scale]);
        let overlaps =
            objects.iter().flat_map(|objects| &objects.boxes).map(|&(class, drawn)| (class, drawn.iou(corners)));
        match overlaps.filter(|&(_, iou)| iou >= min_iou).max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((class, _)) => Some((class, true)),
            None => Some((detected(image, region, classes)?, false)),
        }
    };
    image.boxes.iter().enumerate().map(label).collect()
}

fn detected(image: &ImageFeatures, region: usize, classes: &ClassTable) -> Option<ClassId> {
    classes.find(image.labels.get(region)?.as_deref()?)
}

/// The classes that `image` shows. A region whose label is withheld counts by the detector's name, so a held-out class
/// is counted as any other class without boxes is.
pub(super) fn sighted(image: &ImageFeatures, labels: &[Label], classes: &ClassTable) -> BTreeSet<ClassId> {
    let sure = labels.iter().enumerate().filter(|&(region, _)| image.is_sighting(region));
    sure.filter_map(|(region, label)| label.map(|(class, _)| class).or_else(|| detected(image, region, classes)))
        .collect()
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::table::Class;

    use super::*;

    #[test]
    fn the_best_box_beats_the_detector_at_any_photo_size() {
        let classes = ["cat", "dog", "bed"].map(|name| Class { name: name.into(), ..Class::default() });
        let image = ImageFeatures {
            width: 50,
            height: 50,
            boxes: [[0.0, 0.0, 10.0, 10.0], [0.0, 0.0, 30.0, 30.0], [40.0, 40.0, 50.0, 50.0]].map(Corners).to_vec(),
            labels: ["Bed", "Bed", "Unicorn"].map(|name| Some(name.into())).to_vec(),
            ..ImageFeatures::default()
        };
        let boxes = vec![(ClassId(1), Corners([0.0, 0.0, 20.0, 22.0])), (ClassId(0), Corners([0.0, 0.0, 20.0, 30.0]))];
        let objects = Objects { size: Some((100.0, 100.0)), boxes };
        let labels = assign(&image, Some(&objects), &ClassTable::new(classes.to_vec()), 0.5);
        assert_eq!(labels, [Some((ClassId(1), true)), Some((ClassId(2), false)), None]);
    }
}
