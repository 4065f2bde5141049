//! Inference: write a template, reason about the objects, and write captions that name the novel ones.

mod beam;
mod consensus;
mod methods;
mod names;
mod objects;
pub(crate) mod sampling;
mod scorer;
mod voices;

use burn::prelude::*;
use mcnoc_schemas::ImageId;
use mcnoc_schemas::config::{DecodeSettings, Method, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_vision::host::to_host;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use objects::{NovelObject, Reasoned, Support};

use crate::captioner::{Encoded, Start, Stepper};
use crate::captions::{Caption, Packed};
use crate::dropout::Dropout;
use crate::nodes::Nodes;
use crate::reasoner::Labels;
use crate::reasoner::geometry::Pairs;
use crate::vocabulary::WordId;
use crate::{Knowledge, McNoc};
use beam::{Beam, Found, Search};
use methods::Plan;
use names::{Names, sentence};
use objects::Selector;
use sampling::{Sample, Sampler};
use scorer::TemplateScorer;
use voices::Voice;

/// A good caption may need these twice.
const FUNCTION_WORDS: [&str; 5] = ["a", "an", "the", "of", "and"];

/// A caption, and how it came about.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Captioned {
    /// The image.
    pub image_id: ImageId,
    /// The final caption.
    pub caption: String,
    /// The likeliest caption from known words alone.
    pub template: String,
    /// The likeliest novel object, named or not.
    pub object: Option<NovelObject>,
    /// The caption's word at which a novel name went in, counted from 0, if one did.
    pub position: Option<usize>,
    /// Any further novel objects that the caption names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<NovelObject>,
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

/// One image on its way to a caption.
struct Draft<'a> {
    start: Start,
    objects: Vec<&'a NovelObject>,
    plan: Plan,
    /// The captions from known words, and those that name the objects. The best is first.
    templates: Vec<Found>,
    named: Vec<Found>,
    samples: Vec<Sample>,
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
        self.reason_about(images, &Nodes::new(images, self.knowledge, &self.device)).0
    }

    /// Captions `images`, and names each one's novel objects that score `threshold` or more.
    pub fn caption(&self, images: &[&ImageFeatures], threshold: f32) -> Vec<(Captioned, Reasoned)> {
        if images.is_empty() {
            return Vec::new();
        }
        let nodes = Nodes::new(images, self.knowledge, &self.device);
        let (reasoned, novelty) = self.reason_about(images, &nodes);
        let encoded = self.model.template.encode(&nodes, &mut { Dropout::OFF });
        let mut names = Names::new(self.knowledge, self.settings);
        let plain = Vec::from_iter((0..images.len()).map(|image| (Start { image, cue: None }, Search::default())));
        let templates = self.search(&encoded, plain, &names);
        let positions = self.positions(&encoded, &templates, novelty);

        let mut drafts = Vec::new();
        for (image, (templates, reasoned)) in templates.into_iter().zip(&reasoned).enumerate() {
            let template = templates.first().map_or(&[][..], |found| &found.words);
            let said = self.knowledge.classes.mentions(&names.spell(template).0);
            let is_wanted = |object: &&NovelObject| {
                self.settings.method != Method::Plain
                    && object.score >= threshold
                    && said.iter().all(|(class, _)| *class != object.class)
            };
            let objects = Vec::from_iter(reasoned.objects.iter().filter(is_wanted));
            let has_slots = self.knowledge.vocabulary.slots().len() > 0;
            let plan = objects.first().map_or_else(Plan::default, |_| {
                Plan::new(&objects, template, &positions[image], has_slots, self.settings, &mut names)
            });
            let cue = plan.is_cued.then(|| self.knowledge.cue(images[image], objects[0].class));
            let named = Vec::from_iter(plan.replaced.clone().map(|words| Found { words, score: 0.0 }));
            drafts.push(Draft { start: Start { image, cue }, objects, plan, templates, named, samples: Vec::new() });
        }
        self.name_objects(&encoded, &mut drafts, &names);
        self.sample(&encoded, images, &reasoned, &mut drafts, &mut names);
        let (knowledge, method) = (self.knowledge, self.settings.method);
        let captions: Vec<_> =
            drafts.par_iter().map(|draft| draft.finish(images, &reasoned, &names, knowledge, method)).collect();
        captions.into_iter().zip(reasoned).collect()
    }

    fn reason_about(&self, images: &[&ImageFeatures], nodes: &Nodes<B>) -> (Vec<Reasoned>, Tensor<B, 2>) {
        let crf = &self.model.reasoning.crf;
        let unary = crf.unary(nodes, &self.labels);
        let reasoned = self.selector.reason(images, &nodes.boxes, unary.clone(), crf.pairwise(&Pairs::new(nodes)));
        (reasoned, self.labels.novelty(unary, self.model.template.kernels()))
    }

    /// s_p of Eq. 9 for each word of each image's template, if the method needs it.
    fn positions(&self, encoded: &Encoded<B>, templates: &[Vec<Found>], novelty: Tensor<B, 2>) -> Vec<Vec<f32>> {
        let caption = |(image, found): (usize, &Vec<Found>)| Some(Caption::new(image, found.first()?.words.clone()));
        let (packed, mut by_image) = (
            Packed::new(templates.iter().enumerate().filter_map(caption).collect()),
            vec![Vec::new(); templates.len()],
        );
        if matches!(self.settings.method, Method::Replace | Method::Reconstruct) && !packed.captions.is_empty() {
            let outputs = self.model.template.follow(encoded, &packed, &mut { Dropout::OFF });
            let rows = Vec::from_iter(0..packed.captions.len());
            let positions =
                to_host(self.model.reasoning.position.position_attention(outputs, &packed, &rows, encoded, novelty));
            for (caption, own) in packed.captions.iter().zip(positions.chunks(positions.len() / rows.len())) {
                by_image[caption.image] = own.to_vec();
            }
        }
        by_image
    }

    fn name_objects(&self, encoded: &Encoded<B>, drafts: &mut [Draft], names: &Names) {
        let searches = drafts
            .iter()
            .flat_map(|draft| draft.plan.searches.iter().map(|(search, _)| (draft.start.clone(), search.clone())));
        let mut results = self.search(encoded, searches.collect(), names).into_iter();
        for Draft { plan, named, .. } in drafts {
            for ((_, bonus), found) in plan.searches.iter().zip(&mut results) {
                named.extend(found.into_iter().map(|found| Found { score: found.score + bonus, ..found }));
            }
            named.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
    }

    fn search(&self, encoded: &Encoded<B>, searches: Vec<(Start, Search)>, names: &Names) -> Vec<Vec<Found>> {
        if searches.is_empty() {
            return Vec::new();
        }
        let ((starts, searches), settings): ((Vec<_>, Vec<_>), _) = (searches.into_iter().unzip(), self.settings);
        let beam = Beam {
            width: settings.beam,
            results: if settings.samples > 0 { settings.beam } else { 1 },
            ordinary_words: self.knowledge.vocabulary.ordinary(),
            max_words: self.knowledge.config.model.max_words,
            length_penalty: settings.length_penalty as f32,
        };
        beam.search(
            &mut TemplateScorer::new(&self.model.template, encoded, &starts, &names.words, &self.repeat_costs),
            &searches,
        )
    }

    fn sample(
        &self,
        encoded: &Encoded<B>,
        images: &[&ImageFeatures],
        reasoned: &[Reasoned],
        drafts: &mut [Draft],
        names: &mut Names,
    ) {
        let (captioner, knowledge, settings) = (&self.model.template, self.knowledge, self.settings);
        let (mut starts, mut counts, mut forms) = (Vec::new(), Vec::new(), Vec::new());
        for (image, draft) in drafts.iter().enumerate() {
            let known = voices::known_objects(knowledge, images[image], &reasoned[image]);
            for (voice, count) in voices::divide(!draft.objects.is_empty(), &known, settings) {
                let (cue, own) = match voice {
                    Voice::Novel => (draft.start.cue.clone(), draft.plan.forms[0].clone()),
                    Voice::Known(class) => (Some(knowledge.cue(images[image], class)), names.copied(class)),
                    Voice::Uncued => (None, Vec::new()),
                };
                starts.push(Start { image, cue });
                counts.push(count);
                forms.push(own);
            }
        }
        if starts.is_empty() {
            return;
        }
        let sampler = Sampler { counts, floor: Some(settings.sample_floor as f32), knowledge };
        // Every start has the same draws, so that an image's caption depends on nothing else.
        let rngs = vec![ChaCha8Rng::seed_from_u64(0); starts.len()];
        let drawn =
            sampler.draw(&mut Stepper::new(captioner, encoded, &starts, captioner.embedding.val()), &starts, rngs);
        for ((start, forms), mut samples) in starts.iter().zip(forms).zip(drawn) {
            samples.iter_mut().for_each(|sample| names.put_in(&forms, &mut sample.words));
            drafts[start.image].samples.extend(samples);
        }
    }
}

impl Draft<'_> {
    fn finish(
        &self,
        images: &[&ImageFeatures],
        reasoned: &[Reasoned],
        names: &Names,
        knowledge: &Knowledge,
        method: Method,
    ) -> Captioned {
        // A sample may be the caption too, if the method could have written it and it was not cut short.
        let could_be = |words: &&Vec<WordId>| {
            let names_all = (0..self.objects.len()).all(|rank| self.plan.position(rank, words).is_some());
            names_all
                && (self.objects.is_empty() || method == Method::Copy)
                && words.len() < knowledge.config.model.max_words
        };
        let searched = if self.named.is_empty() { &self.templates } else { &self.named };
        let all = searched
            .iter()
            .map(|found| &found.words)
            .chain(self.samples.iter().map(|sample| &sample.words).filter(could_be));
        let mut candidates = Vec::from_iter(all.map(|words| (words, names.spell(words))));
        if candidates.iter().any(|(_, (_, is_sound))| *is_sound) {
            candidates.retain(|(_, (_, is_sound))| *is_sound);
        }
        let samples = Vec::from_iter(self.samples.iter().map(|sample| (names.spell(&sample.words).0, sample.times)));
        let spelled = Vec::from_iter(candidates.iter().map(|(_, (tokens, _))| &tokens[..]));
        let chosen = consensus::choose(&spelled, &samples, &knowledge.facts.survey.ngrams);
        let (words, tokens) = chosen.map_or((&[][..], &[][..]), |index| (&candidates[index].0[..], spelled[index]));
        let is_named = |&(rank, _): &(usize, _)| self.plan.position(rank, words).is_some();
        Captioned {
            image_id: images[self.start.image].image_id,
            caption: sentence(tokens),
            template: self.templates.first().map_or_else(String::new, |found| sentence(&names.spell(&found.words).0)),
            object: self.objects.first().copied().or(reasoned[self.start.image].objects.first()).cloned(),
            position: self.plan.position(0, words),
            others: self
                .objects
                .iter()
                .enumerate()
                .skip(1)
                .filter(is_named)
                .map(|(_, &object)| object.clone())
                .collect(),
        }
    }
}
