//! Runs the CRF on each image, and puts forward the novel objects that it believes in most.

use burn::prelude::*;
use mcnoc_schemas::config::{NovelObjects, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, Corners};
use mcnoc_vision::host::to_host;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Knowledge;
use crate::cue::INSTANCE_SHARE;
use crate::nodes::confidence;
use crate::reasoner::mean_field::Crf;

/// Two boxes that overlap by more than this hold one object, which gets one name.
const SAME_OBJECT: f32 = 0.5;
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
    /// The likeliest novel objects, however unlikely, the best first.
    pub objects: Vec<NovelObject>,
}

/// A class that the template cannot name, and the evidence for it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct NovelObject {
    /// The class's name.
    pub name: String,
    /// Its row in the class table.
    pub class: ClassId,
    /// The belief in it and its kinds, times the detector's score of the region, a power of its size, and how readily
    /// people name it. For an object that the user asked for: the detector's score of it, moved by the context.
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
        let potentials = unary.par_chunks(nodes * labels).zip(pairwise.par_chunks(pairwise.len() / images.len()));
        let reason = |(index, (unary, pairwise)): (usize, (&[f32], &[f32]))| {
            let (image, boxes) = (images[index], &boxes[index]);
            let unary = unary.chunks(labels).take(boxes.len()).collect();
            let crf = Crf { unary, pairwise, stride: nodes, manual: &self.knowledge.manual };
            let mut after = crf.marginals(self.settings.top_classes, self.settings.iterations);
            let mut before = crf.marginals(1, 0);
            let objects = self.select(image, boxes, &crf, [&before, &after]);
            Reasoned { before: before.split_off(1), after: after.split_off(1), objects }
        };
        potentials.enumerate().map(reason).collect()
    }

    fn select(
        &self,
        image: &ImageFeatures,
        boxes: &[Corners],
        crf: &Crf,
        [before, beliefs]: [&[Vec<f32>]; 2],
    ) -> Vec<NovelObject> {
        let size =
            |node: usize| (boxes[node].area() / boxes[0].area()).clamp(0.0, 1.0).powf(self.settings.size_power as f32);
        let by_node = |kinds: &[ClassId]| {
            let believed = |node: usize| {
                confidence(image, node) * kinds.iter().map(|kind| beliefs[node][kind.0]).sum::<f32>() * size(node)
            };
            // An object that the user asks for need not beat every known class: a jet ski is a boat too.
            let asked = kinds.iter().filter(|_| !self.knowledge.wanted.is_empty());
            let logits = Vec::from_iter(asked.filter_map(|&kind| Some((kind, self.knowledge.detect(image, kind)?))));
            let detected = |node: usize, (kind, logits): &(ClassId, Vec<f32>)| {
                let [after, before] = [beliefs, before].map(|all| all[node][kind.0].max(f32::MIN_POSITIVE));
                Some(1.0 / (1.0 + (-logits[node.checked_sub(1)?] - (after / before).ln()).exp()))
            };
            let score = |node: usize| logits.iter().filter_map(|kind| detected(node, kind)).fold(0.0, f32::max);
            Vec::from_iter((0..beliefs.len()).map(|node| if logits.is_empty() { believed(node) } else { score(node) }))
        };
        let best = |(class, kinds): &(ClassId, Vec<ClassId>)| {
            let scores = by_node(kinds);
            let node = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b]))?;
            let instances = scores[1..].iter().filter(|&&other| other >= INSTANCE_SHARE * scores[node]).count();
            let is_asked_for = self.knowledge.wanted.contains(class);
            let worth =
                if is_asked_for { 1.0 } else { self.knowledge.facts.survey.worth(*class, self.settings.common_share) };
            Some((worth * scores[node], *class, node, instances.max(1)))
        };
        let (mut ranked, mut objects) =
            (Vec::from_iter(self.candidates.iter().filter_map(best)), Vec::<NovelObject>::new());
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (score, class, node, instances) in ranked {
            if objects.len() < self.settings.most_objects
                && objects.iter().all(|other| other.corners.iou(boxes[node]) <= SAME_OBJECT)
            {
                let triplets =
                    if self.settings.iterations == 0 { Vec::new() } else { self.support(crf, beliefs, node, class) };
                let name = self.knowledge.classes[class].name.clone();
                objects.push(NovelObject { name, class, score, corners: boxes[node], instances, triplets });
            }
        }
        objects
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
