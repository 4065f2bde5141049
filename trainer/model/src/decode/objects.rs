//! Runs the CRF on each image, and puts forward the novel objects that it believes in most.

use mcnoc_schemas::config::{NovelObjects, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, Corners};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::network::Potentials;
use crate::cue::INSTANCE_SHARE;
use crate::nodes::{self, confidence};
use crate::reasoner::mean_field::Crf;
use crate::spec::{Link, ModelSpec};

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

/// A class at its best node.
struct Sighting {
    score: f32,
    class: ClassId,
    node: usize,
    instances: usize,
}

pub(super) struct Selector<'a> {
    spec: &'a ModelSpec,
    settings: &'a ReasonSettings,
    /// Each class that may be named, with the classes whose belief counts for it.
    candidates: Vec<(ClassId, Vec<ClassId>)>,
}

impl<'a> Selector<'a> {
    pub(super) fn new(spec: &'a ModelSpec, settings: &'a ReasonSettings) -> Self {
        let classes = spec.classes();
        let named_as = |class: ClassId| {
            if !spec.roles.wanted.is_empty() {
                return classes.lineage(class).find(|kind| spec.roles.wanted.contains(kind));
            }
            let held_out = classes.lineage(class).find(|kind| spec.roles.held_out.objects().contains(kind));
            let wanted = settings.objects == NovelObjects::Unseen || spec.roles.masked.contains(&class);
            held_out.or((wanted && !spec.is_known(class)).then_some(class))
        };
        let names: Vec<Option<ClassId>> = classes.ids().map(named_as).collect();
        let kinds = |class: ClassId| (class, classes.ids().filter(|kind| names[kind.0] == Some(class)).collect());
        let speakable = |class: &ClassId| names[class.0] == Some(*class) && !classes[*class].spoken.is_empty();
        Self { spec, settings, candidates: classes.ids().filter(speakable).map(kinds).collect() }
    }

    pub(super) fn reason(&self, images: &[&ImageFeatures], potentials: &Potentials) -> Vec<Reasoned> {
        let &Potentials { ref unary, ref pairwise, nodes, labels } = potentials;
        let potentials = unary.par_chunks(nodes * labels).zip(pairwise.par_chunks(pairwise.len() / images.len()));
        let reason = |(index, (unary, pairwise)): (usize, (&[f32], &[f32]))| {
            let image = images[index];
            let boxes = &nodes::boxes(image);
            let unary = unary.chunks(labels).take(boxes.len()).collect();
            let crf = Crf { unary, pairwise, stride: nodes, manual: &self.spec.manual };
            let mut after = crf.marginals(self.settings.top_classes, self.settings.iterations);
            let mut before = crf.marginals(1, 0);
            let objects = self.select(image, boxes, &crf, &before, &after);
            Reasoned { before: before.split_off(1), after: after.split_off(1), objects }
        };
        potentials.enumerate().map(reason).collect()
    }

    fn select(
        &self,
        image: &ImageFeatures,
        boxes: &[Corners],
        crf: &Crf,
        before: &[Vec<f32>],
        beliefs: &[Vec<f32>],
    ) -> Vec<NovelObject> {
        let size =
            |node: usize| (boxes[node].area() / boxes[0].area()).clamp(0.0, 1.0).powf(self.settings.size_power as f32);
        let by_node = |kinds: &[ClassId]| {
            let believed = |node: usize| {
                confidence(image, node) * kinds.iter().map(|kind| beliefs[node][kind.0]).sum::<f32>() * size(node)
            };
            // An object that the user asks for need not beat every known class: a jet ski is a boat too.
            let asked = kinds.iter().filter(|_| !self.spec.roles.wanted.is_empty());
            let logits =
                Vec::from_iter(asked.filter_map(|&kind| Some((kind, self.spec.classes.detector_logits(image, kind)?))));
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
            let is_asked_for = self.spec.roles.wanted.contains(class);
            let prior =
                if is_asked_for { 1.0 } else { self.spec.stats.mention_prior(*class, self.settings.common_share) };
            Some(Sighting { score: prior * scores[node], class: *class, node, instances: instances.max(1) })
        };
        let mut ranked = Vec::from_iter(self.candidates.iter().filter_map(best));
        let mut objects = Vec::<NovelObject>::new();
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        for Sighting { score, class, node, instances } in ranked {
            if objects.len() < self.settings.most_objects
                && objects.iter().all(|other| other.corners.iou(boxes[node]) <= SAME_OBJECT)
            {
                let triplets =
                    if self.settings.iterations == 0 { Vec::new() } else { self.support(crf, beliefs, node, class) };
                let name = self.spec.classes()[class].name.clone();
                objects.push(NovelObject { name, class, score, corners: boxes[node], instances, triplets });
            }
        }
        objects
    }

    fn support(&self, crf: &Crf, beliefs: &[Vec<f32>], node: usize, class: ClassId) -> Vec<Support> {
        let classes = self.spec.classes();
        let manual = &self.spec.manual;
        let weigh = |link: &Link| {
            let sent = |(other, belief): (usize, &Vec<f32>)| belief[link.other.0] * crf.message(node, link, other);
            let own = classes[class].name.clone();
            let other = classes[link.other].name.clone();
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
