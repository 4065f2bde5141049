//! From a photo's patches to its best few regions.

use std::fmt;

use burn::prelude::*;
use half::f16;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::{Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::config::FeatureSettings;
use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures};
use mcnoc_schemas::{Corners, Error, ImageId, Result};
use serde::Deserialize;

use crate::encoder::unit;
use crate::files::ModelFiles;
use crate::image_tower::{ImageTower, Patches};
use crate::photo::Photo;

/// The names that regions are scored and labelled by.
#[derive(Clone, Debug)]
pub struct Names {
    /// As they stand in a table's `labels`.
    pub names: Vec<String>,
    /// The text tower's vector of each.
    pub vectors: Vec<Vec<f32>>,
}

/// What made a table's features. Its text is the table's metadata `extractor`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Identity {
    model: String,
    side: usize,
    regions: usize,
    nms_iou: f64,
    /// The SHA-256 of the weights, which features from elsewhere or from an earlier release lack.
    #[serde(default)]
    weights: Option<String>,
}

impl Identity {
    /// That of `files` under `settings`.
    pub fn new(files: &ModelFiles, settings: &FeatureSettings) -> Self {
        let FeatureSettings { side, regions, nms_iou, .. } = *settings;
        Self { model: files.name.clone(), side, regions, nms_iou, weights: None }
    }

    /// The same, with the hash of their weights.
    pub fn with_weights(files: &ModelFiles, settings: &FeatureSettings) -> Result<Self> {
        Ok(Self { weights: Some(files.weights_hash()?), ..Self::new(files, settings) })
    }

    /// Whether `files` give such features. Their weights are read only if it has a hash to hold them to.
    pub fn is_of(&self, files: &ModelFiles) -> Result<bool> {
        let hash = self.weights.as_ref().map(|_| files.weights_hash()).transpose()?;
        Ok(self.model == files.name && self.weights == hash)
    }

    /// Nothing if `extractor` names features from elsewhere.
    pub fn parse(extractor: &str) -> Option<Self> {
        serde_json::from_str(extractor).ok()
    }

    /// `others`, changed so that they give such features.
    pub fn settings(&self, others: &FeatureSettings) -> FeatureSettings {
        FeatureSettings {
            model: self.model.clone(),
            side: self.side,
            regions: self.regions,
            nms_iou: self.nms_iou,
            ..others.clone()
        }
    }
}

/// Spaced as Python's `json.dumps` does, so that features made with transformers can carry the same text.
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, side, regions, nms_iou, weights } = self;
        let weights = weights.as_ref().map(|hash| format!(r#", "weights": "{hash}""#)).unwrap_or_default();
        write!(
            f,
            r#"{{"model": {}, "side": {side}, "regions": {regions}, "nms_iou": {nms_iou:?}{weights}}}"#,
            serde_json::json!(model)
        )
    }
}

/// Finds the regions of photos. One extractor serves many threads.
pub struct RegionExtractor(Box<dyn FindRegions>);

/// A [`Detector`] on any backend.
trait FindRegions: Send + Sync {
    fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures;
}

impl RegionExtractor {
    /// Reads the image tower's weights.
    pub fn load(files: &ModelFiles, settings: &FeatureSettings, names: Names, device: &OpenDevice) -> Result<Self> {
        struct Load<'a> {
            files: &'a ModelFiles,
            settings: &'a FeatureSettings,
            names: Names,
        }
        impl Task for Load<'_> {
            type Output = Result<RegionExtractor>;

            fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
                let detector = Detector::<B::InnerBackend>::load(self.files, self.settings, self.names, device)?;
                Ok(RegionExtractor(Box::new(detector)))
            }
        }
        device.dispatch(Load { files, settings, names })
    }

    /// The best-scoring patches that overlap no better one by much, the best first. A patch's score
    /// is the highest sigmoid of `(feature · vector + shift) × scale` over the names.
    pub fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.0.regions(image_id, photo)
    }
}

struct Detector<B: Backend> {
    tower: ImageTower<B>,
    identity: Identity,
    names: Vec<String>,
    /// `[feature, names]`.
    vectors: Tensor<B, 2>,
}

impl<B: Kernels> Detector<B> {
    fn load(
        files: &ModelFiles,
        settings: &FeatureSettings,
        Names { names, vectors }: Names,
        device: &B::Device,
    ) -> Result<Self> {
        let tower = ImageTower::load(files, settings.side, device)?;
        let width = tower.feature_width();
        if names.is_empty() || names.len() != vectors.len() || vectors.iter().any(|vector| vector.len() != width) {
            let problem = format!("each name needs a vector as wide as the features, which is {width}");
            return Err(Error::setting("features.classes", problem, "make the vectors with this model's text tower"));
        }
        let vectors = floats(vectors.concat(), [names.len(), width], device).transpose();
        Ok(Self { tower, identity: Identity::new(files, settings), names, vectors })
    }
}

impl<B: Kernels> FindRegions for Detector<B> {
    fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        let Patches { boxes, features, shifts, scales } = B::scoped(|| self.tower.forward(photo));
        let cosines = to_host(features.clone().matmul(self.vectors.clone()));
        let best_name = |(patch, cosines): (usize, &[f32])| {
            let name = (0..cosines.len()).rev().max_by(|&a, &b| cosines[a].total_cmp(&cosines[b])).unwrap_or_default();
            (name, 1.0 / (1.0 + (-(cosines[name] + shifts[patch]) * scales[patch]).exp()))
        };
        let (labels, scores): (Vec<usize>, Vec<f32>) =
            cosines.chunks(self.names.len()).enumerate().map(best_name).unzip();
        let width = photo.size().0 as f32;
        let height = photo.size().1 as f32;
        let corners = |&[x, y, w, h]: &[f32; 4]| Corners([x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0]);
        let in_pixels = |Corners(shares): Corners| {
            Corners(std::array::from_fn(|n| shares[n].clamp(0.0, 1.0) * [width, height][n % 2]))
        };
        // Boxes are compared whole, and cut to the photo afterwards.
        let boxes: Vec<Corners> = boxes.iter().map(corners).collect();
        let kept = suppress(&boxes, &scores, self.identity.nms_iou as f32, self.identity.regions);

        let halves = |values: &[f32]| values.iter().copied().map(f16::from_f32).collect::<Vec<_>>();
        let whole = to_host(unit(features.clone().mean_dim(0)));
        let feature = self.tower.feature_width();
        let features = to_host(features);
        let of_kept = |values: &[f32]| kept.iter().map(|&patch| values[patch]).collect();
        ImageFeatures {
            image_id,
            width: width as i32,
            height: height as i32,
            boxes: kept.iter().map(|&patch| in_pixels(boxes[patch])).collect(),
            features: FeatureMatrix {
                width: feature,
                values: kept.iter().flat_map(|&patch| halves(&features[patch * feature..][..feature])).collect(),
            },
            scores: of_kept(&scores),
            labels: kept.iter().map(|&patch| Some(self.names[labels[patch]].clone())).collect(),
            logit_shift: of_kept(&shifts),
            logit_scale: of_kept(&scales),
            image_feature: Embedding(halves(&whole)),
            file_name: None,
        }
    }
}

/// Class-agnostic non-maximum suppression.
fn suppress(boxes: &[Corners], scores: &[f32], most_overlap: f32, most: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..boxes.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let mut kept: Vec<usize> = Vec::new();
    for patch in order {
        if kept.len() < most && kept.iter().all(|&better| boxes[better].iou(boxes[patch]) <= most_overlap) {
            kept.push(patch);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kept_box_suppresses_another() {
        let boxes = [0.0, 3.0, 6.0, 40.0].map(|x| Corners([x, 0.0, x + 10.0, 10.0]));
        assert_eq!(suppress(&boxes, &[0.9, 0.8, 0.7, 0.95], 0.5, 20), [3, 0, 2]);
        assert_eq!(suppress(&boxes, &[0.9, 0.8, 0.7, 0.95], 0.5, 2), [3, 0]);
    }

    #[test]
    fn an_identity_comes_back_from_its_text() {
        let text = r#"{"model": "a/b", "side": 576, "regions": 20, "nms_iou": 0.5}"#;
        assert_eq!(Identity::parse(text).unwrap().to_string(), text);
        assert_eq!(Identity::parse(r#"{"imported": "vinvl"}"#), None);
    }
}
