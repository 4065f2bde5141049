//! Times the default model on photos: the whole of it, and SmolVLM's parts.

use std::path::PathBuf;

use anyhow::{Result, bail};
use mcnoc_captioner::{Captioner, LoadOptions, ModelSource, Photo, Trained};
use mcnoc_compute::OpenDevice;
use mcnoc_nets::Pretrained;
use mcnoc_nets::smolvlm::PhotoEncoder;
use mcnoc_schemas::ImageId;

use super::median;

/// What is timed of a photo's way to its caption.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Part {
    /// SmolVLM's image tower
    Encoder,
    /// Its decoder, reading the photo tokens and the request
    Prefill,
    /// SmolVLM's prefill, and a beam search of 3
    Decoding,
    /// All of SmolVLM, without the detector, the matcher and MBR
    Smolvlm,
    /// All that `mcnoc caption` does
    Whole,
}

/// The median seconds of `part`, over `photos` taken singly.
pub(super) fn seconds(part: Part, photos: &[PathBuf], overrides: &[String], device: &OpenDevice) -> Result<f64> {
    let options = LoadOptions::overridden(overrides)?;
    let trained = Trained::open_with(&ModelSource::BuiltIn, &options)?;
    let (captioner, _) = Captioner::load_with_model(&trained, &options, device)?;
    if matches!(part, Part::Whole) {
        return median(photos.len(), |index| {
            Ok(captioner.caption(&[Photo::open(&photos[index])?], &captioner.options()).map(drop)?)
        });
    }
    let search =
        captioner.options_with(&["decode.method=plain decode.samples=0 decode.beam=3 decode.matcher=false".into()])?;
    let Some(Pretrained::SmolVlm(model)) = trained.model.spec().pretrained() else {
        bail!("the default model is no SmolVLM")
    };
    let encoder = PhotoEncoder::load(model, &device.with_precision("decode.precision", search.decode.precision)?)?;
    let decodes = photos.iter().filter(|_| !matches!(part, Part::Encoder));
    let images =
        decodes.map(|path| Ok(captioner.regions(ImageId(0), &Photo::open(path)?))).collect::<Result<Vec<_>>>()?;
    median(photos.len(), |index| {
        if matches!(part, Part::Encoder | Part::Smolvlm) {
            encoder.tokens(&Photo::open(&photos[index])?);
        }
        match part {
            Part::Prefill => captioner.decoder().prefill(&[&images[index]])?,
            Part::Decoding | Part::Smolvlm => _ = captioner.caption_regions(&images[index..=index], &search)?,
            Part::Encoder | Part::Whole => {}
        }
        Ok(())
    })
}
