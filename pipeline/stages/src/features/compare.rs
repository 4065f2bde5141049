//! `mcnoc-features compare`: whether two sets of features, or of vectors, are interchangeable.

use std::collections::HashMap;
use std::path::Path;

use half::f16;
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{ImageFeatures, Reader};
use mcnoc_schemas::{Error, Layout, Result};

use crate::dataset::word_vectors;

/// A region with a lower score is noise that either extractor may keep or drop.
const LEAST_SCORE: f32 = 0.1;
const SAME_BOX: f32 = 0.9;
const LEAST_FOUND: f64 = 0.95;
const LEAST_FEATURE_COSINE: f64 = 0.99;
const LEAST_VECTOR_COSINE: f64 = 0.999;

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    if a.len() == b.len() { dot(a, b) / (dot(a, a) * dot(b, b)).sqrt() } else { 0.0 }
}

/// Says how well `ours` agrees with `reference` on the images or words that both have, and fails if it does not.
pub fn compare(ours: &Path, reference: &Path) -> Result<String> {
    let are_tables = ours.is_dir() || input::kind(ours) == "parquet";
    let (summary, agrees) =
        if are_tables { compare_regions(ours, reference) } else { compare_vectors(ours, reference) }?;
    if agrees {
        return Ok(summary);
    }
    Err(Error::input(
        ours,
        format!("it differs from {}: {summary}", reference.display()),
        "use one model and the same settings for both",
    ))
}

fn for_each(path: &Path, mut visit: impl FnMut(ImageFeatures)) -> Result<()> {
    Layout::tables(path)?
        .iter()
        .try_for_each(|table| Reader::open(table)?.rows().try_for_each(|image| image.map(&mut visit)))
}

fn compare_regions(ours: &Path, reference: &Path) -> Result<(String, bool)> {
    let mut by_id = HashMap::new();
    for_each(ours, |image| drop(by_id.insert(image.image_id, image)))?;
    let mut images = 0;
    let mut regions = 0;
    let mut cosines = Vec::new();
    for_each(reference, |theirs| {
        let Some(ours) = by_id.get(&theirs.image_id) else { return };
        images += 1;
        let floats = |row: &[f16]| Vec::from_iter(row.iter().map(|value| value.to_f32()));
        let is_sure = |&(region, _): &(usize, _)| theirs.scores.get(region).is_none_or(|&score| score >= LEAST_SCORE);
        for (_, (corners, feature)) in theirs.boxes.iter().zip(theirs.features.rows()).enumerate().filter(is_sure) {
            let overlaps = ours.boxes.iter().map(|our_box| our_box.iou(*corners)).zip(ours.features.rows());
            let same = overlaps.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(iou, _)| iou >= SAME_BOX);
            cosines.extend(same.map(|(_, our_feature)| cosine(&floats(our_feature), &floats(feature))));
            regions += 1;
        }
    })?;
    let found = cosines.len() as f64 / f64::from(regions.max(1));
    let mean = cosines.iter().sum::<f64>() / cosines.len().max(1) as f64;
    let summary = format!(
        "{images} images in common. Of {regions} regions that score {LEAST_SCORE} or more, {:.1}% are found at IoU {SAME_BOX}, with a mean cosine of {mean:.4}",
        100.0 * found
    );
    Ok((summary, found >= LEAST_FOUND && mean >= LEAST_FEATURE_COSINE))
}

fn compare_vectors(ours: &Path, reference: &Path) -> Result<(String, bool)> {
    let our_vectors = word_vectors::read(ours, usize::MAX, |_| true)?;
    let theirs = word_vectors::read(reference, usize::MAX, |word| our_vectors.contains_key(word))?;
    let cosines = theirs.iter().map(|(word, vector)| (cosine(&our_vectors[word], vector), word));
    Ok(match cosines.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(b.1))) {
        Some((lowest, word)) => (
            format!("{} words in common. The lowest cosine is {lowest:.5}, of `{word}`", theirs.len()),
            lowest >= LEAST_VECTOR_COSINE,
        ),
        None => ("no word in common".to_owned(), false),
    })
}
