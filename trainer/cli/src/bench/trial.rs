//! Estimates a run from a few steps and captions at its own sizes, on random data.

use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{DecimalBytes, HumanCount, HumanDuration};
use mcnoc_compute::OpenDevice;
use mcnoc_language::ProseParser;
use mcnoc_model::Phase;
use mcnoc_prose::{NeuralParser, ProseFile};
use mcnoc_runner::{Run, Scale};
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::{Config, ImageId, Split};
use mcnoc_train::default_splits;
use mcnoc_vision::Photo;

use super::world::{Sizes, TRIPLETS, World};
use super::{extractor, median};

/// The words that COCO's captions say five times, over the square root of the number of their images.
const WORDS_A_ROOT_IMAGE: f64 = 30.0;
/// Random weights never end a caption, so each is cut at the usual length.
const CAPTION_WORDS: usize = 10;
/// The pieces of a usual sentence of Wiktionary that names two classes.
const SENTENCE_PIECES: usize = 24;
/// The first compiles and tunes, and is not counted.
const RUNS: usize = 3;
/// On the CPU, a larger batch is no faster for each image.
const CPU_IMAGES: usize = 4;

/// A line for the time of each long stage, and then the disk and the memory.
pub(crate) fn estimate(run: &Run, scale: &Scale, device: &OpenDevice) -> Result<String> {
    if run.config.generator.language_model().is_some() {
        bail!("the trial knows only UpDown");
    }
    let mut config = run.config.clone();
    config.decode.sample_floor = 0.0;
    let words = (WORDS_A_ROOT_IMAGE * (scale.images[0] as f64).sqrt()) as usize;
    let images = config.train.batch_images.min(scale.images[0]).max(1);
    let sizes = Sizes { images, regions: scale.regions, feature: scale.width, words, triplets: TRIPLETS };
    let mut rows = Vec::new();
    let mut uncounted = vec!["downloads", "the other text stages"];
    match (scale.prose_sentences > 0).then(|| sentence_seconds(&config, device)).flatten() {
        Some(seconds) => rows.push(("triplets", scale.prose_sentences, "sentences", seconds)),
        None => {
            uncounted.extend((scale.prose_sentences > 0).then_some("the neural parser, whose encoder is not here yet"))
        }
    }
    match (scale.photos > 0).then(|| photo_seconds(&config, device)).flatten() {
        Some(seconds) => rows.push(("features", scale.photos, "photos", seconds)),
        None => uncounted.extend((scale.photos > 0).then_some("extraction, whose model is not here yet")),
    }

    let world = World::of(config.clone(), sizes)?;
    let train = &config.train;
    let steps_an_epoch = scale.images[0].div_ceil(train.batch_images);
    let phases = if train.joint {
        &[("train", Phase::Joint)][..]
    } else {
        &[("template", Phase::Template), ("train", Phase::Reasoning)]
    };
    for &(stage, phase) in phases {
        rows.push((stage, phase.steps(train, steps_an_epoch), "steps", world.step_seconds(phase, RUNS, device)?));
    }
    uncounted.extend((train.critic_epochs > 0).then_some("self-critical training"));
    drop(world);

    config.model.max_words = config.model.max_words.min(CAPTION_WORDS);
    let images = if device.description().is_some() { config.decode.batch_images } else { CPU_IMAGES };
    let counts = Split::ALL.iter().zip(scale.images).filter(|(split, _)| default_splits(run).contains(split));
    let mut world = World::of(config, Sizes { images, ..sizes })?;
    world.config.decode.method = world.model.spec().usual_method();
    let seconds = world.caption_seconds(2, device)?;
    rows.push(("evaluate", counts.map(|(_, count)| count).sum(), "images", seconds));

    let time = |seconds: f64| HumanDuration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
    let mut lines = vec![format!("The whole run, estimated from a trial on {device}:")];
    for &(stage, count, unit, each) in &rows {
        lines.push(format!(
            "{stage:<9} {}: {} {unit} of {each:.3} s",
            time(count as f64 * each),
            HumanCount(count as u64)
        ));
    }
    let total = rows.iter().map(|&(_, count, _, each)| count as f64 * each).sum();
    lines.push(format!("time      {}, without {}", time(total), uncounted.join(" and ")));
    let [outputs, downloads] = [scale.output_bytes(), scale.download_bytes].map(DecimalBytes);
    lines.push(format!("disk      up to {outputs} in {}, and {downloads} more in the cache", run.out.root().display()));
    if let Some(peak) = peak_bytes() {
        let shuffled = run.config.train.shuffle_buffer.min(scale.images[0]) as u64 * scale.image_bytes();
        let on_gpu = device.reserved_bytes().map(|bytes| format!(", and {} on the GPU", DecimalBytes(bytes)));
        lines.push(format!("memory    about {}{}", DecimalBytes(peak + shuffled), on_gpu.unwrap_or_default()));
    }
    Ok(lines.join("\n"))
}

/// The neural parser's time for a sentence of the usual length. Nothing, if its encoder would have to be downloaded.
fn sentence_seconds(config: &Config, device: &OpenDevice) -> Option<f64> {
    let offline = Config { fetch: FetchSettings { offline: true, ..config.fetch.clone() }, ..config.clone() };
    let parser = NeuralParser::load(&ProseFile::read(&config.parser).ok()?, &offline, device).ok()?;
    let words = vec!["word".to_owned(); SENTENCE_PIECES];
    let sentences = [&words[..]; 64];
    let seconds = median(2, |_| {
        parser.analyse(&sentences);
        Ok(())
    });
    Some(seconds.ok()? / sentences.len() as f64)
}

/// Nothing, if the extractor would have to be downloaded.
fn photo_seconds(config: &Config, device: &OpenDevice) -> Option<f64> {
    let offline = FetchSettings { offline: true, ..config.fetch.clone() };
    let extractor = extractor(&config.features, &offline, device).ok()?;
    let photos = || (0..extractor.batch_size()).map(|_| extractor.prepare(ImageId(0), &Photo::blank())).collect();
    let seconds = median(2, |_| {
        extractor.regions_of_batch(photos());
        Ok(())
    });
    Some(seconds.ok()? / extractor.batch_size() as f64)
}

/// The most memory that this process has had, where the system says.
fn peak_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"))?;
    Some(1024 * kibibytes.parse::<u64>().ok()?)
}
