//! Fits a neural parser to a treebank. Every random draw comes from the step, so a run that is resumed ends with the
//! bytes of one that never stopped.

use std::path::Path;

use mcnoc_compute::host::to_host;
use mcnoc_compute::training::optimiser::{Optimiser, clip_factor};
use mcnoc_compute::training::tensor_file::Storage;
use mcnoc_compute::training::weights::{self, Weights};
use mcnoc_compute::{OpenDevice, Task, Trainable};
use mcnoc_language::{Analysis, Annotated};
use mcnoc_nets::biaffine::{Biaffine, TrainingEncoder};
use mcnoc_runner::{Progress, note_progress};
use mcnoc_schemas::Result;
use mcnoc_schemas::config::{OptimiserKind, OptimiserSettings};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use tracing::info;

use crate::file::{Encoder, ProseFile};
use crate::parse::batches;

const BATCH_WORDS: usize = 320;
const OPTIMISER: OptimiserSettings =
    OptimiserSettings { optimiser: OptimiserKind::Adamw, learning_rate: 1.2e-3, weight_decay: 0.01 };
const CLIP_NORM: f64 = 2.0;
/// The learning rate rises over this share of the steps, and then falls to 0.
const WARM_UP_SHARE: f64 = 0.04;
const STEPS_BETWEEN_SAVES: usize = 100;

/// Writes a parser over `encoder` to `output`. It saves to the file `state` as it goes, and goes on from that.
pub fn fit(
    treebank: &[Annotated],
    encoder: &Encoder,
    epochs: usize,
    [state, output]: [&Path; 2],
    device: &OpenDevice,
) -> Result<()> {
    let usable = treebank.iter().filter(|sentence| sentence.has_penn_tags()).map(Annotated::analysed);
    let examples = Vec::from_iter(usable.filter(|(words, _)| (1..=Analysis::MOST_WORDS).contains(&words.len())));
    let of_epoch = |epoch: usize| {
        let mut order = Vec::from_iter(0..examples.len());
        order.shuffle(&mut ChaCha8Rng::seed_from_u64(epoch as u64));
        batches(&order, |sentence| examples[sentence].0.len(), BATCH_WORDS)
    };
    let batches = Vec::from_iter((0..epochs).flat_map(of_epoch));
    let weights = device.dispatch(Fit { examples: &examples, batches: &batches, encoder, state })?;
    encoder.write_parser(output, &weights, batches.len(), Storage::Float16)
}

struct Fit<'a> {
    examples: &'a [(Vec<String>, Analysis)],
    batches: &'a [Vec<usize>],
    encoder: &'a Encoder,
    state: &'a Path,
}

impl Task for Fit<'_> {
    type Output = Result<Weights>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        match B::training_pool() {
            Some(pool) => pool.install(|| self.train::<B>(device)),
            None => self.train::<B>(device),
        }
    }
}

impl Fit<'_> {
    fn train<B: Trainable>(&self, device: &B::Device) -> Result<Weights> {
        let Self { examples, batches, encoder, state } = *self;
        let frozen = TrainingEncoder::<B>::load(&encoder.bert, device);
        let mut network = Biaffine::<B>::untrained(&encoder.bert, &mut ChaCha8Rng::seed_from_u64(0), device);
        let mut saved = Weights::new();
        let mut first_step = 0;
        if state.exists() {
            let file = ProseFile::at(state)?;
            let (header, tensors) = file.unpack()?;
            file.require_shapes(&tensors, &weights::read(&network))?;
            info!("neural-parser: resumed at step {}", header.steps);
            network = weights::write(network, &tensors);
            saved = tensors;
            first_step = header.steps;
        }
        let mut optimiser = Optimiser::<B>::new("parser", &OPTIMISER, &saved, device);
        let progress = Progress::new("neural-parser", batches.len().saturating_sub(first_step));
        for (step, batch) in batches.iter().enumerate().skip(first_step) {
            let batch = Vec::from_iter(batch.iter().map(|&sentence| &examples[sentence]));
            let mut dropout = ChaCha8Rng::seed_from_u64(step as u64);
            dropout.set_stream(1);
            let loss = network.loss(&frozen, &batch, &mut dropout);
            let mut gradients = loss.backward();
            let clipping = clip_factor(&network, &gradients, CLIP_NORM);
            let done = (step as f64 + 0.5) / batches.len() as f64;
            let schedule = (done / WARM_UP_SHARE).min((1.0 - done) / (1.0 - WARM_UP_SHARE));
            network = optimiser.step(network, &mut gradients, &clipping, schedule);
            progress.advance(1, format!("loss {:.2}", to_host(loss)[0]));
            if (step + 1).is_multiple_of(STEPS_BETWEEN_SAVES) {
                let mut tensors = weights::read(&network);
                tensors.extend(optimiser.state());
                encoder.write_parser(state, &tensors, step + 1, Storage::Float32)?;
                note_progress();
            }
        }
        Ok(weights::read(&network))
    }
}
