//! Parses many sentences on a device, in batches of like length.

use mcnoc_compute::training::weights::{self, Weights};
use mcnoc_compute::{FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_language::{Analysis, ProseParser};
use mcnoc_nets::biaffine::{Biaffine, MergedBiaffine};
use mcnoc_schemas::config::NetworkPrecision;
use mcnoc_schemas::{Config, Error, Result};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::file::{Encoder, ProseFile};

/// The words of a batch on the CPU. With more, the scores of heads in other sentences would cost as much as a layer.
const HOST_BATCH_WORDS: usize = 256;
const GPU_BATCH_WORDS: usize = 2048;

/// A neural parser on a device. One serves many threads.
pub struct NeuralParser(Box<dyn ProseParser + Send>);

impl NeuralParser {
    /// Loads `file` over the encoder of `config`, which is downloaded if the hub's cache lacks it.
    pub fn load(file: &ProseFile, config: &Config, device: &OpenDevice) -> Result<Self> {
        let (header, weights) = file.unpack()?;
        let encoder = Encoder::open(config)?;
        if encoder.sha256 != header.encoder_sha256 {
            let problem = format!("the neural parser was fitted over other weights, those of `{}`", header.encoder);
            let remedy =
                "name that model or a copy of it, or fit a parser with `make parser` and name it in parser.neural_file";
            return Err(Error::setting("parser.encoder", problem, remedy));
        }
        let precision = device.with_precision("parser", NetworkPrecision::Auto)?.frozen_precision();
        device.dispatch(Load { file, weights, encoder, precision })
    }
}

struct Load<'a> {
    file: &'a ProseFile,
    weights: Weights,
    encoder: Encoder,
    precision: FrozenPrecision,
}

impl Task for Load<'_> {
    type Output = Result<NeuralParser>;

    fn run<B: Trainable>(self, device: &B::Device) -> Self::Output {
        let Self { file, weights, encoder, precision } = self;
        let untrained =
            Biaffine::<B::InnerBackend>::untrained(&encoder.bert, &mut ChaCha8Rng::seed_from_u64(0), device);
        file.require_shapes(&weights, &weights::read(&untrained))?;
        let network = weights::write(untrained, &weights).merged(&encoder.bert, precision, device);
        Ok(NeuralParser(Box::new(OnDevice(network))))
    }
}

impl ProseParser for NeuralParser {
    fn analyse(&self, sentences: &[&[String]]) -> Vec<Analysis> {
        self.0.analyse(sentences)
    }
}

struct OnDevice<B: Kernels>(MergedBiaffine<B>);

/// Runs of `order` that each end with the sentence which brings them to `words`.
pub(crate) fn batches(order: &[usize], length: impl Fn(usize) -> usize, words: usize) -> Vec<Vec<usize>> {
    let mut batches = Vec::<Vec<usize>>::new();
    let mut room = 0;
    for &sentence in order {
        match batches.last_mut().filter(|_| room > 0) {
            Some(batch) => batch.push(sentence),
            None => {
                batches.push(vec![sentence]);
                room = words;
            }
        }
        room = room.saturating_sub(length(sentence));
    }
    batches
}

impl<B: Kernels> ProseParser for OnDevice<B> {
    fn analyse(&self, sentences: &[&[String]]) -> Vec<Analysis> {
        let length = |sentence: usize| sentences[sentence].len();
        let mut order = Vec::from_iter(0..sentences.len());
        order.sort_by_key(|&sentence| length(sentence));
        let batches = batches(&order, length, if B::IS_ON_THE_HOST { HOST_BATCH_WORDS } else { GPU_BATCH_WORDS });
        let analyse = |batch: &Vec<usize>| self.0.analyse(&Vec::from_iter(batch.iter().map(|&index| sentences[index])));
        let analysed: Vec<Analysis> = if B::IS_ON_THE_HOST {
            // A thread that waits for a product takes up another batch, so only a few are offered at once.
            let groups = batches.chunks(4 * rayon::current_num_threads());
            groups.flat_map(|group| group.par_iter().flat_map_iter(analyse).collect::<Vec<_>>()).collect()
        } else {
            batches.iter().flat_map(analyse).collect()
        };
        let mut analysed = Vec::from_iter(order.into_iter().zip(analysed));
        analysed.sort_by_key(|&(index, _)| index);
        analysed.into_iter().map(|(_, analysis)| analysis).collect()
    }
}
