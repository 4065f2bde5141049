//! Training images, made ready for the model apart from it, so that another thread can do it.

use burn::prelude::*;
use mcnoc_schemas::table::Example;
use mcnoc_vision::tuned::is_cpu;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Knowledge;
use crate::captions::{Caption, Packed};
use crate::nodes::Nodes;
use crate::reasoner::geometry::Pairs;
use crate::reasoner::pseudo_likelihood::Label;

/// The images of one step, on their device.
pub struct Batch<B: Backend> {
    pub(crate) nodes: Nodes<B>,
    /// If the CRF is being trained.
    pub(crate) pairs: Option<Pairs<B>>,
    pub(crate) captions: Packed,
    /// Each image's node labels.
    pub(crate) truth: Vec<Vec<Label>>,
    /// For the step's further draws.
    pub(crate) rng: ChaCha8Rng,
}

impl<B: Backend> Batch<B> {
    /// `examples` are at least one, each of which a [`Surveyor`](crate::Surveyor) took.
    pub fn new(examples: &[Example], knowledge: &Knowledge, step: usize, device: &B::Device) -> Self {
        let settings = &knowledge.config.train;
        // Stream 0 drew the weights. Each step has its own, so no step depends on another's draws.
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        rng.set_stream(1 + step as u64);
        let (mut captions, mut truth) = (Vec::new(), Vec::new());
        for (index, Example { image, annotations }) in examples.iter().enumerate() {
            let own: Vec<Caption> =
                annotations.captions.iter().map(|text| Caption::encode(index, text, knowledge)).collect();
            // One caption labels the extra node, which so learns how likely a caption is to name the object.
            let class = own[rng.random_range(0..own.len())].masked.map_or(knowledge.none(), |(class, _)| class);
            let label = |(region, name): (usize, &Option<String>)| {
                let class =
                    knowledge.classes.find(name.as_deref()?).filter(|&class| !knowledge.held_out.hides(class))?;
                Some(Label { node: 1 + region, class, weight: 1.0 })
            };
            let regions = image.labels.iter().enumerate().filter_map(label);
            truth.push([Label { node: 0, class, weight: 1.0 }].into_iter().chain(regions).collect());
            captions.extend(own);
        }
        let nodes =
            Nodes::new(&Vec::from_iter(examples.iter().map(|example| &example.image)), &knowledge.facts.survey, device);
        let captions = if is_cpu::<B>() { Packed::new(captions) } else { Packed::new(captions).padded() };
        Self { pairs: (settings.reasoning_weight > 0.0).then(|| Pairs::new(&nodes)), nodes, captions, truth, rng }
    }
}
