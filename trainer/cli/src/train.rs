//! The `train` stage: from shards and a manual to a checkpoint.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use burn::tensor::backend::AutodiffBackend;
use mcnoc_model::{Batch, Device, Facts, Job, Knowledge, Losses, Surveyor, Trainer, checkpoint};
use mcnoc_schemas::table::{self, ClassVector, Example};
use mcnoc_schemas::{ClassTable, Config, Counts, Error, HeldOut, Layout, Run, Split, Stage, output};
use serde::Serialize;

use crate::loader;
use crate::progress::Progress;
use crate::shards::Shards;

/// Losses are read from the device, and their means shown, after this many steps.
const STEPS_SHOWN: usize = 50;

/// Writes `run/checkpoint.safetensors` and `run/losses.jsonl`.
pub fn run(run: &Run, device: Device) -> Result<()> {
    let (out, config) = (&run.out, &run.config);
    let stage = Stage::new(out.root(), "train", 2)
        .input("shards", &Shards::folder(out, Split::Train)?)
        .input("vocabulary", &out.existing(Layout::VOCABULARY, "shards")?)
        .input("classes", &out.existing(Layout::CLASSES, "classes")?)
        .input("class_vectors", &out.existing(Layout::CLASS_VECTORS, "features")?)
        .input("manual", &out.existing(Layout::MANUAL, "manual")?)
        .setting("dataset", &config.dataset)
        .setting("model", &config.model)
        .setting("train", &config.train);
    stage
        .output(Layout::CHECKPOINT)
        .output(Layout::LOSSES)
        .run(|staging, counts| device.run(Fit { run, staging, counts })?)?;
    Ok(())
}

struct Fit<'a> {
    run: &'a Run,
    staging: &'a Path,
    counts: &'a mut Counts,
}

#[derive(Serialize)]
struct Logged {
    step: usize,
    epoch: usize,
    #[serde(flatten)]
    losses: Losses,
}

impl Job for Fit<'_> {
    type Output = Result<()>;

    fn run<B: AutodiffBackend>(self, device: &B::Device) -> Result<()> {
        let shards = Shards::open(&self.run.out, Split::Train)?;
        let knowledge = gather(self.run, &shards)?;
        let masked: Vec<&str> = knowledge.masked.iter().map(|&class| &*knowledge.classes[class].name).collect();
        eprintln!("train: on {device:?}, with the masked classes {}", masked.join(", "));

        let settings = &knowledge.config.train;
        let steps_an_epoch = shards.images().div_ceil(settings.batch_images);
        let steps = match settings.steps {
            0 => settings.epochs * steps_an_epoch,
            steps => steps,
        };
        let mut trainer = Trainer::<B>::new(&knowledge, steps, device);
        let (progress, mut log) = (Progress::new("train", steps), Vec::new());
        let (start, make) =
            (Instant::now(), |examples: &[Example], step| Batch::new(examples, &knowledge, step, device));
        let waited = loader::feed(&shards.readers, settings, 0..steps, make, |step, batch| {
            trainer.step(&batch);
            if (step + 1).is_multiple_of(STEPS_SHOWN) || step + 1 == steps {
                let recent = trainer.losses();
                progress.advance(recent.len(), mean_losses(&recent));
                for losses in recent {
                    if [losses.template, losses.reasoning, losses.position]
                        .iter()
                        .flatten()
                        .any(|loss| !loss.is_finite())
                    {
                        let problem = format!("the loss was not a number at step {}", log.len());
                        return Err(Error::setting(
                            "train.template.learning_rate",
                            problem,
                            "lower both learning rates",
                        ));
                    }
                    log.push(Logged { step: log.len(), epoch: log.len() / steps_an_epoch, losses });
                }
            }
            Ok(())
        })?;
        let seconds = start.elapsed().as_secs_f64();
        eprintln!(
            "train: {:.3} s a step, {:.1}% of it waiting for data",
            seconds / steps as f64,
            100.0 * waited.as_secs_f64() / seconds
        );

        self.counts.keep("images", shards.images());
        self.counts.keep("steps", steps);
        checkpoint::save(&self.staging.join(Layout::CHECKPOINT), &knowledge, &trainer.model())?;
        Ok(output::write_json_lines(&self.staging.join(Layout::LOSSES), log)?)
    }
}

/// Reads the small tables, and every training image once, so that a bad one stops the run now.
fn gather(run: &Run, shards: &Shards) -> mcnoc_schemas::Result<Knowledge> {
    let Run { out, config, .. } = run;
    let classes = ClassTable::read(&out.path(Layout::CLASSES))?;
    let vectors: Vec<ClassVector> = table::read(&out.path(Layout::CLASS_VECTORS))?;
    let width = vectors.first().map_or(0, |first| first.vector.len());
    let named = vectors.iter().filter(|row| row.vector.len() == width).map(|row| &row.name);
    if width == 0 || !named.eq(classes.rows().iter().map(|class| &class.name)) {
        let problem = "it does not have one vector for each class of the class table";
        return Err(Error::input(&out.path(Layout::CLASS_VECTORS), problem, "run `make features`"));
    }

    let (held_out, mut surveyor) = (HeldOut::new(&config.dataset, &classes)?, Surveyor::new(&classes));
    shards.for_each(|example| {
        match example.annotations.captions.iter().find(|text| held_out.is_revealed_by(text)) {
            Some(caption) => Err(format!("the training caption {caption:?} names a held-out object")),
            None => surveyor.add(&example),
        }
    })?;
    let facts = Facts {
        extractor: shards.extractor().to_owned(),
        words: table::read(&out.path(Layout::VOCABULARY))?,
        classes: classes.rows().to_vec(),
        class_vectors: vectors.into_iter().map(|row| row.vector).collect(),
        manual: table::read(&out.path(Layout::MANUAL))?,
        survey: surveyor.finish(),
    };
    // Only the settings that training reads go into the checkpoint, so equal training gives equal bytes.
    let Config { dataset, model, train, .. } = config.clone();
    Knowledge::new(Config { dataset, model, train, ..Config::defaults()? }, facts)
}

fn mean_losses(recent: &[Losses]) -> String {
    let mean = |loss: fn(&Losses) -> Option<f32>| {
        let values: Vec<f32> = recent.iter().filter_map(loss).collect();
        values.iter().fold(0.0, |sum, value| sum + value) / values.len().max(1) as f32
    };
    let (template, reasoning) = (mean(|losses| losses.template), mean(|losses| losses.reasoning));
    format!("template {template:.2}, reasoning {reasoning:.2}, position {:.2}", mean(|losses| losses.position))
}
