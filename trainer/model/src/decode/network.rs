//! All that decoding asks of the device, with the backend and the generator erased.

use burn::prelude::*;
use mcnoc_compute::host::{floats, to_host};
use mcnoc_compute::kernels::crf::{Crf, Potentials};
use mcnoc_compute::{Cpu, Kernels, MatmulPrecision};
use mcnoc_schemas::config::ReasonSettings;

use crate::dropout::Dropout;
use crate::generator::{Encoded, Gpt2, LanguageModel, NovelToken, TemplateGenerator, UpDown};
use crate::layers::Init;
use crate::mcnoc::{McNoc, NewGenerator};
use crate::model::Model;
use crate::nodes::Nodes;
use crate::position::WordSteps;
use crate::reasoner::Reasoner;
use crate::reasoner::marginals::fields;
use crate::text::{PackedCaptions, Prompt};
use crate::weights;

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
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel>;

    /// s_p of Eq. 9, as `[captions, words]`.
    fn positions(&self, captions: &PackedCaptions, words: &WordSteps) -> Vec<f32>;
}

pub(super) fn upload<B: Kernels>(model: &Model, device: &B::Device) -> Box<dyn Network> {
    match model.spec.subwords {
        Some(_) => Box::new(OnDevice::<B, _>::new(Gpt2::new, model, device)),
        None => Box::new(OnDevice::<B, _>::new(UpDown::new, model, device)),
    }
}

struct OnDevice<B: Kernels, G: TemplateGenerator<B>> {
    network: McNoc<B, G>,
    frozen: G::Frozen,
    reasoner: Reasoner<Cpu>,
    crf: Box<dyn Crf<B>>,
    device: B::Device,
}

impl<B: Kernels, G: TemplateGenerator<B>> OnDevice<B, G> {
    fn new(generator: NewGenerator<B, G>, model: &Model, device: &B::Device) -> Self
    where
        McNoc<B, G>: Module<B>,
    {
        let network = model.upload(generator, MatmulPrecision::F32, device);
        let untrained = Reasoner::new(&model.spec, &mut Init::new(0, MatmulPrecision::F32, &Default::default()));
        Self {
            frozen: network.template.freeze(),
            reasoner: weights::write(untrained, &weights::read(&network.reasoning.crf)),
            crf: B::crf(model.spec.manual.links.clone(), device),
            network,
            device: device.clone(),
        }
    }
}

impl<B: Kernels, G: TemplateGenerator<B>> Network for OnDevice<B, G> {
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
            network: &self.network,
            frozen: &self.frozen,
            images: self.network.template.encode(&nodes, &mut Dropout::off()),
            novelty: floats(novelty, nodes.real.dims(), &self.device),
        })
    }
}

struct BatchOnDevice<'a, B: Kernels, G: TemplateGenerator<B>> {
    network: &'a McNoc<B, G>,
    frozen: &'a G::Frozen,
    images: Encoded<B, G::Context>,
    novelty: Tensor<B, 2>,
}

impl<B: Kernels, G: TemplateGenerator<B>> EncodedBatch for BatchOnDevice<'_, B, G> {
    fn language_model(&self, prompts: &[Prompt], novel: &[NovelToken]) -> Box<dyn LanguageModel> {
        self.network.template.cached(self.frozen, &self.images, prompts, novel)
    }

    fn positions(&self, captions: &PackedCaptions, words: &WordSteps) -> Vec<f32> {
        let hidden = self.network.template.teacher_force(&self.images, captions, &mut Dropout::off());
        to_host(self.network.reasoning.position.forward(hidden, words, &self.images, self.novelty.clone()))
    }
}
