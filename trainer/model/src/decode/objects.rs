//! Runs the CRF on each image, and puts forward the novel object that it believes in most.

use burn::prelude::*;
use mcnoc_schemas::config::{NovelObjects, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, Corners};
use mcnoc_vision::host::to_host;
use serde::{Deserialize, Serialize};

use crate::Knowledge;
use crate::nodes::confidence;
use crate::reasoner::mean_field::Crf;

/// Another region is another instance if it scores this share of the best one's score.
const INSTANCE_SHARE: f32 = 0.5;
const MOST_TRIPLETS: usize = 3;
/// A triplet that adds less to the object's logit explains nothing.
const LEAST_SUPPORT: f32 = 0.01;

/// What the CRF makes of one image.
#[derive(Clone, Debug)]
pub struct Reasoned {
    /// For each region, the probability of each class from its own feature (Eq. 2).
    pub before: Vec<Vec<f32>>,
    /// The same after reasoning with the manual.
    pub after: Vec<Vec<f32>>,
    /// The likeliest novel object, however unlikely.
    pub object: Option<NovelObject>,
}

/// A class that the template cannot name, and the evidence for it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct NovelObject {
    /// The class's name.
    pub name: String,
    /// Its row in the class table.
    pub class: ClassId,
    /// The belief in it and its kinds, times the detector's score of the region. For an object
    /// that the user asked for: the detector's score of it, moved by the context.
    pub score: f32,
    /// The box of its region, or of the whole image for the extra node.
    pub corners: Corners,
    /// How many regions seem to hold one.
    pub instances: usize,
    /// The triplets that raised it most.
    pub triplets: Vec<Support>,
}

/// A triplet of the manual that spoke for an object.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Support {
    /// Subject, relation and object.
    pub triplet: [String; 3],
    /// What it added to the object's logit.
    pub weight: f32,
}

pub(super) struct Selector<'a> {
    knowledge: &'a Knowledge,
    settings: &'a ReasonSettings,
    /// Each class that may be named, with the classes whose belief counts for it.
    candidates: Vec<(ClassId, Vec<ClassId>)>,
}

impl<'a> Selector<'a> {
    pub(super) fn new(knowledge: &'a Knowledge, settings: &'a ReasonSettings) -> Self {
        let classes = &knowledge.classes;
        let named_as = |class: ClassId| {
            if !knowledge.wanted.is_empty() {
                return classes.lineage(class).find(|kind| knowledge.wanted.contains(kind));
            }
            let held_out = classes.lineage(class).find(|kind| knowledge.held_out.objects().contains(kind));
            let wanted = settings.objects == NovelObjects::Unseen || knowledge.masked.contains(&class);
            held_out.or((wanted && !knowledge.is_known(class)).then_some(class))
        };
        let names: Vec<Option<ClassId>> = classes.ids().map(named_as).collect();
        let kinds = |class: ClassId| (class, classes.ids().filter(|kind| names[kind.0] == Some(class)).collect());
        let speakable = |class: &ClassId| names[class.0] == Some(*class) && !classes[*class].spoken.is_empty();
        Self { knowledge, settings, candidates: classes.ids().filter(speakable).map(kinds).collect() }
    }

    pub(super) fn reason<B: Backend>(
        &self,
        images: &[&ImageFeatures],
        boxes: &[Vec<Corners>],
        unary: Tensor<B, 3>,
        pairwise: Tensor<B, 4>,
    ) -> Vec<Reasoned> {
        let [_, nodes, labels] = unary.dims();
        let (unary, pairwise) = (to_host(unary), to_host(pairwise));
        let potentials = unary.chunks(nodes * labels).zip(pairwise.chunks(pairwise.len() / images.len()));
        let reason = |(index, (unary, pairwise)): (usize, (&[f32], &[f32]))| {
            let (image, boxes) = (images[index], &boxes[index]);
            let unary = unary.chunks(labels).take(boxes.len()).collect();
            let crf = Crf { unary, pairwise, stride: nodes, manual: &self.knowledge.manual };
            let mut after = crf.marginals(self.settings.top_classes, self.settings.iterations);
            let mut before = crf.marginals(1, 0);
            let object = self.select(image, boxes, &crf, [&before, &after]);
            Reasoned { before: before.split_off(1), after: after.split_off(1), object }
        };
        potentials.enumerate().map(reason).collect()
    }

    fn select(
        &self,
        image: &ImageFeatures,
        boxes: &[Corners],
        crf: &Crf,
        [before, beliefs]: [&[Vec<f32>]; 2],
    ) -> Option<NovelObject> {
        let facts = &self.knowledge.facts;
        let asks_the_detector = !self.knowledge.wanted.is_empty()
            && facts.survey.has_logits
            && facts.class_vectors[0].len() == image.features.width
            && !image.logit_scale.is_empty();
        let score_at = |node: usize, kinds: &[ClassId]| {
            if !asks_the_detector {
                return confidence(image, node) * kinds.iter().map(|kind| beliefs[node][kind.0]).sum::<f32>();
            }
            // An object that the user asks for need not beat every known class: a jet ski is a boat too.
            let detected = |kind: &ClassId| {
                let context =
                    (beliefs[node][kind.0].max(f32::MIN_POSITIVE) / before[node][kind.0].max(f32::MIN_POSITIVE)).ln();
                Some(1.0 / (1.0 + (-logit(image, node.checked_sub(1)?, &facts.class_vectors[kind.0])? - context).exp()))
            };
            kinds.iter().filter_map(detected).fold(0.0, f32::max)
        };
        let placed =
            self.candidates.iter().flat_map(|(class, kinds)| (0..beliefs.len()).map(move |node| (*class, kinds, node)));
        let scored = placed.map(|(class, kinds, node)| (score_at(node, kinds), class, kinds, node));
        let (score, class, kinds, node) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(NovelObject {
            name: self.knowledge.classes[class].name.clone(),
            class,
            score,
            corners: boxes[node],
            instances: (1..beliefs.len())
                .filter(|&other| score_at(other, kinds) >= INSTANCE_SHARE * score)
                .count()
                .max(1),
            triplets: if self.settings.iterations == 0 { Vec::new() } else { self.support(crf, beliefs, node, class) },
        })
    }

    fn support(&self, crf: &Crf, beliefs: &[Vec<f32>], node: usize, class: ClassId) -> Vec<Support> {
        let (classes, manual) = (&self.knowledge.classes, &self.knowledge.manual);
        let weigh = |link: &crate::manual::Link| {
            let sent = |(other, belief): (usize, &Vec<f32>)| belief[link.other.0] * crf.message(node, link, other);
            let (own, other) = (classes[class].name.clone(), classes[link.other].name.clone());
            let (subject, object) = if link.other_is_subject { (other, own) } else { (own, other) };
            let triplet = [subject, manual.relation(link.relation).to_owned(), object];
            Support { triplet, weight: beliefs.iter().enumerate().map(sent).sum() }
        };
        let mut triplets: Vec<Support> =
            manual.links(class).iter().map(weigh).filter(|found| found.weight >= LEAST_SUPPORT).collect();
        triplets.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        triplets.dedup_by(|a, b| a.triplet == b.triplet);
        triplets.truncate(MOST_TRIPLETS);
        triplets
    }
}

/// The detector's own logit for a name at a region.
fn logit(image: &ImageFeatures, region: usize, name: &[f32]) -> Option<f32> {
    let cosine: f32 = image.features.rows().nth(region)?.iter().zip(name).map(|(a, b)| a.to_f32() * b).sum();
    Some((cosine + image.logit_shift.get(region)?) * image.logit_scale.get(region)?)
}
