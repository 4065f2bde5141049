//! All that decoding asks of the device, with the backend and the generator erased.

use burn::prelude::*;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::crf::{Crf, Potentials};
use mcnoc_compute::{Cpu, FrozenPrecision, Kernels, MatmulPrecision};
use mcnoc_schemas::config::ReasonSettings;

use crate::generator::{LanguageModel, NovelToken, Prefix, SceneReader, TemplateGenerator, with_generator};
use crate::layers::Init;
use crate::mcnoc::{McNoc, NewGenerator};
use crate::model::Model;
use crate::nodes::Nodes;
use crate::position::{PositionAttention, WordSteps};
use crate::reasoner::Reasoner;
use crate::reasoner::marginals::fields;
use crate::text::{PackedCaptions, Prompt};
use mcnoc_compute::training::weights;

pub(super) trait Network: Send + Sync {
    /// Whether other threads may use what lies on its device.
    fn is_on_the_host(&self) -> bool;

    /// The CRF's layers. They are small and the host needs all their output, so they run there.
    fn reasoner(&self) -> &Reasoner<Cpu>;

    /// See [`fields`].
    fn mean_field(&self, potentials: &Potentials, settings: &ReasonSettings) -> Vec<Vec<f32>>;

    /// Runs the generator's encoder. `novelty` is 1 − s_c of each node.
    fn encode(&self, nodes: Nodes, novelty: Vec<f32>) -> Box<dyn EncodedBatch + '_>;
}

/// The generator and the position attention, for one batch of images.
pub(super) trait EncodedBatch {
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel + '_>;

    /// s_p of Eq. 9, as `[captions, words]`.
    fn positions(&self, captions: &PackedCaptions, words: &WordSteps) -> Vec<f32>;
}

pub(super) fn upload<B: Kernels>(model: &Model, precision: FrozenPrecision, device: &B::Device) -> Box<dyn Network> {
    with_generator!(model.spec, new => Box::new(OnDevice::<B>::new(new, model, precision, device)))
}

struct OnDevice<B: Kernels> {
    generator: Box<dyn SceneReader<B>>,
    position: PositionAttention<B>,
    reasoner: Reasoner<Cpu>,
    crf: Box<dyn Crf<B>>,
    device: B::Device,
}

impl<B: Kernels> OnDevice<B> {
    fn new<G: TemplateGenerator<B>>(
        generator: impl NewGenerator<B, G>,
        model: &Model,
        precision: FrozenPrecision,
        device: &B::Device,
    ) -> Self
    where
        McNoc<B, G>: Module<B>,
    {
        let McNoc { template, reasoning } = model.upload(generator, MatmulPrecision::F32, device);
        let untrained = Reasoner::new(&model.spec, &mut Init::new(0, MatmulPrecision::F32, &Default::default()));
        Self {
            generator: template.load_decoder(precision, device),
            position: reasoning.position,
            reasoner: weights::write(untrained, &weights::read(&reasoning.crf)),
            crf: B::crf(model.spec.manual.links.clone(), device),
            device: device.clone(),
        }
    }
}

impl<B: Kernels> Network for OnDevice<B> {
    fn is_on_the_host(&self) -> bool {
        B::IS_ON_THE_HOST
    }

    fn reasoner(&self) -> &Reasoner<Cpu> {
        &self.reasoner
    }

    fn mean_field(&self, potentials: &Potentials, settings: &ReasonSettings) -> Vec<Vec<f32>> {
        fields(&*self.crf, potentials, settings)
    }

    fn encode(&self, nodes: Nodes, novelty: Vec<f32>) -> Box<dyn EncodedBatch + '_> {
        let nodes = nodes.upload(&self.device);
        Box::new(BatchOnDevice {
            position: &self.position,
            prefix: self.generator.read(&nodes),
            novelty: floats(novelty, nodes.real.dims(), &self.device),
        })
    }
}

struct BatchOnDevice<'a, B: Kernels> {
    position: &'a PositionAttention<B>,
    prefix: Box<dyn Prefix<B> + 'a>,
    novelty: Tensor<B, 2>,
}

impl<B: Kernels> EncodedBatch for BatchOnDevice<'_, B> {
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel + '_> {
        self.prefix.language_model(prompts, novel)
    }

    fn positions(&self, captions: &PackedCaptions, words: &WordSteps) -> Vec<f32> {
        let hidden = self.prefix.hidden_states(captions);
        to_host(self.position.forward(hidden, words, self.prefix.regions(), self.novelty.clone()))
    }
}
