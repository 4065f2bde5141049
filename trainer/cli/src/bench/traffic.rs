//! Counts what passes between the host and a GPU. The counts are the same on any GPU, so a software one will do.

use anyhow::{Context, Result};
use mcnoc_compute::{OpenDevice, Traffic};
use mcnoc_model::{Decoder, Phase, PhaseTrainer, TrainingBatch, Weights};
use mcnoc_schemas::Config;
use mcnoc_schemas::config::DecodeSettings;

use super::world::{Sizes, World};

const MANUALS: [usize; 2] = [2_000, 200_000];
const SIZES: Sizes = Sizes { images: 4, regions: 20, feature: 32, words: 1_000, triplets: 0 };
/// Narrow layers make no difference to launches or reads. No word is too unlikely for a sample, so that every
/// sample is a row of its own to the last word.
const SETTINGS: &str =
    "model.embedding=32 model.hidden=32 model.attention=32 model.projection=32 decode.sample_floor=0";

/// A Markdown table, with a row for each kind of work and each manual.
pub(super) fn table(overrides: &[String], device: &OpenDevice) -> Result<String> {
    let mut rows = Vec::new();
    for triplets in MANUALS {
        let config = Config::overridden(&[&[SETTINGS.to_owned()], overrides].concat())?;
        let World { config, model, examples } = World::of(config, Sizes { triplets, ..SIZES })?;
        for (name, phase) in [("A template step", Phase::Template), ("A reasoning step", Phase::Reasoning)] {
            let mut trainer = PhaseTrainer::new(&model, &Weights::new(), &config.train, phase, 0..2, device);
            let traffic = count(device, |step| {
                trainer.step(step, vec![TrainingBatch::new(&examples, &[], model.spec(), &config.train, phase, step)?]);
                Ok(())
            })?;
            rows.push((name, triplets, traffic, 1));
        }
        let decoder = Decoder::new(&model, device);
        let images = Vec::from_iter(examples.iter().map(|example| &example.image));
        let traffic = count(device, |_| Ok(decoder.reason(&images, &config.reason).map(drop)?))?;
        rows.push(("Mean field", triplets, traffic, images.len()));
        let beam_search = DecodeSettings { samples: 0, ..config.decode.clone() };
        for (name, settings) in [("Beam search", &beam_search), ("Default decoding", &config.decode)] {
            let traffic = count(device, |_| Ok(decoder.caption(&images, &config.reason, settings, 0.0).map(drop)?))?;
            rows.push((name, triplets, traffic, images.len()));
        }
    }
    rows.sort_by_key(|&(name, ..)| name);
    let row = |(name, triplets, traffic, images): (&str, usize, Traffic, usize)| {
        let Traffic { launches, bytes_bound, reads, bytes_read, .. } = traffic;
        format!("\n| {name} | {triplets} | {launches} | {bytes_bound} | {reads} | {} |", bytes_read / images as u64)
    };
    let head = "| Work | Triplets | Launches | Bytes bound | Reads | Bytes read an image |\n|---|--:|--:|--:|--:|--:|";
    Ok(head.to_owned() + &String::from_iter(rows.into_iter().map(row)))
}

/// The traffic of the second of two runs. The first tunes the kernels.
fn count(device: &OpenDevice, mut work: impl FnMut(usize) -> Result<()>) -> Result<Traffic> {
    let take = || device.take_traffic().context("only wgpu keeps count\n  remedy: pass --device wgpu");
    take()?;
    work(0)?;
    take()?;
    work(1)?;
    take()
}
