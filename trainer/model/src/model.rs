//! The three modules together, and their losses.

use burn::prelude::*;
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::Example;

use crate::Knowledge;
use crate::captioner::Captioner;
use crate::captions::{Caption, Packed};
use crate::dropout::Dropout;
use crate::layers::Init;
use crate::nodes::Nodes;
use crate::position::{self, Position};
use crate::reasoner::pseudo_likelihood::pseudo_likelihood;
use crate::reasoner::{Labels, Reasoner};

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

/// Training images, ready for the model.
pub(crate) struct Batch<B: Backend> {
    nodes: Nodes<B>,
    captions: Packed,
    /// Each image's node labels, the extra node's first.
    truth: Vec<Vec<Option<ClassId>>>,
}

impl<B: Backend> Batch<B> {
    /// `choose(n)` picks which of an image's `n` captions labels its extra node, so that the node
    /// learns how likely a caption is to name the object.
    pub(crate) fn new(
        examples: &[Example],
        knowledge: &Knowledge,
        mut choose: impl FnMut(usize) -> usize,
        device: &B::Device,
    ) -> Self {
        let (mut captions, mut truth) = (Vec::new(), Vec::new());
        for (index, Example { image, annotations }) in examples.iter().enumerate() {
            let own: Vec<Caption> =
                annotations.captions.iter().map(|text| Caption::encode(index, text, knowledge)).collect();
            let extra = own[choose(own.len())].masked.map_or(knowledge.none(), |(class, _)| class);
            let class = |label: &Option<String>| {
                knowledge.classes.find(label.as_deref()?).filter(|&class| !knowledge.held_out.hides(class))
            };
            truth.push([Some(extra)].into_iter().chain(image.labels.iter().map(class)).collect());
            captions.extend(own);
        }
        let images: Vec<_> = examples.iter().map(|example| &example.image).collect();
        Self { nodes: Nodes::new(&images, &knowledge.facts.survey, device), captions: Packed::new(captions), truth }
    }
}

impl<B: Backend> McNoc<B> {
    /// An untrained model, drawn from `train.seed`.
    pub fn new(knowledge: &Knowledge, device: &B::Device) -> Self {
        let init = &mut Init::new(knowledge.config.train.seed, device);
        let template = Captioner::new(knowledge, init);
        let reasoning =
            Reasoning { crf: Reasoner::new(knowledge, init), position: Position::new(&knowledge.config.model, init) };
        Self { template, reasoning }
    }

    /// L_tg, L_nor and L_cr. There is no L_cr if no caption names a masked class.
    pub(crate) fn losses(
        &self,
        batch: &Batch<B>,
        knowledge: &Knowledge,
        labels: &Labels<B>,
        dropout: &mut Dropout,
    ) -> (Tensor<B, 1>, Tensor<B, 1>, Option<Tensor<B, 1>>) {
        let Batch { nodes, captions, truth } = batch;
        let encoded = self.template.encode(nodes, dropout);
        let outputs = self.template.follow(&encoded, captions, dropout);
        let template = self.template.loss(dropout.apply(outputs.clone()), captions);

        let Reasoning { crf, position } = &self.reasoning;
        let unary = crf.unary(nodes, labels);
        let reasoning = pseudo_likelihood(unary.clone(), crf.pairwise(nodes), &knowledge.manual, truth);

        let named = captions.captions.iter().enumerate().filter_map(|(row, caption)| Some((row, caption.masked?.1)));
        let (rows, targets): (Vec<usize>, Vec<usize>) = named.unzip();
        let placing = (!rows.is_empty()).then(|| {
            position::loss(
                position.position_attention(outputs, captions, &rows, &encoded, labels.novelty(unary)),
                &targets,
            )
        });
        (template, reasoning, placing)
    }
}
