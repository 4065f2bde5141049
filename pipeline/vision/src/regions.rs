//! From a photo's patches to its best few regions.

use burn::prelude::*;
use half::f16;
use mcnoc_compute::cpu::simd;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_nets::Picture;
use mcnoc_nets::owlvit::{OwlVitFiles, Patches, VisionModel};
use mcnoc_schemas::config::FeatureSettings;
use mcnoc_schemas::table::{Embedding, FeatureMatrix, ImageFeatures};
use mcnoc_schemas::{Corners, Error, ImageId, Result};
use rayon::prelude::*;

use crate::photo::Photo;

/// The names that regions are scored and labelled by.
#[derive(Clone, Debug)]
pub struct Queries {
    /// As they stand in a table's `labels`.
    pub names: Vec<String>,
    /// The text tower's vector of each.
    pub vectors: Vec<Vec<f32>>,
}

/// Finds the regions of photos. One extractor serves many threads.
pub struct RegionExtractor(Box<dyn FindRegions>);

/// A [`Detector`] on any backend.
trait FindRegions: Send + Sync {
    fn pixels(&self, photo: &Photo) -> Vec<f32>;

    fn batch_size(&self) -> usize;

    fn regions(&self, photos: Vec<PreparedRegions>) -> Vec<ImageFeatures>;
}

/// A photo as the extractor reads it, on the host.
pub struct PreparedRegions {
    image_id: ImageId,
    size: (u32, u32),
    pixels: Vec<f32>,
}

impl RegionExtractor {
    /// Reads the image tower's weights.
    pub fn load(
        files: &OwlVitFiles,
        settings: &FeatureSettings,
        queries: Queries,
        device: &OpenDevice,
    ) -> Result<Self> {
        struct Load<'a> {
            files: &'a OwlVitFiles,
            settings: &'a FeatureSettings,
            queries: Queries,
            precision: FrozenPrecision,
        }
        impl Task for Load<'_> {
            type Output = Result<RegionExtractor>;

            fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
                let detector =
                    Detector::<B::InnerBackend>::load(self.files, self.settings, self.queries, self.precision, device)?;
                Ok(RegionExtractor(Box::new(detector)))
            }
        }
        device.dispatch(Load { files, settings, queries, precision: device.frozen_precision() })
    }

    /// The best-scoring patches that overlap no better one by much, the best first. A patch's score
    /// is the highest sigmoid of `(feature · vector + shift) × scale` over the names.
    pub fn regions(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.regions_of_batch(vec![self.prepare(image_id, photo)]).remove(0)
    }

    /// The part of that work which needs no device.
    pub fn prepare(&self, image_id: ImageId, photo: &Photo) -> PreparedRegions {
        PreparedRegions { image_id, size: photo.size(), pixels: self.0.pixels(photo) }
    }

    /// The photos that keep its device busy.
    pub fn batch_size(&self) -> usize {
        self.0.batch_size()
    }

    /// The rest of it, for some photos that this extractor has prepared. A GPU reads back once for them all.
    pub fn regions_of_batch(&self, photos: Vec<PreparedRegions>) -> Vec<ImageFeatures> {
        if photos.is_empty() { Vec::new() } else { self.0.regions(photos) }
    }
}

struct Detector<B: Backend> {
    tower: VisionModel<B>,
    settings: FeatureSettings,
    names: Vec<String>,
    /// `[feature, names]`.
    vectors: Tensor<B, 2>,
}

impl<B: Kernels> Detector<B> {
    fn load(
        files: &OwlVitFiles,
        settings: &FeatureSettings,
        Queries { names, vectors }: Queries,
        precision: FrozenPrecision,
        device: &B::Device,
    ) -> Result<Self> {
        let tower = VisionModel::load(files, settings.side, precision, device)?;
        let width = tower.feature_width();
        if names.is_empty() || names.len() != vectors.len() || vectors.iter().any(|vector| vector.len() != width) {
            let problem = format!("each name needs a vector as wide as the features, which is {width}");
            return Err(Error::setting("features.classes", problem, "make the vectors with this model's text tower"));
        }
        let vectors = floats(vectors.concat(), [names.len(), width], device).transpose();
        Ok(Self { tower, settings: settings.clone(), names, vectors })
    }
}

/// With more, the activations of OWL-ViT at 576 pixels outgrow what every wgpu device can bind.
const GPU_BATCH: usize = 16;

impl<B: Kernels> FindRegions for Detector<B> {
    fn pixels(&self, photo: &Photo) -> Vec<f32> {
        photo.patches(self.tower.layout())
    }

    fn batch_size(&self) -> usize {
        // A thread that waits for a product takes up another photo, so only a few are offered at once.
        if B::IS_ON_THE_HOST { 2 * rayon::current_num_threads() } else { GPU_BATCH }
    }

    fn regions(&self, photos: Vec<PreparedRegions>) -> Vec<ImageFeatures> {
        if B::IS_ON_THE_HOST {
            photos.par_chunks(1).flat_map_iter(|photo| B::scoped(|| self.look(photo))).collect()
        } else {
            self.look(&photos)
        }
    }
}

/// What is read back of a patch, before its feature.
struct Patch {
    /// In shares of the photo.
    corners: Corners,
    name: usize,
    score: f32,
    shift: f32,
    scale: f32,
}

impl Patch {
    const VALUES: usize = 8;

    fn new(&[x, y, width, height, cosine, name, shift, scale]: &[f32; Self::VALUES]) -> Self {
        // ELU plus one.
        let scale = if scale > 0.0 { scale + 1.0 } else { scale.exp() };
        Self {
            corners: Corners([x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]),
            name: name as usize,
            score: 1.0 / (1.0 + (-(cosine + shift) * scale).exp()),
            shift,
            scale,
        }
    }
}

impl<B: Kernels> Detector<B> {
    fn look(&self, photos: &[PreparedRegions]) -> Vec<ImageFeatures> {
        let pixels = Vec::from_iter(photos.iter().map(|photo| &photo.pixels[..])).concat();
        let Patches { boxes, features, shifts, scales } = self.tower.forward(pixels);
        let (cosines, names) = B::product(features.clone(), self.vectors.clone()).max_dim_with_indices(1);
        let rows = to_host(Tensor::cat(vec![boxes, cosines, names.float(), shifts, scales, features], 1));
        photos
            .iter()
            .zip(rows.chunks(rows.len() / photos.len()))
            .map(|(photo, rows)| self.choose(photo, rows))
            .collect()
    }

    /// `rows` are those of the photo's patches.
    fn choose(&self, photo: &PreparedRegions, rows: &[f32]) -> ImageFeatures {
        let feature_width = self.tower.feature_width();
        let rows = rows.chunks(Patch::VALUES + feature_width).filter_map(<[f32]>::split_first_chunk);
        let (patches, features): (Vec<Patch>, Vec<&[f32]>) =
            rows.map(|(values, feature)| (Patch::new(values), feature)).unzip();
        // Boxes are compared whole, and cut to the photo afterwards.
        let (boxes, scores): (Vec<_>, Vec<_>) = patches.iter().map(|patch| (patch.corners, patch.score)).unzip();
        let kept = suppress(&boxes, &scores, self.settings.nms_iou as f32, self.settings.regions);

        let sides = [photo.size.0 as f32, photo.size.1 as f32];
        let in_pixels =
            |Corners(shares): Corners| Corners(std::array::from_fn(|n| shares[n].clamp(0.0, 1.0) * sides[n % 2]));
        let mut mean = vec![0.0; feature_width];
        features.iter().for_each(|feature| simd::add(&mut mean, (features.len() as f32).recip(), feature));
        let length = simd::dot(&mean, &mean).sqrt() + 1e-6;
        let of_kept = |value: fn(&Patch) -> f32| kept.iter().map(|&patch| value(&patches[patch])).collect();
        ImageFeatures {
            image_id: photo.image_id,
            width: photo.size.0 as i32,
            height: photo.size.1 as i32,
            boxes: kept.iter().map(|&patch| in_pixels(boxes[patch])).collect(),
            features: FeatureMatrix {
                width: feature_width,
                values: kept.iter().flat_map(|&patch| features[patch]).copied().map(f16::from_f32).collect(),
            },
            scores: of_kept(|patch| patch.score),
            labels: kept.iter().map(|&patch| self.names.get(patches[patch].name).cloned()).collect(),
            logit_shift: of_kept(|patch| patch.shift),
            logit_scale: of_kept(|patch| patch.scale),
            image_feature: Embedding(mean.iter().map(|value| f16::from_f32(value / length)).collect()),
            ..ImageFeatures::default()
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
}
