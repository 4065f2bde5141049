//! The three modules together, and their loss (Eq. 12).

use std::cell::LazyCell;

use burn::prelude::*;
use mcnoc_compute::kernels::crf::{Crf, Observation};
use mcnoc_compute::{Kernels, MatmulPrecision};

use crate::dropout::Dropout;
use crate::generator::TemplateGenerator;
use crate::layers::Init;
use crate::nodes::NodeTensors;
use crate::position::{PositionAttention, WordSteps, binary_cross_entropy};
use crate::reasoner::Reasoner;
use crate::reasoner::geometry::PairTensors;
use crate::reasoner::labels::Labels;
use crate::spec::ModelSpec;
use crate::text::PackedCaptions;

/// The weights of MC-NOC around the template generator `G`, in their two optimiser groups.
#[derive(Debug, Module)]
pub struct McNoc<B: Backend, G> {
    pub(crate) template: G,
    pub(crate) reasoning: Reasoning<B>,
}

#[derive(Debug, Module)]
pub(crate) struct Reasoning<B: Backend> {
    pub(crate) crf: Reasoner<B>,
    pub(crate) position: PositionAttention<B>,
}

/// Something of each term of Eq. 12.
#[derive(Clone, Copy)]
pub(crate) struct Terms<T> {
    /// L_tg, of the template generator (Eq. 11).
    pub(crate) template: T,
    /// L_nor, of novel object reasoning (Eq. 6).
    pub(crate) reasoning: T,
    /// L_cr, of the position in caption reconstruction (Eq. 10).
    pub(crate) position: T,
}

impl<T> Terms<T> {
    pub(crate) fn into_array(self) -> [T; 3] {
        [self.template, self.reasoning, self.position]
    }

    pub(crate) fn zip<U>(self, other: Terms<U>) -> Terms<(T, U)> {
        let Terms { template, reasoning, position } = other;
        Terms {
            template: (self.template, template),
            reasoning: (self.reasoning, reasoning),
            position: (self.position, position),
        }
    }

    pub(crate) fn map<U>(self, mut change: impl FnMut(T) -> U) -> Terms<U> {
        Terms { template: change(self.template), reasoning: change(self.reasoning), position: change(self.position) }
    }
}

/// A term that was not fitted is left out.
pub(crate) type LossTerms<B> = Terms<Option<Tensor<B, 1>>>;

impl<B: Backend> LossTerms<B> {
    /// Eq. 12: the weighted sum of L_tg, L_nor and L_cr.
    pub(crate) fn total(self, weights: Terms<f64>) -> Option<Tensor<B, 1>> {
        let terms = self.into_array().into_iter().zip(weights.into_array());
        terms.filter_map(|(loss, weight)| Some(loss? * weight)).reduce(Tensor::add)
    }
}

/// One step's images and captions on the device, with the targets of each term that is to be fitted.
pub(crate) struct Supervision<'a, B: Backend> {
    pub(crate) nodes: NodeTensors<B>,
    pub(crate) captions: PackedCaptions,
    pub(crate) fits_template: bool,
    pub(crate) regions: Option<RegionTargets<'a, B>>,
    pub(crate) positions: Option<PositionTargets>,
}

pub(crate) struct RegionTargets<'a, B: Backend> {
    pub(crate) crf: &'a dyn Crf<B>,
    pub(crate) pairs: PairTensors<B>,
    /// The labelled nodes of each image.
    pub(crate) observed: &'a [Vec<Observation>],
}

pub(crate) struct PositionTargets {
    /// The captions that name a masked class.
    pub(crate) captions: WordSteps,
    /// The word of each at which that name starts.
    pub(crate) words: Vec<usize>,
}

/// Makes an untrained template generator.
pub(crate) trait NewGenerator<B: Backend, G>: FnOnce(&ModelSpec, &mut Init<B>) -> G {}

impl<B: Backend, G, F: FnOnce(&ModelSpec, &mut Init<B>) -> G> NewGenerator<B, G> for F {}

impl<B: Backend, G> McNoc<B, G> {
    pub(crate) fn untrained(
        generator: impl NewGenerator<B, G>,
        spec: &ModelSpec,
        seed: u64,
        precision: MatmulPrecision,
        device: &B::Device,
    ) -> Self {
        let init = &mut Init::new(seed, precision, device);
        let template = generator(spec, init);
        let crf = Reasoner::new(spec, init);
        let position = PositionAttention::new(spec, init);
        Self { template, reasoning: Reasoning { crf, position } }
    }
}

impl<B: Kernels, G> McNoc<B, G> {
    /// The terms of Eq. 12, L = L_tg + L_nor + L_cr, before their weights.
    pub(crate) fn losses(
        &self,
        frozen: &G::Frozen,
        batch: &Supervision<B>,
        labels: &Labels<B>,
        dropout: &mut Dropout,
    ) -> LossTerms<B>
    where
        G: TemplateGenerator<B>,
    {
        let Supervision { nodes, captions, fits_template, regions, positions } = batch;
        let Self { template, reasoning: Reasoning { crf, position } } = self;
        let unary = LazyCell::new(|| crf.unary(nodes, labels)); // θ, Eq. 3

        // L_nor = −Σ log P(class of a node | classes of the others), Eq. 6 and 7
        let l_nor = regions.as_ref().map(|RegionTargets { crf: manual, pairs, observed }| {
            manual.pseudo_likelihood(unary.clone(), crf.pairwise(pairs), observed) / observed.len() as f32
        });
        if !fits_template && positions.is_none() {
            return Terms { template: None, reasoning: l_nor, position: None };
        }
        let images = template.encode(nodes, dropout);
        let hidden = template.teacher_force(frozen, &images, captions, dropout);

        // L_tg = −Σ log p(token | tokens before it, image), Eq. 11
        let l_tg = fits_template.then(|| template.cross_entropy(frozen, hidden.clone(), captions, dropout));

        // L_cr = the binary cross-entropy of s_p against the masked name's position, Eq. 8 to 10
        let l_cr = positions.as_ref().map(|PositionTargets { captions, words }| {
            let s_p = position.forward(hidden, captions, &images.0, labels.novelty(unary.clone()));
            binary_cross_entropy(s_p, words)
        });
        Terms { template: l_tg, reasoning: l_nor, position: l_cr }
    }
}
