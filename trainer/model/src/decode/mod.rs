//! Inference: write a template, reason about the objects, and reconstruct the caption around
//! the novel one.

mod beam;
mod insertion;
mod objects;
mod scorer;

use burn::prelude::*;
use mcnoc_schemas::ImageId;
use mcnoc_schemas::config::{DecodeSettings, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_vision::host::to_host;
use serde::{Deserialize, Serialize};

pub use objects::{NovelObject, Reasoned, Support};

use crate::captioner::Encoded;
use crate::captions::{Caption, Packed};
use crate::dropout::Dropout;
use crate::nodes::Nodes;
use crate::reasoner::Labels;
use crate::reasoner::geometry::Pairs;
use crate::vocabulary::WordId;
use crate::{Knowledge, McNoc};
use beam::{Beam, Found};
use insertion::{Insertions, sentence};
use objects::Selector;
use scorer::TemplateScorer;

/// A good caption may need these twice.
const FUNCTION_WORDS: [&str; 5] = ["a", "an", "the", "of", "and"];

/// A caption, and how it came about.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Captioned {
    /// The image.
    pub image_id: ImageId,
    /// The final caption.
    pub caption: String,
    /// The caption from known words alone.
    pub template: String,
    /// The likeliest novel object, named or not.
    pub object: Option<NovelObject>,
    /// The template's word at which the object's name went in, counted from 0, if it did.
    pub position: Option<usize>,
}

/// A trained model, ready to caption. Images must pass [`Survey::check`](crate::Survey::check).
pub struct Captioning<'a, B: Backend> {
    knowledge: &'a Knowledge,
    model: &'a McNoc<B>,
    settings: &'a DecodeSettings,
    selector: Selector<'a>,
    labels: Labels<B>,
    repeat_costs: Vec<f32>,
    device: B::Device,
}

impl<'a, B: Backend> Captioning<'a, B> {
    /// These two groups of settings may differ from training to no harm.
    pub fn new(
        knowledge: &'a Knowledge,
        model: &'a McNoc<B>,
        reason: &'a ReasonSettings,
        settings: &'a DecodeSettings,
        device: &B::Device,
    ) -> Self {
        let (selector, labels) = (Selector::new(knowledge, reason), Labels::for_inference(knowledge, device));
        let is_free = |word: usize| FUNCTION_WORDS.contains(&knowledge.vocabulary.word(WordId(word)));
        let repeat_costs = (0..knowledge.vocabulary.len())
            .map(|word| if is_free(word) { 0.0 } else { settings.repeat_penalty as f32 })
            .collect();
        Self { knowledge, model, settings, selector, labels, repeat_costs, device: device.clone() }
    }

    /// Runs the CRF alone.
    pub fn reason(&self, images: &[&ImageFeatures]) -> Vec<Reasoned> {
        if images.is_empty() {
            return Vec::new();
        }
        self.reason_about(images, &Nodes::new(images, &self.knowledge.facts.survey, &self.device)).0
    }

    /// Captions `images`, and names each one's novel object if it scores `threshold` or more.
    pub fn caption(&self, images: &[&ImageFeatures], threshold: f32) -> Vec<(Captioned, Reasoned)> {
        if images.is_empty() {
            return Vec::new();
        }
        let nodes = Nodes::new(images, &self.knowledge.facts.survey, &self.device);
        let (reasoned, novelty) = self.reason_about(images, &nodes);
        let encoded = self.model.template.encode(&nodes, &mut { Dropout::OFF });
        let templates = self.search(&encoded, (0..images.len()).collect(), &vec![Vec::new(); images.len()], &[]);

        let start = |((image, reasoned), found): ((&&ImageFeatures, &Reasoned), &Found)| {
            let template = sentence(found.words.iter().map(|&word| self.knowledge.vocabulary.word(word)));
            let object = reasoned.object.clone();
            Captioned { image_id: image.image_id, caption: template.clone(), template, object, position: None }
        };
        let mut captions: Vec<Captioned> = images.iter().zip(&reasoned).zip(&templates).map(start).collect();
        let needs_object = |(image, found): &(usize, Found)| {
            let tokens: Vec<String> =
                found.words.iter().map(|&word| self.knowledge.vocabulary.word(word).to_owned()).collect();
            let unnamed = |object: &NovelObject| {
                self.knowledge.classes.mentions(&tokens).iter().all(|(class, _)| *class != object.class)
            };
            !tokens.is_empty()
                && captions[*image].object.as_ref().is_some_and(|object| object.score >= threshold && unnamed(object))
        };
        let chosen = templates.into_iter().enumerate().filter(needs_object);
        let packed =
            Packed::new(chosen.map(|(image, found)| Caption { image, words: found.words, masked: None }).collect());
        if !packed.captions.is_empty() {
            self.reconstruct(&encoded, &packed, novelty, &mut captions);
        }
        captions.into_iter().zip(reasoned).collect()
    }

    fn reason_about(&self, images: &[&ImageFeatures], nodes: &Nodes<B>) -> (Vec<Reasoned>, Tensor<B, 2>) {
        let crf = &self.model.reasoning.crf;
        let unary = crf.unary(nodes, &self.labels);
        (
            self.selector.reason(images, &nodes.boxes, unary.clone(), crf.pairwise(&Pairs::new(nodes))),
            self.labels.novelty(unary, self.model.template.kernels()),
        )
    }

    /// Keeps each template up to a likely position, forces the name, and searches for the rest.
    fn reconstruct(&self, encoded: &Encoded<B>, templates: &Packed, novelty: Tensor<B, 2>, captions: &mut [Captioned]) {
        let outputs = self.model.template.follow(encoded, templates, &mut { Dropout::OFF });
        let rows: Vec<usize> = (0..templates.captions.len()).collect();
        let positions =
            to_host(self.model.reasoning.position.position_attention(outputs, templates, &rows, encoded, novelty));

        let mut insertions = Insertions::new(self.knowledge, self.settings);
        for (template, positions) in templates.captions.iter().zip(positions.chunks(positions.len() / rows.len())) {
            if let Some(object) = &captions[template.image].object {
                insertions.add(template.image, &template.words, object, positions);
            }
        }
        let (images, prefixes): (Vec<_>, Vec<_>) =
            insertions.all.iter().map(|way| (way.image, way.prefix.clone())).unzip();
        let mut best = vec![f32::NEG_INFINITY; captions.len()];
        for (way, found) in insertions.all.iter().zip(self.search(encoded, images, &prefixes, &insertions.donors)) {
            let score =
                found.score + self.settings.position_weight as f32 * way.probability.max(f32::MIN_POSITIVE).ln();
            if score > best[way.image] {
                best[way.image] = score;
                captions[way.image].caption = insertions.spell(way, &found.words);
                captions[way.image].position = Some(way.position);
            }
        }
    }

    fn search(
        &self,
        encoded: &Encoded<B>,
        images: Vec<usize>,
        prefixes: &[Vec<WordId>],
        donors: &[Vec<WordId>],
    ) -> Vec<Found> {
        let max_words = self.knowledge.config.model.max_words;
        let beam = Beam { width: self.settings.beam, max_words, length_penalty: self.settings.length_penalty as f32 };
        beam.search(
            &mut TemplateScorer::new(&self.model.template, encoded, images, donors, &self.repeat_costs),
            prefixes,
        )
    }
}
