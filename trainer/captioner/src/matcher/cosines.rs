//! Judges captions by their photos alone.

use std::path::PathBuf;

use mcnoc_compute::cpu::simd;
use mcnoc_nets::siglip::Siglip;
use mcnoc_runner::Progress;
use mcnoc_schemas::Config;
use mcnoc_schemas::fault::require_no_fault;
use mcnoc_vision::Photo;

use super::FLAG;
use crate::{CaptionError, LoadOptions, in_batches};

/// The matcher that judges captions, unless another is named.
pub const DEFAULT_MATCHER: &str = "google/siglip-base-patch16-224";

/// For each of `systems`, which has a caption for each of `photos`, the cosine between the matcher's vectors of the two.
pub fn matcher_cosines(
    photos: &[PathBuf],
    systems: &[Vec<&str>],
    options: &LoadOptions,
) -> Result<Vec<Vec<f64>>, CaptionError> {
    let precision = Config::overridden(&options.overrides)?.decode.precision;
    let device = options.device.open()?.with_precision("decode.precision", precision)?;
    let model = options.matcher.as_deref().unwrap_or(DEFAULT_MATCHER);
    let folder = mcnoc_download::model_folder_with(model, &Siglip::FILES, FLAG, &options.fetch)?;
    let siglip = Siglip::load(&folder, &device)?;
    let progress = Progress::new("score", photos.len());
    let mut cosines = vec![Vec::new(); systems.len()];
    in_batches(
        photos,
        |path| Photo::open(path),
        |batch| -> Result<(), CaptionError> {
            let vectors = batch.into_iter().map(|(_, photo)| photo.map(|photo| siglip.photo_vector(&photo)));
            let vectors = vectors.collect::<Result<Vec<_>, _>>()?;
            for (captions, cosines) in systems.iter().zip(&mut cosines) {
                let texts = captions[cosines.len()..][..vectors.len()].iter().map(|&caption| caption.to_owned());
                // A text's vector has unit length, and a photo's has not.
                let cosine =
                    |(photo, text): (&Vec<f32>, Vec<f32>)| simd::dot(photo, &text) / simd::dot(photo, photo).sqrt();
                let of_batch = vectors.iter().zip(siglip.text_vectors(&Vec::from_iter(texts))).map(cosine);
                cosines.extend(of_batch.map(f64::from));
            }
            progress.advance(vectors.len(), "photos".to_owned());
            Ok(())
        },
    )?;
    require_no_fault()?;
    Ok(cosines)
}
