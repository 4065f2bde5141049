//! The three modules together, and their losses.

use burn::prelude::*;
use mcnoc_schemas::config::Precision;

use crate::captioner::Captioner;
use crate::dropout::Dropout;
use crate::layers::{Init, Kernels};
use crate::position::{self, Position};
use crate::reasoner::pseudo_likelihood::pseudo_likelihood;
use crate::reasoner::{Labels, Reasoner};
use crate::{Batch, Knowledge};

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

    /// L_tg, L_nor and L_cr. One whose weight is 0 is left out, and so is L_cr if no caption names a masked class.
    pub(crate) fn losses(
        &self,
        batch: &Batch<B>,
        knowledge: &Knowledge,
        labels: &Labels<B>,
    ) -> [Option<Tensor<B, 1>>; 3] {
        let (Batch { nodes, pairs, captions, truth, rng }, settings) = (batch, &knowledge.config.train);
        let dropout = &mut Dropout::new(settings.dropout as f32, rng.clone());
        let encoded = self.template.encode(nodes, dropout);
        let outputs = self.template.follow(&encoded, captions, dropout);
        let template =
            (settings.template_weight > 0.0).then(|| self.template.loss(dropout.apply(outputs.clone()), captions));

        let named = captions.captions.iter().enumerate().filter_map(|(row, caption)| Some((row, caption.masked?.1)));
        let (rows, targets): (Vec<usize>, Vec<usize>) = named.filter(|_| settings.position_weight > 0.0).unzip();
        if pairs.is_none() && rows.is_empty() {
            return [template, None, None];
        }
        let Reasoning { crf, position } = &self.reasoning;
        let (unary, kernels) = (crf.unary(nodes, labels), self.template.kernels());
        let reasoning = pairs
            .as_ref()
            .map(|pairs| pseudo_likelihood(unary.clone(), crf.pairwise(pairs), &knowledge.manual, truth, kernels));
        let placing = (!rows.is_empty()).then(|| {
            position::loss(
                position.position_attention(outputs, captions, &rows, &encoded, labels.novelty(unary, kernels)),
                &targets,
            )
        });
        [template, reasoning, placing]
    }
}
