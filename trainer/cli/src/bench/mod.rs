//! The `bench` command: times the real code on one kind of work.

mod photos;
mod traffic;
pub(crate) mod trial;
mod world;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use mcnoc_compute::cpu::{PackedMatrix, View, add_matmul};
use mcnoc_compute::{Device, OpenDevice};
use mcnoc_model::{Decoder, Phase, PhaseTrainer, TrainingBatch, Weights};
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles};
use mcnoc_runner::{Run, RunArgs};
use mcnoc_schemas::config::{FeatureSettings, FetchSettings};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{Example, Reader};
use mcnoc_schemas::{Config, Error, ImageId, Layout, Split};
use mcnoc_train::Shards;
use mcnoc_vision::{Photo, Queries, RegionExtractor};

use world::{Shape, World};

/// What to time, and where.
#[derive(Debug, clap::Args)]
pub struct Request {
    #[command(subcommand)]
    work: Work,
    /// auto, cpu, cuda:N or wgpu
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    /// Overrides, such as "train.precision=bf16"
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Work {
    /// One training step of the UpDown captioner, on 50 captions of 10 images
    #[command(after_help = "Example:\n  mcnoc bench step small")]
    Step {
        shape: Shape,
        /// Train the CRF, with 600 classes, and the position attention too
        #[arg(long)]
        reasoning: bool,
        /// Train as the default settings do: with tags, the copy mechanism, dropout and AdamW
        #[arg(long)]
        defaults: bool,
        /// How many steps to take the median of [default: 30 small ones or 6 of the paper's]
        #[arg(long, value_parser = clap::value_parser!(u32).range(2..))]
        steps: Option<u32>,
    },
    /// Beam search for one image, to the full 20 words, in a batch of 32
    #[command(after_help = "Example:\n  mcnoc bench decode small")]
    Decode { shape: Shape },
    /// One val image of a trained run, with that run's decoding, which by default is MBR
    #[command(after_help = "Example:\n  mcnoc bench caption out/mini")]
    Caption { out: PathBuf },
    /// The regions of one photo
    #[command(after_help = "Example:\n  mcnoc bench extract photos/*.jpg")]
    Extract {
        #[arg(required = true, num_args = 2..)]
        photos: Vec<PathBuf>,
    },
    /// One photo's caption by the default model, or a part of that
    #[command(after_help = "Example:\n  mcnoc bench photo encoder photos/*.jpg")]
    Photo {
        part: photos::Part,
        #[arg(required = true, num_args = 2..)]
        photos: Vec<PathBuf>,
    },
    /// Reading every row of a folder of shards
    #[command(after_help = "Example:\n  mcnoc bench shards out/mini/shards/train")]
    Shards { folder: PathBuf },
    /// A billion operations of a large matrix product on the CPU
    #[command(after_help = "Example:\n  mcnoc bench product")]
    Product,
    /// Not seconds, but the kernel launches and bytes of each kind of work, with a small and a large manual
    #[command(after_help = "Example:\n  mcnoc bench traffic --device wgpu")]
    Traffic,
}

/// Prints the median seconds, leaving out the first run.
pub fn run(request: &Request) -> Result<()> {
    Ok(output::print(request.figures(&request.device.open()?)?)?)
}

fn median(runs: usize, mut work: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let timed = |run: usize| {
        let start = Instant::now();
        work(run).map(|()| start.elapsed().as_secs_f64())
    };
    let mut seconds = (0..runs).map(timed).collect::<Result<Vec<f64>>>()?.split_off(1);
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[seconds.len() / 2])
}

/// One that knows a single name.
fn extractor(settings: &FeatureSettings, fetch: &FetchSettings, device: &OpenDevice) -> Result<RegionExtractor> {
    let folder = mcnoc_download::model_folder(&settings.model, "features.model", fetch)?;
    let files = OwlVitFiles::in_folder(&folder, &settings.model)?;
    let device = &device.with_precision("features.precision", settings.precision)?;
    let names = vec!["thing".to_owned()];
    let names = Queries { vectors: NameEncoder::load(&files, device)?.vectors(&names), names };
    Ok(RegionExtractor::load(&files, settings, names, device)?)
}

impl World {
    /// The median seconds of a training step, over `runs` of them.
    fn step_seconds(&self, phase: Phase, runs: usize, device: &OpenDevice) -> Result<f64> {
        let Self { config, model, examples } = self;
        let mut trainer = PhaseTrainer::new(model, &Weights::new(), &config.train, phase, 0..runs, device);
        let parts = config.accumulation.parts;
        median(runs, |step| {
            trainer
                .step(step, TrainingBatch::in_parts(examples, &[], model.spec(), &config.train, phase, step, parts)?);
            trainer.take_losses();
            Ok(())
        })
    }

    /// The median seconds of one image's caption, over `runs` batches of all its images.
    fn caption_seconds(&self, runs: usize, device: &OpenDevice) -> Result<f64> {
        let Config { reason, decode, .. } = &self.config;
        let decoder = Decoder::new(&self.model, device);
        let images = Vec::from_iter(self.examples.iter().map(|example| &example.image));
        let seconds = median(runs, |_| Ok(decoder.caption(&images, reason, decode, f32::INFINITY).map(drop)?));
        Ok(seconds? / images.len() as f64)
    }
}

impl Request {
    /// Random weights would not do, since the cost of sampling depends on how alike the samples are.
    fn caption_seconds(&self, out: &Path, device: &OpenDevice) -> Result<f64> {
        const BATCHES: usize = 5;
        let run = RunArgs { set: self.set.clone(), out: Some(out.to_owned()), ..RunArgs::default() };
        let Run { config, out, .. } = run.resolve()?;
        let model = mcnoc_captioner::read_checkpoint(&out.existing(Layout::CHECKPOINT, "train")?, &config.fetch)?.model;
        let decoder = Decoder::new(&model, &device.with_precision("decode.precision", config.decode.precision)?);
        let mut images = Vec::new();
        Shards::open(&out, Split::Val)?.for_each(|example| {
            images.extend((images.len() < BATCHES * config.decode.batch_images).then_some(example.image));
            Ok(())
        })?;
        let size = config.decode.batch_images;
        let seconds = median(BATCHES, |batch| {
            let batch = Vec::from_iter(images.iter().cycle().skip(batch * size).take(size));
            decoder.caption(&batch, &config.reason, &config.decode, mcnoc_model::tuning::DEFAULT_THRESHOLD as f32)?;
            Ok(())
        });
        Ok(seconds? / size as f64)
    }

    fn figures(&self, device: &OpenDevice) -> Result<String> {
        let seconds = match &self.work {
            Work::Traffic => return traffic::table(&self.set, device),
            Work::Step { shape, reasoning, defaults, steps } => {
                let phase = if *reasoning { Phase::Joint } else { Phase::Template };
                let steps = steps.unwrap_or(if matches!(shape, Shape::Small) { 30 } else { 6 }) as usize;
                World::new(*shape, 10, *defaults, &self.set)?.step_seconds(phase, steps, device)
            }
            Work::Decode { shape } => World::new(*shape, 32, false, &self.set)?.caption_seconds(4, device),
            Work::Caption { out } => self.caption_seconds(out, device),
            Work::Extract { photos } => {
                let Config { features, fetch, .. } = Config::overridden(&self.set)?;
                let extractor = extractor(&features, &fetch, device)?;
                median(photos.len(), |index| {
                    let bytes =
                        std::fs::read(&photos[index]).map_err(|cause| Error::reading(&photos[index], &cause))?;
                    extractor.regions(
                        ImageId(0),
                        &Photo::decode(&bytes).with_context(|| photos[index].display().to_string())?,
                    );
                    Ok(())
                })
            }
            Work::Photo { part, photos } => photos::seconds(*part, photos, &self.set, device),
            Work::Shards { folder } => median(4, |_| {
                let read = |table: &PathBuf| Reader::<Example>::open(table)?.rows().try_for_each(|row| row.map(drop));
                Ok(Layout::tables(folder)?.iter().try_for_each(read)?)
            }),
            Work::Product => {
                const SIDE: usize = 2048;
                let values = vec![0.5; SIDE * SIDE];
                let mut sums = vec![0.0; SIDE * SIDE];
                let packed = PackedMatrix::new(View::new(&values, SIDE));
                let seconds = median(8, |_| {
                    add_matmul(View::new(&values, SIDE), &packed, &mut sums);
                    Ok(())
                });
                Ok(seconds? * 1e9 / (2 * SIDE.pow(3)) as f64)
            }
        };
        Ok(format!("{:.5}", seconds?))
    }
}
