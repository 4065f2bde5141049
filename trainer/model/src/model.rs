//! The three modules together, and their losses.

use burn::prelude::*;
use mcnoc_schemas::config::Precision;

use crate::captioner::Captioner;
use crate::captions::Packed;
use crate::dropout::Dropout;
use crate::layers::{Init, Kernels};
use crate::position::{self, Position};
use crate::reasoner::pseudo_likelihood::pseudo_likelihood;
use crate::reasoner::{Labels, Reasoner};
use crate::{Batch, Knowledge, Phase};

/// The weights of MC-NOC, in their two optimiser groups.
#[derive(Debug, Module)]
pub struct McNoc<B: Backend> {
    pub(crate) template: Captioner<B>,
    pub(crate) reasoning: Reasoning<B>,
}

#[derive(Debug, Module)]
pub(crate) struct Reasoning<B: Backend> {
    pub(crate) crf: Reasoner<B>,
    pub(crate) position: Position<B>,
}

impl<B: Backend> McNoc<B> {
    /// An untrained model, drawn from `train.seed`.
    pub fn new(knowledge: &Knowledge, device: &B::Device) -> Self {
        Self::with_kernels(knowledge, Kernels::of::<B>(Precision::F32), device)
    }

    pub(crate) fn with_kernels(knowledge: &Knowledge, kernels: Kernels, device: &B::Device) -> Self {
        let init = &mut Init::new(knowledge.config.train.seed, kernels, device);
        let template = Captioner::new(knowledge, init);
        let reasoning =
            Reasoning { crf: Reasoner::new(knowledge, init), position: Position::new(&knowledge.config.model, init) };
        Self { template, reasoning }
    }

    /// L_tg, L_nor and L_cr on `captions`, which are the batch's own or samples for its images. One is left out if
    /// the phase does not fit it or its weight is 0, and L_cr if no caption names a masked class.
    pub(crate) fn losses(
        &self,
        batch: &Batch<B>,
        captions: &Packed,
        knowledge: &Knowledge,
        labels: &Labels<B>,
        dropout: &mut Dropout,
    ) -> [Option<Tensor<B, 1>>; 3] {
        let (Batch { phase, nodes, pairs, truth, .. }, settings) = (batch, &knowledge.config.train);
        let (Reasoning { crf, position }, kernels) = (&self.reasoning, self.template.kernels());
        let named = captions.captions.iter().enumerate().filter_map(|(row, caption)| Some((row, caption.masked?.1)));
        let (rows, targets): (Vec<usize>, Vec<usize>) =
            named.filter(|_| phase.fits_reasoning() && settings.position_weight > 0.0).unzip();
        let unary = (pairs.is_some() || !rows.is_empty()).then(|| crf.unary(nodes, labels));
        let reasoning = pairs.as_ref().zip(unary.clone());
        let reasoning = reasoning
            .map(|(pairs, unary)| pseudo_likelihood(unary, crf.pairwise(pairs), &knowledge.manual, truth, kernels));
        let fits_template = *phase != Phase::Reasoning && settings.template_weight > 0.0;
        if !fits_template && rows.is_empty() {
            return [None, reasoning, None];
        }

        let encoded = self.template.encode(nodes, dropout);
        let outputs = self.template.follow(&encoded, captions, dropout);
        let template = fits_template.then(|| self.template.loss(dropout.apply(outputs.clone()), captions));
        let placing = unary.filter(|_| !rows.is_empty()).map(|unary| {
            position::loss(
                position.position_attention(outputs, captions, &rows, &encoded, labels.novelty(unary, kernels)),
                &targets,
            )
        });
        [template, reasoning, placing]
    }
}
