//! All that decoding asks of the device, with the backend and the generator erased.

use burn::prelude::*;
use mcnoc_compute::host::to_host;
use mcnoc_compute::{Kernels, MatmulPrecision};
use mcnoc_schemas::table::ImageFeatures;

use crate::dropout::Dropout;
use crate::generator::{Encoded, Gpt2, LanguageModel, NovelToken, TemplateGenerator, UpDown};
use crate::mcnoc::{McNoc, NewGenerator};
use crate::model::Model;
use crate::nodes::{NodeTensors, Nodes};
use crate::position::WordSteps;
use crate::reasoner::geometry::Pairs;
use crate::reasoner::labels::Labels;
use crate::text::{PackedCaptions, Prompt};

/// The CRF's potentials for a batch, on the host.
pub(super) struct Potentials {
    /// θ, as `[images, nodes, labels]`.
    pub(super) unary: Vec<f32>,
    /// L, as `[images, nodes, nodes, relations]`.
    pub(super) pairwise: Vec<f32>,
    pub(super) nodes: usize,
    pub(super) labels: usize,
}

pub(super) trait Network: Send + Sync {
    /// Runs the CRF's layers alone.
    fn potentials(&self, images: &[&ImageFeatures], nodes: Nodes) -> Potentials;

    /// Runs those, and the generator's encoder.
    fn encode(&self, images: &[&ImageFeatures], nodes: Nodes) -> (Potentials, Box<dyn EncodedBatch + '_>);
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
    labels: Labels<B>,
    device: B::Device,
}

impl<B: Kernels, G: TemplateGenerator<B>> OnDevice<B, G> {
    fn new(generator: NewGenerator<B, G>, model: &Model, device: &B::Device) -> Self
    where
        McNoc<B, G>: Module<B>,
    {
        let network = model.upload(generator, MatmulPrecision::F32, device);
        let labels = Labels::for_inference(&model.spec.classes, &model.spec.roles, device);
        Self { frozen: network.template.freeze(), network, labels, device: device.clone() }
    }

    /// It gives θ on the device too.
    fn run_crf(&self, images: &[&ImageFeatures], nodes: &NodeTensors<B>) -> (Potentials, Tensor<B, 3>) {
        let crf = &self.network.reasoning.crf;
        let unary = crf.unary(nodes, &self.labels);
        let pairwise = crf.pairwise(&Pairs::new(images).upload(&self.device));
        let [_, nodes, labels] = unary.dims();
        (Potentials { unary: to_host(unary.clone()), pairwise: to_host(pairwise), nodes, labels }, unary)
    }
}

impl<B: Kernels, G: TemplateGenerator<B>> Network for OnDevice<B, G> {
    fn potentials(&self, images: &[&ImageFeatures], nodes: Nodes) -> Potentials {
        self.run_crf(images, &nodes.upload(&self.device)).0
    }

    fn encode(&self, images: &[&ImageFeatures], nodes: Nodes) -> (Potentials, Box<dyn EncodedBatch + '_>) {
        let nodes = nodes.upload(&self.device);
        let (potentials, unary) = self.run_crf(images, &nodes);
        let images = self.network.template.encode(&nodes, &mut Dropout::off());
        (
            potentials,
            Box::new(BatchOnDevice {
                network: &self.network,
                frozen: &self.frozen,
                images,
                novelty: self.labels.novelty(unary),
            }),
        )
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
