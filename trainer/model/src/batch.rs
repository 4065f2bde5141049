//! Training images, made ready for the model apart from it, so that another thread can do it.

use burn::prelude::*;
use mcnoc_language::tokenise;
use mcnoc_schemas::table::Example;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::captions::{Caption, Packed};
use crate::critic::Task;
use crate::nodes::Nodes;
use crate::reasoner::geometry::Pairs;
use crate::reasoner::pseudo_likelihood::Label;
use crate::{Knowledge, Phase};

/// The images of one step, on their device.
pub struct Batch<B: Backend> {
    pub(crate) phase: Phase,
    pub(crate) nodes: Nodes<B>,
    /// If the CRF is being trained.
    pub(crate) pairs: Option<Pairs<B>>,
    pub(crate) captions: Packed,
    /// Each image's node labels.
    pub(crate) truth: Vec<Vec<Label>>,
    /// For self-critical training: one an image.
    pub(crate) tasks: Vec<Task>,
    /// For the step's further draws.
    pub(crate) rng: ChaCha8Rng,
}

impl<B: Backend> Batch<B> {
    /// `examples` are at least one, each of which a [`Surveyor`](crate::Surveyor) took.
    pub fn new(examples: &[Example], knowledge: &Knowledge, phase: Phase, step: usize, device: &B::Device) -> Self {
        let (settings, copy_share) = (&knowledge.config.train, knowledge.config.model.copy_share);
        // Stream 0 drew the weights. Each step has its own, so no step depends on another's draws.
        let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
        rng.set_stream(1 + step as u64);
        let (mut captions, mut truth, mut tasks) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Example { image, annotations }) in examples.iter().enumerate() {
            let tokens = Vec::from_iter(annotations.captions.iter().map(|text| tokenise(text)));
            let mut own = Vec::from_iter(tokens.iter().map(|tokens| Caption::encode(index, tokens, knowledge)));
            // One caption labels the extra node, which so learns how likely a caption is to name the object.
            let drawn = rng.random_range(0..own.len());
            let extra =
                Label { node: 0, class: own[drawn].masked.map_or(knowledge.none(), |(class, _)| class), weight: 1.0 };
            let label = |(region, (name, &from_box)): (usize, (&Option<String>, &bool))| {
                let class =
                    knowledge.classes.find(name.as_deref()?).filter(|&class| !knowledge.held_out.hides(class))?;
                Some(Label {
                    node: 1 + region,
                    class,
                    weight: if from_box { 1.0 } else { settings.detector_labels as f32 },
                })
            };
            let regions = image.labels.iter().zip(&annotations.label_from_box).enumerate().filter_map(label);
            truth.push([extra].into_iter().chain(regions).collect());
            match phase {
                Phase::Critic => {
                    let class =
                        knowledge.draw_mention(&tokens[drawn], &mut rng).filter(|_| rng.random_bool(copy_share));
                    tasks.push(Task::new(image, &tokens, class.map(|(class, _)| class), knowledge));
                    own.clear();
                }
                Phase::Reasoning => own.retain(|caption| caption.masked.is_some()),
                Phase::Template | Phase::Joint => {
                    for (caption, tokens) in own.iter_mut().zip(&tokens).filter(|_| copy_share > 0.0) {
                        let is_copied = rng.random_bool(copy_share);
                        match knowledge.draw_mention(tokens, &mut rng) {
                            Some(mention) if is_copied => {
                                *caption = Caption::with_slot(index, image, tokens, mention, knowledge)
                            }
                            Some(_) => {}
                            // Or else captions without an object would be too common among those without a cue.
                            None => caption.weight = 1.0 - copy_share as f32,
                        }
                    }
                }
            }
            captions.extend(own);
        }
        let nodes = Nodes::new(&Vec::from_iter(examples.iter().map(|example| &example.image)), knowledge, device);
        let pairs = (phase.fits_reasoning() && settings.reasoning_weight > 0.0).then(|| Pairs::new(&nodes));
        Self { phase, pairs, nodes, captions: Packed::for_backend::<B>(captions), truth, tasks, rng }
    }
}
