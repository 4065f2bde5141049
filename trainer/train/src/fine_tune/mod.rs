//! Fine-tunes a trained model on a few captioned photos, without forgetting.
//!
//! Only the template generator learns, and slowly. For one that reads only regions, half of each step is a rehearsal of
//! what it said before. The CRF, the mention model and the n-gram weights stay as they are. The user's objects are stored
//! with example photos. Some photos are held aside, and a model that does worse on them is not written.

mod check;
mod objects;
mod photos;

use std::path::{Path, PathBuf};

use mcnoc_captioner::{CaptionError, Captioner, LoadOptions, ModelSource, Trained, misfit};
use mcnoc_model::{Model, Phase, PhaseTrainer, TrainingBatch, Weights};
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

pub use check::{Comparison, Outcome};
use photos::CaptionedPhoto;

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
    /// The number of photos that judge it and do not train it. By default that is a quarter, and at most 40.
    pub held_aside: Option<usize>,
    /// Whether to write a model that does worse on those.
    pub allows_worse: bool,
}

/// Writes the fine-tuned model to `path`, where it serves as a [`ModelSource`], unless it [is worse](Comparison::is_worse).
/// Its new objects are the `added_objects` of `options`, or without any, the things that the captions keep naming and
/// the model cannot.
pub fn fine_tune(
    source: &ModelSource,
    options: &LoadOptions,
    tuning: &FineTuning,
    path: &Path,
) -> Result<Comparison, CaptionError> {
    let settings = Config::overridden(&[&[SETTINGS.to_owned()], &tuning.overrides[..]].concat())?.train;
    let reads = Reads::watch();
    let photos = photos::read(&tuning.captions, &tuning.columns, &tuning.photos)?;
    let device = options.device.open()?;
    let trained = Trained::open_with(source, options)?;

    let mut objects = options.added_objects.clone();
    if objects.is_empty() {
        objects = objects::discovered(&trained, &photos, options, &device)?;
    }
    let classes = objects::table(trained.model.spec(), &objects);
    let captions = Vec::from_iter(photos.iter().flat_map(|photo| photo.captions.clone()));
    let [photos, held] = check::hold_aside(photos, tuning.held_aside, &classes, settings.seed)?;
    let judges = if held.is_empty() { &photos } else { &held };
    objects::add_examples(trained.model.spec(), &photos, &mut objects);
    objects::tell_of(&objects);
    let with_objects = LoadOptions { added_objects: objects.clone(), ..options.clone() };
    let (captioner, model) = Captioner::load_with_model(&trained, &with_objects, &device)?;
    reads.refuse_to_replace(path)?;
    let folder = output::create_parent(path)?;
    let examples = examples_of(&captioner, &photos)?;
    let held_examples = examples_of(&captioner, &held)?;
    info!("captioning {} photos, to compare with afterwards", judges.len());
    let before = check::outcome(&captioner, judges, &objects)?;

    let steps = Phase::Template.steps(&settings, examples.len().div_ceil(settings.batch_images));
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    let rehearsal =
        captioner.decoder().rehearsal(MOST_REHEARSED.min(steps * settings.batch_images), &images, settings.seed);
    if rehearsal.is_empty() && !model.spec().sees_photos() {
        warn!("the model cannot imagine scenes to rehearse, so it may forget more");
    }
    let extras = captioner.extras(trained.extras);
    drop(captioner);

    let spec = model.spec().with_words_of(&captions)?.with_described_images(photos.iter().map(|photo| photo.id))?;
    let model = model.transferred(spec.with_biases_from(&examples), settings.seed);
    let model = model.map_err(|problems| misfit(&trained.path, &problems))?;
    let count: usize = photos.iter().map(|photo| photo.captions.len()).sum();
    info!("fine-tuning on {} photos and {count} captions, for {steps} steps on {device}", photos.len());
    let mut trainer = PhaseTrainer::new(&model, &Weights::new(), &settings, Phase::Template, 0..steps, &device);
    let judged = if held.is_empty() { &examples } else { &held_examples };
    let before = Outcome { loss: loss_by_word(&trainer, judged, &settings)?, ..before };
    fit(&mut trainer, &model, &examples, &rehearsal, &settings, steps)?;
    let loss = loss_by_word(&trainer, judged, &settings)?;

    // The file itself is judged, as a user will load it.
    let draft = tempfile::tempdir_in(folder).map_err(|cause| Error::writing(path, cause))?;
    let draft = draft.path().join("model.safetensors");
    extras.write(trainer.model(), &draft)?;
    drop(trainer);
    let as_stored = LoadOptions { added_objects: Vec::new(), manual: None, only_manual: false, ..options.clone() };
    let captioner = Captioner::load(&ModelSource::Path(draft.clone()), &as_stored)?;
    let after = Outcome { loss, ..check::outcome(&captioner, judges, &objects)? };
    let comparison = Comparison { photos: judges.len(), are_unseen: !held.is_empty(), before, after };
    if tuning.allows_worse || !comparison.is_worse() {
        output::write(path, std::fs::read(&draft).map_err(|cause| Error::reading(&draft, &cause))?)?;
    }
    Ok(comparison)
}

fn examples_of(captioner: &Captioner, photos: &[CaptionedPhoto]) -> Result<Vec<Example>, Error> {
    let mut examples = Vec::new();
    let progress = progress_bar(photos.len() as u64, "regions {wide_bar} {pos}/{len}");
    for (index, photo) in progress.wrap_iter((0..).zip(photos)) {
        let image = captioner.regions(ImageId(index), &Photo::open(&photo.path)?);
        let annotations = Annotations { captions: photo.captions.clone(), ..Annotations::default() };
        examples.push(Example { image, annotations });
    }
    progress.finish_and_clear();
    Ok(examples)
}

fn loss_by_word(trainer: &PhaseTrainer, examples: &[Example], settings: &TrainSettings) -> Result<f32, CaptionError> {
    let losses = examples.chunks(settings.batch_images).map(|batch| trainer.validation_loss(batch));
    let captions = examples.iter().flat_map(|example| &example.annotations.captions);
    let words: usize = captions.map(|caption| mcnoc_language::tokenise(caption).len() + 1).sum();
    Ok(losses.sum::<Result<f32, _>>().map_err(CaptionError::Image)? / words as f32)
}

fn fit(
    trainer: &mut PhaseTrainer,
    model: &Model,
    examples: &[Example],
    rehearsal: &[Example],
    settings: &TrainSettings,
    steps: usize,
) -> Result<(), CaptionError> {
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
    Ok(())
}
