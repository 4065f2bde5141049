//! All that a model takes from a photo, as one record. The `features` stage stores it, and a captioner makes it on the spot.

use std::sync::Arc;

use half::f16;
use mcnoc_nets::siglip::Siglip;
use mcnoc_nets::smolvlm::PhotoEncoder;
use mcnoc_nets::{PatchLayout, Picture};
use mcnoc_schemas::ImageId;
use mcnoc_schemas::table::{FeatureMatrix, ImageFeatures};

use crate::photo::Photo;
use crate::regions::{PreparedRegions, RegionExtractor};

/// The networks that look at a photo. One extractor serves many threads.
pub struct Extractor {
    /// It finds the regions.
    pub detector: RegionExtractor,
    /// It gives the photo tokens, for a generator that sees.
    pub photo_encoder: Option<PhotoEncoder>,
    /// It gives the matcher's vector.
    pub matcher: Option<Arc<Siglip>>,
}

/// A photo as each network reads it, on the host.
pub struct PreparedPhoto {
    for_detector: PreparedRegions,
    for_photo_encoder: Patches,
    for_matcher: Patches,
}

/// A picture that has been cut for one network already.
struct Patches(Vec<f32>);

impl Picture for Patches {
    fn patches(&self, _: PatchLayout) -> Vec<f32> {
        self.0.clone()
    }
}

impl Extractor {
    /// The record of one photo.
    pub fn features(&self, image_id: ImageId, photo: &Photo) -> ImageFeatures {
        self.features_of_batch(vec![self.prepare(image_id, photo)]).remove(0)
    }

    /// The part of the work on `photo` that needs no device.
    pub fn prepare(&self, image_id: ImageId, photo: &Photo) -> PreparedPhoto {
        let cut = |layout: Option<PatchLayout>| Patches(layout.map(|layout| photo.patches(layout)).unwrap_or_default());
        PreparedPhoto {
            for_detector: self.detector.prepare(image_id, photo),
            for_photo_encoder: cut(self.photo_encoder.as_ref().map(PhotoEncoder::layout)),
            for_matcher: cut(self.matcher.as_deref().map(Siglip::layout)),
        }
    }

    /// The record of each of some photos that this extractor has prepared.
    pub fn features_of_batch(&self, photos: Vec<PreparedPhoto>) -> Vec<ImageFeatures> {
        let (for_detector, others): (Vec<_>, Vec<_>) =
            photos.into_iter().map(|photo| (photo.for_detector, (photo.for_photo_encoder, photo.for_matcher))).unzip();
        let mut records = self.detector.regions_of_batch(for_detector);
        for (record, (for_photo_encoder, for_matcher)) in records.iter_mut().zip(others) {
            if let Some(encoder) = &self.photo_encoder {
                let values = encoder.tokens(&for_photo_encoder).into_iter().map(f16::from_f32).collect();
                record.photo_tokens = FeatureMatrix { width: encoder.width(), values };
            }
            if let Some(matcher) = &self.matcher {
                record.matcher_vector = matcher.photo_vector(&for_matcher);
            }
        }
        records
    }
}
