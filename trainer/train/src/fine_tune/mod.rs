//! Fine-tunes a trained model on a few captioned photos, without forgetting.
//!
//! Only the template generator learns, and slowly. For one that reads only regions, half of each step is a rehearsal of
//! what it said before. The CRF, the mention model and the n-gram weights stay as they are. The user's objects are stored
//! with example photos.

mod objects;
mod photos;

use std::path::{Path, PathBuf};

use mcnoc_captioner::{CaptionError, Captioner, LoadOptions, ModelSource, Trained, misfit};
use mcnoc_compute::OpenDevice;
use mcnoc_model::{Model, Phase, PhaseTrainer, TrainingBatch, Weights};
use mcnoc_nets::Pretrained;
use mcnoc_runner::progress_bar;
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::io::{Reads, output};
use mcnoc_schemas::table::captions::ColumnChoice;
use mcnoc_schemas::table::{Annotations, Example};
use mcnoc_schemas::{Config, Error, ImageId};
use mcnoc_vision::Photo;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tracing::{info, warn};

const SETTINGS: &str = "train.epochs=6 train.batch_images=4 train.dropout=0.1 train.feature_dropout=0.3 \
    train.template.learning_rate=0.00003 train.template.weight_decay=0";
/// The settings that fine-tuning reads. The model that it writes keeps those of `decode` and `reason`.
pub const FINE_TUNING_SETTINGS: &[&str] = &[
    "train.epochs",
    "train.steps",
    "train.batch_images",
    "train.seed",
    "train.dropout",
    "train.feature_dropout",
    "train.clip_norm",
    "train.precision",
    "train.template",
    "train.template_weight",
    "decode",
    "reason",
];
/// More scenes than this are rehearsed again, and not made.
const MOST_REHEARSED: usize = 2048;

/// What [`fine_tune`] is given. Start from the default.
#[derive(Clone, Debug, Default)]
pub struct FineTuning {
    /// A list of photos and their captions, in any layout that the pipeline reads.
    pub captions: PathBuf,
    /// The columns of that list, where their names do not tell.
    pub columns: ColumnChoice,
    /// The folder of those photos.
    pub photos: PathBuf,
    /// Overrides of `train.*`, such as `"train.epochs=10"`.
    pub overrides: Vec<String>,
}

/// Writes the fine-tuned model to `path`, where it serves as a [`ModelSource`]. Its new objects are the `added_objects`
/// of `options`, or without any, those that the captions keep naming and the model cannot.
pub fn fine_tune(
    source: &ModelSource,
    options: &LoadOptions,
    tuning: &FineTuning,
    path: &Path,
) -> Result<(), CaptionError> {
    let settings = Config::overridden(&[&[SETTINGS.to_owned()], &tuning.overrides[..]].concat())?.train;
    let reads = Reads::watch();
    let photos = photos::read(&tuning.captions, &tuning.columns, &tuning.photos)?;
    let device = options.device.open()?;
    let trained = Trained::open_with(source, options)?;

    let mut options = options.clone();
    options.added_objects = objects::with_examples(trained.model.spec(), &photos, options.added_objects);
    let (captioner, model) = Captioner::load_with_model(&trained, &options, &device)?;
    reads.refuse_to_replace(path)?;
    output::create_parent(path)?;
    let mut examples = Vec::new();
    let progress = progress_bar(photos.len() as u64, "regions {wide_bar} {pos}/{len}");
    for (index, photo) in progress.wrap_iter((0..).zip(&photos)) {
        let image = captioner.regions(ImageId(index), &Photo::open(&photo.path)?);
        examples.push(Example {
            image,
            annotations: Annotations { captions: photo.captions.clone(), ..Annotations::default() },
        });
    }
    progress.finish_and_clear();

    let steps = Phase::Template.steps(&settings, examples.len().div_ceil(settings.batch_images));
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    let rehearsal =
        captioner.decoder().rehearsal(MOST_REHEARSED.min(steps * settings.batch_images), &images, settings.seed);
    if rehearsal.is_empty() && !matches!(model.spec().pretrained(), Some(Pretrained::SmolVlm(_))) {
        warn!("the model cannot imagine scenes to rehearse, so it may forget more");
    }
    let extras = captioner.extras(trained.extras);
    drop(captioner);

    let captions = Vec::from_iter(photos.iter().flat_map(|photo| photo.captions.clone()));
    let spec = model.spec().with_words_of(&captions)?.with_described_images(photos.iter().map(|photo| photo.id))?;
    let model = model.transferred(spec.with_biases_from(&examples), settings.seed);
    let model = model.map_err(|problems| misfit(&trained.path, &problems))?;
    info!("fine-tuning on {} photos and {} captions, for {steps} steps on {device}", photos.len(), captions.len());
    Ok(extras.write(fit(&model, &examples, &rehearsal, &settings, steps, &device)?, path)?)
}

fn fit(
    model: &Model,
    examples: &[Example],
    rehearsal: &[Example],
    settings: &TrainSettings,
    steps: usize,
    device: &OpenDevice,
) -> Result<Model, CaptionError> {
    let mut trainer = PhaseTrainer::new(model, &Weights::new(), settings, Phase::Template, 0..steps, device);
    let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
    let epoch = || {
        let mut order = Vec::from_iter(examples);
        order.shuffle(&mut rng);
        order
    };
    let mut examples = std::iter::repeat_with(epoch).flatten();
    let mut rehearsal = rehearsal.iter().cycle();
    let progress = progress_bar(steps as u64, "fine-tuning {wide_bar} {pos}/{len}, {eta} left");
    for step in progress.wrap_iter(0..steps) {
        let batch = examples.by_ref().take(settings.batch_images).chain(rehearsal.by_ref().take(settings.batch_images));
        let batch =
            TrainingBatch::new(&Vec::from_iter(batch.cloned()), &[], model.spec(), settings, Phase::Template, step);
        trainer.step(step, vec![batch.map_err(CaptionError::Image)?]);
    }
    progress.finish_and_clear();
    if !trainer.take_losses().iter().flat_map(|losses| losses.template).all(f32::is_finite) {
        return Err(Error::setting("train.template.learning_rate", "the loss was not a number", "lower it").into());
    }
    Ok(trainer.model())
}
