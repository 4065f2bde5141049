//! A pretrained GPT-2 as the template generator. It reads
//!
//! ```text
//! <end of text>  [image] [regions' mean] [man] [helmet] [tree] …  man wear helmet  .  a man wearing a helmet  .
//!                └───────────────── the scene ─────────────────┘  └── the cue ──┘     └──── the caption ───┘
//! ```
//!
//! A region is one token: the embedding of the detector's name for it, plus a map of its feature and box. The cue
//! spells out the objects that the caption is to name.

use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::cpu::simd;
use mcnoc_compute::host::{floats, indices};
use mcnoc_compute::{Kernels, MatmulPrecision};
use mcnoc_nets::Pieces;
use mcnoc_nets::lora::Adapters;
use mcnoc_schemas::ClassId;

use super::interface::Regions;
use super::prompted::{Cues, PromptConventions, Prompter, Scenes, embed};
use crate::dropout::Dropout;
use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::spec::{Gpt2Spec, ModelSpec};
use crate::text::{NAME_DESCRIPTORS, Prompt, Subwords};
use crate::tuning::{CaptionCheck, DecodingPolicy};

impl PromptConventions for Gpt2Spec {
    fn policy(&self) -> DecodingPolicy {
        DecodingPolicy {
            cues_sets: true,
            further_object_factor: 2.0,
            keeps_named_objects: true,
            avoids_colours: true,
            fluency_weight: 0.4,
            bars_misnames: true,
            mends_agreement: true,
            names_objects_once: true,
            drops_overshadowed_compounds: true,
            forces_only_the_subject: false,
            caption_check: CaptionCheck::RankAndTrim,
            matcher_adds_known_objects: true,
        }
    }

    fn pieces(&self) -> &Pieces {
        self.subwords.pretrained.pieces()
    }
}

/// Checkpoints know its fields by their names, and saved optimisers by their order.
#[derive(Debug, Module)]
pub(crate) struct Gpt2<B: Backend> {
    project: Linear<B>,
    /// Adds to `project`.
    from_tag: Option<Linear<B>>,
    from_image: Linear<B>,
    from_mean: Linear<B>,
    from_region: Linear<B>,
    from_cue: Linear<B>,
    transformer: Adapters<B>,
    #[module(skip)]
    spec: Arc<Gpt2Spec>,
}

impl<B: Backend> Gpt2<B> {
    pub(crate) fn new(gpt2: &Arc<Gpt2Spec>, spec: &ModelSpec, init: &mut Init<B>) -> Self {
        let shape = gpt2.subwords.pretrained.shape();
        let feature_width = spec.stats.feature_width();
        let region_width = spec.architecture.region_width;
        Self {
            project: init.linear(feature_width + EXTRA_INPUTS, region_width),
            from_tag: spec.tagger.is_some().then(|| init.without_bias(feature_width, region_width)),
            from_image: init.zeroed(region_width, shape.hidden_size),
            from_mean: init.zeroed(region_width, shape.hidden_size),
            from_region: init.zeroed(region_width, shape.hidden_size),
            from_cue: init.zeroed(NAME_DESCRIPTORS, shape.hidden_size),
            transformer: init.adapters(shape, gpt2.adapter_rank),
            spec: gpt2.clone(),
        }
    }

    /// The mean embedding of the pieces of a class's name, and zeros for a region without a name.
    fn name_embedding(&self, class: ClassId) -> Vec<f32> {
        let pretrained = &self.spec.subwords.pretrained;
        let pieces = self.spec.name_pieces.get(class.0).map_or(&[][..], Vec::as_slice);
        let mut mean = vec![0.0; pretrained.shape().hidden_size];
        pieces
            .iter()
            .for_each(|&piece| simd::add(&mut mean, (pieces.len() as f32).recip(), &pretrained.embedding(piece)));
        mean
    }
}

impl<B: Kernels> Prompter for Gpt2<B> {
    type Backend = B;

    fn subwords(&self) -> &Arc<Subwords> {
        &self.spec.subwords
    }

    fn adapters(&self) -> (&Adapters<B>, MatmulPrecision) {
        (&self.transformer, self.project.precision)
    }

    fn scenes(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> (Regions<B>, Scenes<B>) {
        let device = nodes.real.device();
        let [images, count] = nodes.real.dims();
        let regions = Regions::new(nodes, &self.project, self.from_tag.as_ref(), dropout);
        let mean = regions.mean(nodes);
        let whole: Tensor<B, 2> = regions.states.clone().narrow(1, 0, 1).squeeze_dim(1);
        let mut tokens = vec![self.from_image.forward(whole), self.from_mean.forward(mean)];

        let mut rows = Vec::new();
        let mut names = Vec::new();
        let mut by_image = Vec::new();
        for (image, shown) in nodes.shown.iter().enumerate() {
            let first = 2 * images + rows.len();
            by_image.push([image, images + image].into_iter().chain(first..first + shown.len()).collect());
            rows.extend(shown.iter().map(|region| image * count + region.node));
            names.extend(shown.iter().flat_map(|region| self.name_embedding(region.class)));
        }
        if !rows.is_empty() {
            let shown =
                self.from_region.forward(regions.states.clone().flatten::<2>(0, 1).select(0, indices(rows, &device)));
            tokens.push(shown.clone() + floats(names, shown.dims(), &device));
        }
        let start = vec![self.spec.subwords.pretrained.pieces().end_of_text];
        (regions, Scenes { start, tokens: Tensor::cat(tokens, 0), by_image })
    }

    fn cues(&self, prompts: &[Prompt], device: &B::Device) -> Cues<B> {
        let tokens = Vec::from_iter(prompts.iter().flat_map(Prompt::cue_tokens));
        let inputs = (!tokens.is_empty()).then(|| {
            let descriptors = tokens.iter().flat_map(|token| token.descriptors).collect();
            let descriptors = floats(descriptors, [tokens.len(), NAME_DESCRIPTORS], device);
            embed(self.subwords(), tokens.iter().map(|token| token.piece), device) + self.from_cue.forward(descriptors)
        });
        Cues { inputs, lengths: prompts.iter().map(|prompt| prompt.cue_tokens().len()).collect() }
    }
}
