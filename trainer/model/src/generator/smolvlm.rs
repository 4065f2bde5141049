//! SmolVLM as the template generator. It sees the photo, and reads
//!
//! ```text
//! User: [64 photo tokens] Write a short caption.  Mention: man, helmet.  Assistant:  a man wearing a helmet  .
//!       └────────────── the scene ─────────────┘  └────── the cue ──────┘            └──── the caption ───┘
//! ```
//!
//! Only its decoder's adapters learn, so the photo tokens are made once, by the `features` stage.

use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::{Kernels, MatmulPrecision};
use mcnoc_nets::lora::Adapters;
use mcnoc_nets::{Piece, Pieces};

use super::interface::Regions;
use super::prompted::{Cues, PromptConventions, Prompter, Scenes, embed};
use crate::dropout::Dropout;
use crate::layers::{Init, Linear};
use crate::nodes::{EXTRA_INPUTS, NodeTensors};
use crate::spec::{ModelSpec, SmolVlmSpec};
use crate::text::{Prompt, Subwords};
use crate::tuning::{CaptionCheck, DecodingPolicy};

// Stored adapters were trained on these words, so they never change.
const REQUEST: &str = "Write a short caption.";
const CUE_OPENING: &str = "Mention:";

impl PromptConventions for SmolVlmSpec {
    fn policy(&self) -> DecodingPolicy {
        DecodingPolicy {
            cues_sets: true,
            further_object_factor: 1.0,
            keeps_named_objects: true,
            avoids_colours: false,
            fluency_weight: 0.4,
            bars_misnames: true,
            mends_agreement: true,
            names_objects_once: false,
            drops_overshadowed_compounds: false,
            forces_only_the_subject: true,
            caption_check: CaptionCheck::AgainstTemplate,
            matcher_adds_known_objects: false,
        }
    }

    fn pieces(&self) -> &Pieces {
        self.subwords.pretrained.pieces()
    }
}

/// Checkpoints know its fields by their names, and saved optimisers by their order.
#[derive(Debug, Module)]
pub(crate) struct SmolVlm<B: Backend> {
    /// It gives the region states, which only the position attention reads.
    project: Linear<B>,
    transformer: Adapters<B>,
    #[module(skip)]
    spec: Arc<SmolVlmSpec>,
}

impl<B: Backend> SmolVlm<B> {
    pub(crate) fn new(smolvlm: &Arc<SmolVlmSpec>, spec: &ModelSpec, init: &mut Init<B>) -> Self {
        Self {
            project: init.linear(spec.stats.feature_width() + EXTRA_INPUTS, spec.architecture.region_width),
            transformer: init.adapters(smolvlm.subwords.pretrained.shape(), smolvlm.adapter_rank),
            spec: smolvlm.clone(),
        }
    }

    /// All that lies between a prompt's scene and its caption.
    fn cue_pieces(&self, prompt: &Prompt) -> Vec<Piece> {
        let tokeniser = self.spec.subwords.pretrained.pieces();
        let cue = prompt.cue_tokens();
        let mut pieces = if cue.is_empty() { Vec::new() } else { tokeniser.encode(CUE_OPENING) };
        for (index, token) in cue.iter().enumerate() {
            pieces.push(token.piece);
            if token.ends_a_name() {
                pieces.extend(tokeniser.encode_attached(if index + 1 == cue.len() { "." } else { "," }));
            }
        }
        [&pieces[..], &self.spec.model.chat().after_request].concat()
    }
}

impl<B: Kernels> Prompter for SmolVlm<B> {
    type Backend = B;

    fn subwords(&self) -> &Arc<Subwords> {
        &self.spec.subwords
    }

    fn adapters(&self) -> (&Adapters<B>, MatmulPrecision) {
        (&self.transformer, self.project.precision)
    }

    fn scenes(&self, nodes: &NodeTensors<B>, dropout: &mut Dropout) -> (Regions<B>, Scenes<B>) {
        let photo_tokens = nodes.photo_tokens.clone().expect("the images were checked for this generator");
        let [images, count, _] = photo_tokens.dims();
        let chat = self.spec.model.chat();
        let request = [vec![chat.after_photo], self.subwords().pretrained.pieces().encode_attached(REQUEST)].concat();
        let request_rows = images * count..images * count + request.len();
        let by_image =
            (0..images).map(|image| (image * count..(image + 1) * count).chain(request_rows.clone()).collect());
        let request = embed(self.subwords(), request.into_iter(), &photo_tokens.device());
        let tokens = Tensor::cat(vec![photo_tokens.flatten(0, 1), request], 0);
        let scenes = Scenes { start: chat.before_photo.clone(), tokens, by_image: by_image.collect() };
        (Regions::new(nodes, &self.project, None, dropout), scenes)
    }

    fn cues(&self, prompts: &[Prompt], device: &B::Device) -> Cues<B> {
        let by_prompt = Vec::from_iter(prompts.iter().map(|prompt| self.cue_pieces(prompt)));
        let inputs = embed(self.subwords(), by_prompt.iter().flatten().copied(), device);
        Cues { inputs: Some(inputs), lengths: by_prompt.iter().map(Vec::len).collect() }
    }
}
