//! What the built-in model's networks make of some ordinary photos. Against these, a user's examples are distinct or not,
//! and their thresholds are calibrated.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use half::f16;
use mcnoc_compute::cpu::simd;
use mcnoc_compute::host::stored_floats;
use mcnoc_model::tuning::{COMPARED_REGIONS, USUAL_ORDINARY_LIKENESS};
use mcnoc_runner::progress_bar;
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures, has_same_regions};
use mcnoc_schemas::{Corners, Error, ImageId, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::captioner::{CaptionError, Captioner};
use crate::examples::{Part, PhotoVectors};
use crate::options::LoadOptions;
use crate::trained::ModelSource;

/// Each of its tensors has a row for each photo. The model's card says how it is made.
const BUILT_IN: &[u8] = include_bytes!("../model/ordinary.safetensors");
const TENSORS: [&str; 10] =
    ["sizes", "boxes", "features", "scores", "shifts", "scales", "wholes", "appearances", "matches", "parts"];

/// What has made the vectors.
#[derive(Default, serde::Deserialize, serde::Serialize)]
pub(crate) struct Makers {
    /// As a model states it.
    pub(crate) extractor: String,
    /// The SHA-256 of its weights, if there is one.
    pub(crate) matcher: Option<String>,
    /// The SHA-256 of DINOv2's weights, if that is loaded.
    pub(crate) encoder: Option<String>,
}

/// The built-in ordinary photos, without any vectors that other networks than a captioner's have made.
#[derive(Default)]
pub(crate) struct OrdinaryPhotos {
    pub(crate) photos: Vec<(ImageFeatures, PhotoVectors)>,
    /// Whether they have all that the captioner would make of them.
    pub(crate) is_complete: bool,
    /// The mean of the matcher's vectors, or nothing.
    pub(crate) mean_match: Vec<f32>,
}

impl OrdinaryPhotos {
    pub(crate) fn built_in(ours: &Makers) -> Self {
        let (theirs, mut photos) = read(BUILT_IN).expect("the built-in ordinary photos are whole");
        let mut mean_match = Vec::new();
        let share = (photos.len() as f32).recip();
        for (_, vectors) in &mut photos {
            vectors.matched.retain(|_| ours.matcher == theirs.matcher);
            vectors.parts.retain(|_| ours.encoder == theirs.encoder);
            mean_match.resize(vectors.matched.len(), 0.0);
            simd::add(&mut mean_match, share, &vectors.matched);
        }
        let is_complete = has_same_regions(&ours.extractor, &theirs.extractor)
            && ours.encoder == theirs.encoder
            && (ours.matcher.is_none() || ours.matcher == theirs.matcher);
        Self { photos, is_complete, mean_match }
    }

    /// The highest cosine of `part` with a region of theirs.
    pub(crate) fn likeness(&self, part: &Part) -> f32 {
        let regions = self.photos.iter().flat_map(|(_, vectors)| &vectors.parts);
        regions
            .map(|region| simd::dot(&region.vector, &part.vector))
            .reduce(f32::max)
            .unwrap_or(USUAL_ORDINARY_LIKENESS)
    }
}

fn read(bytes: &[u8]) -> Option<(Makers, Vec<(ImageFeatures, PhotoVectors)>)> {
    let makers =
        serde_json::from_str(SafeTensors::read_metadata(bytes).ok()?.1.metadata().as_ref()?.get("makers")?).ok()?;
    let file = SafeTensors::deserialize(bytes).ok()?;
    let count = file.tensor(TENSORS[0]).ok()?.shape()[0];
    let tensors = TENSORS.map(|name| file.tensor(name).ok().and_then(|view| stored_floats(view.dtype(), view.data())));
    let tensors: Vec<Vec<f32>> = tensors.into_iter().collect::<Option<_>>()?;
    let halves = |values: &[f32]| values.iter().copied().map(f16::from_f32).collect();
    let photo = |index: usize| {
        let [size, boxes, features, scores, shifts, scales, whole, appearance, matched, parts] =
            std::array::from_fn(|tensor| {
                &tensors[tensor][index * (tensors[tensor].len() / count)..][..tensors[tensor].len() / count]
            });
        let image = ImageFeatures {
            image_id: ImageId(index as i64),
            width: size[0] as i32,
            height: size[1] as i32,
            boxes: boxes.as_chunks().0.iter().copied().map(Corners).collect(),
            features: FeatureMatrix { width: features.len() / scores.len(), values: halves(features) },
            scores: scores.to_vec(),
            logit_shift: shifts.to_vec(),
            logit_scale: scales.to_vec(),
            image_feature: Embedding(halves(whole)),
            ..ImageFeatures::default()
        };
        let parts = parts.chunks(appearance.len()).zip(&image.boxes);
        let parts = parts
            .map(|(vector, corners)| Part { vector: vector.to_vec(), share: corners.area() / (size[0] * size[1]) });
        let vectors =
            PhotoVectors { appearance: appearance.to_vec(), matched: matched.to_vec(), parts: parts.collect() };
        (image, vectors)
    };
    Some((makers, (0..count).map(photo).collect()))
}

/// Writes the file of ordinary photos that is built into this library, from the photos at `files`.
pub fn write_ordinary_photos(files: &[PathBuf], path: &Path) -> Result<(), CaptionError> {
    let options = LoadOptions::default();
    let mut captioner = Captioner::load(&ModelSource::BuiltIn, &options)?;
    captioner.scorer.load_encoder(None, &options)?;
    let mut tensors = TENSORS.map(|_| Vec::new());
    let progress = progress_bar(files.len() as u64, "{wide_bar} {pos}/{len}");
    for file in progress.wrap_iter(files.iter()) {
        let (image, PhotoVectors { appearance, matched, parts }) = captioner.look_at(file)?;
        if parts.len() < COMPARED_REGIONS {
            return Err(Error::input(file, "it has too few regions", "leave it out").into());
        }
        let floats = |values: &[f16]| Vec::from_iter(values.iter().map(|value| value.to_f32()));
        let row = [
            vec![image.width as f32, image.height as f32],
            image.boxes[..COMPARED_REGIONS].iter().flat_map(|corners| corners.0).collect(),
            image.features.rows().take(COMPARED_REGIONS).flat_map(floats).collect(),
            image.scores[..COMPARED_REGIONS].to_vec(),
            image.logit_shift[..COMPARED_REGIONS].to_vec(),
            image.logit_scale[..COMPARED_REGIONS].to_vec(),
            floats(&image.image_feature.0),
            appearance,
            matched,
            parts.into_iter().flat_map(|part| part.vector).collect(),
        ];
        for (tensor, values) in tensors.iter_mut().zip(row) {
            tensor.extend(values.into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes()));
        }
    }
    progress.finish_and_clear();
    let makers = HashMap::from([("makers".to_owned(), serde_json::json!(captioner.scorer.makers).to_string())]);
    let view =
        |bytes| TensorView::new(Dtype::F16, vec![files.len(), <[u8]>::len(bytes) / 2 / files.len().max(1)], bytes);
    let views = TENSORS
        .iter()
        .zip(&tensors)
        .map(|(name, bytes)| view(bytes).map(|view| (name, view)))
        .collect::<Result<Vec<_>, _>>();
    let bytes = views.and_then(|views| safetensors::serialize(views, Some(makers)));
    Ok(output::write(path, bytes.map_err(|cause| Error::input(path, cause, "name other photos"))?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_photos_serve_their_own_networks_and_no_others() {
        let (makers, photos) = read(BUILT_IN).unwrap();
        assert!(photos.len() >= 100 && photos.iter().all(|(image, _)| image.check().is_ok()));
        let own = OrdinaryPhotos::built_in(&makers);
        assert!(own.is_complete && own.likeness(&photos[3].1.parts[5]) > 0.99 && !own.mean_match.is_empty());
        let other = OrdinaryPhotos::built_in(&Makers { encoder: Some("other".into()), matcher: None, ..makers });
        assert!(!other.is_complete && other.mean_match.is_empty());
        assert_eq!(other.likeness(&photos[3].1.parts[5]), USUAL_ORDINARY_LIKENESS);
    }
}
