//! Finds an object in its example photos: it is the region that they share, and that ordinary photos lack.

use mcnoc_model::tuning::{LEAST_DETECTED, LOCATING_WEIGHTS};
use mcnoc_schemas::table::UserObject;
use mcnoc_schemas::{ClassTable, Corners, Result};

use super::Seen;
use crate::captioner::Captioner;
use crate::examples::Part;
use crate::photo_scorer::examples_of;

/// An example is compared with this many others at most, so that the work grows no faster than their number.
const MOST_COMPARED: usize = 8;

/// Gives a box to each example of `object` that has none, if the other examples or the detector find it there.
pub(super) fn add_boxes(object: &mut UserObject, captioner: &Captioner, seen: &mut Seen) -> Result<()> {
    let spec = captioner.decoder.spec();
    let Some(class) = spec.class_of_added(&ClassTable::normalise(&object.name)) else { return Ok(()) };
    let examples = examples_of(object)?;
    // Where the object may be in each example.
    let mut candidates = Vec::new();
    for (path, corners) in &examples {
        candidates.push(match corners {
            Some(_) => captioner.scorer.vectors_of_file(path, *corners)?.parts,
            None => seen.photo(path, captioner)?.1.parts.clone(),
        });
    }
    for (index, (path, _)) in examples.iter().enumerate().filter(|(_, (_, corners))| corners.is_none()) {
        let others = candidates.iter().enumerate().filter(|&(other, parts)| other != index && !parts.is_empty());
        let others = Vec::from_iter(others.map(|(_, parts)| parts).take(MOST_COMPARED));
        let shared = |part: &Part| {
            let ordinary = captioner.scorer.ordinary().likeness(part);
            let best = |parts: &&Vec<Part>| {
                parts.iter().map(|other| part.distinctness(ordinary, other)).fold(f32::MIN, f32::max)
            };
            others.iter().map(best).sum::<f32>() / others.len().max(1) as f32
        };
        let (image, _) = seen.photo(path, captioner)?;
        let logits = spec.detector_logits(image).unwrap_or_default();
        let judged = candidates[index].iter().zip(&logits).zip(&image.boxes).map(|((part, logits), &corners)| {
            let shared = shared(part);
            let [of_any, of_name] = [logits.iter().copied().fold(f32::MIN, f32::max), logits[class.0]];
            let is_found = shared > 0.0 || 1.0 / (1.0 + (-of_name).exp()) >= LEAST_DETECTED;
            (shared + LOCATING_WEIGHTS[0] * of_any + LOCATING_WEIGHTS[1] * of_name, is_found.then_some(corners))
        });
        let found = judged.max_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, corners)| corners);
        let whole_pixels = found.map(|corners| Corners(corners.0.map(f32::round)));
        object.boxes.extend(
            whole_pixels
                .filter(|corners| corners.size().iter().all(|&side| side > 1.0))
                .map(|corners| (path.clone(), corners)),
        );
    }
    Ok(())
}
