//! Runs the CRF on each image, and puts forward the novel objects that it believes in most.

use mcnoc_compute::kernels::crf::{Graph, Link, Potentials};
use mcnoc_schemas::config::{NovelObjects, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, ClassTable, Corners, RelationId};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::second_opinion::{Recognised, Scene, SecondOpinion, chances_by_regions, matched_chances};
use crate::layers::IMPOSSIBLE;
use crate::mentions::{Evidence, sigmoid};
use crate::nodes::{self, confidence};
use crate::reasoner::calibration::anchor;
use crate::reasoner::marginals::marginals;
use crate::spec::{MentionModel, ModelSpec};
use crate::tuning::{INSTANCE_SHARE, LEAST_DETECTED, MODIFIER_SHARE, SAME_OBJECT_IOU};

const MOST_TRIPLETS: usize = 3;
/// A triplet that adds less to the object's logit explains nothing.
const LEAST_SUPPORT: f32 = 0.01;

/// What the CRF makes of one image.
#[derive(Clone, Debug)]
pub struct Reasoned {
    /// For each region, the probability of each class from its own feature (Eq. 2).
    pub before: Vec<Vec<f32>>,
    /// For each region, the probability of each class after reasoning with the manual.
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
    /// The learned chance that a caption names it. A model without that has the belief in it and its kinds, times the
    /// detector's score of the region, a power of its size, and how readily people name it.
    /// For an object that the user asked for: the detector's score of it, moved by the context.
    pub score: f32,
    /// The box of its region, or of the whole image for the extra node.
    pub corners: Corners,
    /// Whether anything places it in that box. If not, only the photo as a whole speaks for it.
    #[serde(default = "is_located_by_default")]
    pub is_located: bool,
    /// How many regions seem to hold one.
    pub instances: usize,
    /// The triplets that raised it most.
    pub triplets: Vec<Support>,
    /// What becomes of it if its score passes the threshold.
    #[serde(default)]
    pub standing: Standing,
}

fn is_located_by_default() -> bool {
    true
}

/// What becomes of a novel object whose score passes the threshold.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// It is put into the caption.
    #[default]
    Required,
    /// It is the photo's subject, and is put in unless the template fits the photo far better.
    Subject,
    /// It is not the photo's subject, and the generator may name it or not.
    Optional,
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
    standing: Standing,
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
            match settings.objects {
                _ if spec.roles.added(class).is_some() && !spec.is_known(class) => Some(class),
                // The open world knows nothing of which classes are held out.
                NovelObjects::Unseen => (!spec.is_known(class)).then_some(class),
                NovelObjects::HeldOut => {
                    let held_out = classes.lineage(class).find(|kind| spec.roles.held_out.objects().contains(kind));
                    held_out.or((spec.roles.masked.contains(&class) && !spec.is_known(class)).then_some(class))
                }
            }
        };
        let names: Vec<Option<ClassId>> = classes.ids().map(named_as).collect();
        let kinds = |class: ClassId| (class, classes.ids().filter(|kind| names[kind.0] == Some(class)).collect());
        let speakable = |class: &ClassId| names[class.0] == Some(*class) && !classes[*class].spoken.is_empty();
        Self { spec, settings, candidates: classes.ids().filter(speakable).map(kinds).collect() }
    }

    /// `fields` are what the manual adds to each image's unary.
    pub(super) fn reason(&self, scenes: &[Scene], potentials: &Potentials, fields: &[Vec<f32>]) -> Vec<Reasoned> {
        let reason = |(index, &Scene { image, opinion }): (usize, &Scene)| {
            let graph = potentials.graph(index);
            let mut before = marginals(graph.unary, &[], potentials.labels);
            let mut after = marginals(graph.unary, &fields[index], potentials.labels);
            let objects = self.select(image, &nodes::boxes(image), graph, &before, &after, opinion);
            Reasoned { before: before.split_off(1), after: after.split_off(1), objects }
        };
        scenes.par_iter().enumerate().map(reason).collect()
    }

    /// Anchors each region's unary to the detector's logits, if the model asks for that.
    pub(super) fn calibrate(&self, images: &[&ImageFeatures], potentials: &mut Potentials) {
        let ModelSpec { architecture, classes, roles, .. } = self.spec;
        let labels = potentials.labels;
        let impossible = Vec::from_iter(self.spec.classes().ids().filter(|&class| !self.spec.is_label(class)));
        potentials.unary.par_chunks_mut(potentials.nodes * labels).zip(images).for_each(|(unary, image)| {
            if let Some(logits) = architecture.is_calibrated.then(|| classes.all_detector_logits(image)).flatten() {
                for (unary, detected) in unary.chunks_mut(labels).skip(1).zip(logits.chunks(classes.len())) {
                    anchor(unary, detected, |class| roles.is_seen(class));
                    impossible.iter().for_each(|class| unary[class.0] = IMPOSSIBLE);
                }
            }
        });
    }

    fn select(
        &self,
        image: &ImageFeatures,
        boxes: &[Corners],
        graph: Graph,
        before: &[Vec<f32>],
        beliefs: &[Vec<f32>],
        opinion: Option<&dyn SecondOpinion>,
    ) -> Vec<NovelObject> {
        let spec = self.spec;
        let learned =
            spec.roles.wanted.is_empty().then(|| spec.mention_evidence(image, &before[1..], &beliefs[1..])).flatten();
        let mut ranked = match &learned {
            Some((mentions, evidence)) => self.rank_by_mentions(mentions, evidence, opinion),
            None => self.rank_by_beliefs(image, boxes, before, beliefs),
        };
        let recognised = opinion.and_then(SecondOpinion::recognised);
        if let Some(recognised) = recognised {
            self.put_forward(&mut ranked, image, boxes, recognised);
        }
        let mut objects = Vec::<NovelObject>::new();
        for Sighting { score, class, node, instances, standing } in ranked {
            let is_the_same = |other: &NovelObject| {
                other.corners.iou(boxes[node]) > SAME_OBJECT_IOU
                    || learned.as_ref().is_some_and(|(_, evidence)| evidence.is_rival(class, other.class))
            };
            if objects.len() < self.settings.most_objects && !objects.iter().any(is_the_same) {
                let triplets =
                    if self.settings.iterations == 0 { Vec::new() } else { self.support(graph, beliefs, node, class) };
                let name = spec.classes()[class].name.clone();
                // Without a second opinion, every object was found by its region.
                let is_located = opinion.is_none()
                    || recognised.is_some_and(|found| found.class == class && found.region.is_some())
                    || self.is_detected(image, class);
                let corners = boxes[node];
                objects.push(NovelObject { name, class, score, corners, is_located, instances, triplets, standing });
            }
        }
        objects
    }

    fn is_detected(&self, image: &ImageFeatures, class: ClassId) -> bool {
        self.spec
            .classes
            .detector_logits(image, class)
            .into_iter()
            .flatten()
            .any(|logit| sigmoid(logit) >= LEAST_DETECTED)
    }

    /// Gives a class that its example photos recognise at least that score. Where neither they nor the detector find a
    /// region for it, it competes for that of the photo's main object.
    fn put_forward(
        &self,
        ranked: &mut Vec<Sighting>,
        image: &ImageFeatures,
        boxes: &[Corners],
        Recognised { class, score, region }: Recognised,
    ) {
        let wanted = &self.spec.roles.wanted;
        if self.spec.roles.added(class).is_none() || !(wanted.is_empty() || wanted.contains(&class)) {
            return;
        }
        let by_name = ranked.extract_if(.., |found| found.class == class).next();
        let detected = self.spec.classes.detector_logits(image, class).unwrap_or_default();
        let is_detected = self.is_detected(image, class);
        let prominence = |&node: &usize| match is_detected {
            true => detected[node - 1],
            false => confidence(image, node) * boxes[node].area().sqrt(),
        };
        let main = (1..boxes.len()).max_by(|a, b| prominence(a).total_cmp(&prominence(b))).unwrap_or(0);
        let score = by_name.as_ref().map_or(score, |found| found.score.max(score));
        let (node, instances) =
            by_name.filter(|_| is_detected).map_or((main, 1), |found| (found.node, found.instances));
        let node = region.map_or(node, |region| 1 + region);
        let rank =
            ranked.iter().take_while(|other| other.standing != Standing::Optional && other.score > score).count();
        ranked.insert(rank, Sighting { score, class, node, instances, standing: Standing::Required });
    }

    /// By the chance that a caption names each. Where the candidates are only the held-out objects, whose images
    /// training never had, their priors say nothing.
    fn rank_by_mentions(
        &self,
        mentions: &MentionModel,
        evidence: &Evidence,
        opinion: Option<&dyn SecondOpinion>,
    ) -> Vec<Sighting> {
        let matched = opinion.and_then(|opinion| matched_chances(self.spec.classes(), mentions, evidence, opinion));
        let chance = |&class: &ClassId| match (&matched, self.settings.objects) {
            (Some(chances), _) => (chances[class.0], class),
            (None, NovelObjects::HeldOut) => (mentions.chance_without_prior(evidence, class), class),
            (None, NovelObjects::Unseen) => (mentions.chance(evidence, class), class),
        };
        let standing = self.standings(mentions, evidence, opinion);
        let best = |(class, kinds): &(ClassId, Vec<ClassId>)| {
            let (score, kind) = kinds.iter().map(chance).max_by(|a, b| a.0.total_cmp(&b.0))?;
            Some(Sighting {
                score,
                class: *class,
                node: 1 + evidence.best_region(kind),
                instances: evidence.instances(kind),
                standing: standing(*class),
            })
        };
        let is_overshadowed = |&Sighting { score, class, .. }: &Sighting| {
            self.spec.conventions().policy().drops_overshadowed_compounds
                && self.settings.objects == NovelObjects::Unseen
                && self.spec.roles.added(class).is_none()
                && modifier(self.spec.classes(), class).is_some_and(|other| chance(&other).0 > MODIFIER_SHARE * score)
        };
        let mut ranked =
            Vec::from_iter(self.candidates.iter().filter_map(best).filter(|found| !is_overshadowed(found)));
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        let falls_short = |found: &Sighting| {
            self.spec
                .roles
                .added(found.class)
                .and_then(|added| added.threshold)
                .is_some_and(|least| found.score < least)
        };
        ranked.sort_by_key(|found| found.standing == Standing::Optional || falls_short(found));
        ranked
    }

    /// The standing of each class. The user's own objects are always required, since a matcher may not know their names.
    fn standings(
        &self,
        mentions: &MentionModel,
        evidence: &Evidence,
        opinion: Option<&dyn SecondOpinion>,
    ) -> impl Fn(ClassId) -> Standing {
        let spec = self.spec;
        let is_open = self.settings.objects == NovelObjects::Unseen;
        let subjects =
            opinion.filter(|_| is_open && spec.conventions().policy().forces_only_the_subject).and_then(|opinion| {
                opinion.subjects(spec.classes(), &chances_by_regions(spec.classes(), mentions, evidence))
            });
        move |class| match subjects.as_ref().filter(|_| spec.roles.added(class).is_none()) {
            None => Standing::Required,
            Some(subjects) if subjects.contains(&class) => Standing::Subject,
            Some(_) => Standing::Optional,
        }
    }

    /// By a product of fixed terms, or for an object that the user asks for, by the detector's score.
    fn rank_by_beliefs(
        &self,
        image: &ImageFeatures,
        boxes: &[Corners],
        before: &[Vec<f32>],
        beliefs: &[Vec<f32>],
    ) -> Vec<Sighting> {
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
            let &ReasonSettings { objects, common_share, .. } = self.settings;
            let has_prior = objects == NovelObjects::Unseen && common_share > 0.0 && self.spec.roles.wanted.is_empty();
            let prior = if has_prior { self.spec.stats.mention_prior(*class, common_share) } else { 1.0 };
            let score = prior * scores[node];
            Some(Sighting { score, class: *class, node, instances: instances.max(1), standing: Standing::Required })
        };
        let mut ranked = Vec::from_iter(self.candidates.iter().filter_map(best));
        ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
        ranked
    }

    fn support(&self, graph: Graph, beliefs: &[Vec<f32>], node: usize, class: ClassId) -> Vec<Support> {
        let classes = self.spec.classes();
        let manual = &self.spec.manual;
        let weigh = |link: &Link| {
            let sent = |(other, belief): (usize, &Vec<f32>)| belief[link.other] * graph.message(node, link, other);
            beliefs.iter().enumerate().map(sent).sum()
        };
        let support = |(link, weight): (&Link, f32)| {
            let name = classes[class].name.clone();
            let other = classes[ClassId(link.other)].name.clone();
            let (subject, object) = if link.other_is_subject { (other, name) } else { (name, other) };
            Support { triplet: [subject, manual.relation(RelationId(link.relation)).to_owned(), object], weight }
        };
        let weighed = manual.links.of(class.0).iter().map(|link| (link, weigh(link)));
        let mut triplets: Vec<Support> = weighed.filter(|&(_, weight)| weight >= LEAST_SUPPORT).map(support).collect();
        triplets.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        triplets.dedup_by(|a, b| a.triplet == b.triplet);
        triplets.truncate(MOST_TRIPLETS);
        triplets
    }
}

/// The class that the first word of a compound names, unless the compound is a kind of that.
fn modifier(classes: &ClassTable, compound: ClassId) -> Option<ClassId> {
    let (first_word, _) = classes[compound].spoken.first()?.split_once(' ')?;
    classes.find(first_word).filter(|&class| classes.lineage(compound).all(|kind| kind != class))
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::table::Class;

    use super::*;

    #[test]
    fn a_modifier_is_a_first_word_that_names_another_kind_of_thing() {
        let class = |(name, parent): (&str, Option<&str>)| Class {
            name: name.into(),
            spoken: vec![name.into()],
            parent: parent.map(Into::into),
            ..Class::default()
        };
        let names = [("dog", None), ("dog bed", None), ("dog pup", Some("dog")), ("sea lion", None)];
        let classes = ClassTable::new(names.map(class).to_vec());
        assert_eq!(
            Vec::from_iter(classes.ids().map(|class| modifier(&classes, class))),
            [None, Some(ClassId(0)), None, None]
        );
    }
}
