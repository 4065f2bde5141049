//! From region features to captions, step by step.

use std::sync::Arc;

use mcnoc_compute::host::to_host;
use mcnoc_compute::kernels::crf::Potentials;
use mcnoc_compute::{Cpu, FrozenPrecision, Kernels, OpenDevice, Task, Trainable};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::config::{DecodeSettings, ReasonSettings};
use mcnoc_schemas::table::ImageFeatures;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::beam::{Beam, Found, Search};
use super::draft::{Captioned, Draft};
use super::methods::{self, DecodingMethod, Plan, Template};
use super::misnames::barred_tokens;
use super::mixture::{self, Component};
use super::network::{self, EncodedBatch, Network};
use super::novel_names::NovelNames;
use super::objects::{NovelObject, Reasoned, Selector, Standing};
use super::scorer::TemplateScorer;
use super::second_opinion::Scene;
use super::trace::{Trace, grounds};
use super::wording::{Proposals, Rewording};
use crate::generator::sampling::Sampler;
use crate::model::Model;
use crate::nodes::{Nodes, padded_count};
use crate::position::WordSteps;
use crate::reasoner::geometry::Pairs;
use crate::reasoner::labels::Labels;
use crate::spec::{ImageError, ModelSpec};
use crate::text::{Caption, PackedCaptions, Prompt, kind};

/// One image's caption, and what led to it.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// The caption, its template and its novel objects.
    pub captioned: Captioned,
    /// What the CRF made of the image.
    pub reasoned: Reasoned,
    /// The evidence, the cue and the choice among candidates.
    pub trace: Trace,
}

/// A trained model on a device. Its settings may differ from call to call, and must pass `Config::validate`.
pub struct Decoder {
    spec: Arc<ModelSpec>,
    pub(super) network: Box<dyn Network>,
    labels: Labels<Cpu>,
    proposals: Option<Proposals>,
}

impl Decoder {
    /// Copies the weights to `device`.
    pub fn new(model: &Model, device: &OpenDevice) -> Self {
        struct Upload<'a>(&'a Model, FrozenPrecision);
        impl Task for Upload<'_> {
            type Output = Decoder;

            fn run<B: Trainable>(self, device: &B::Device) -> Decoder {
                Decoder::on::<B::InnerBackend>(self.0, self.1, device)
            }
        }
        device.dispatch(Upload(model, device.frozen_precision()))
    }

    pub(crate) fn on<B: Kernels>(model: &Model, precision: FrozenPrecision, device: &B::Device) -> Self {
        let labels = Labels::for_inference(&model.spec, &Default::default());
        Self {
            spec: model.spec.clone(),
            network: network::upload::<B>(model, precision, device),
            labels,
            proposals: None,
        }
    }

    /// With triplets whose words its captions take where a photo bears them out. Its generator must see photos.
    #[must_use]
    pub fn with_proposals(self, proposals: Proposals) -> Self {
        Self { proposals: Some(proposals), ..self }
    }

    /// The spec of its model.
    pub fn spec(&self) -> &ModelSpec {
        &self.spec
    }

    /// Runs the CRF alone.
    pub fn reason<'a>(
        &self,
        scenes: &[impl Into<Scene<'a>> + Copy],
        settings: &ReasonSettings,
    ) -> Result<Vec<Reasoned>, ImageError> {
        let scenes = Vec::from_iter(scenes.iter().map(|&scene| scene.into()));
        let images = Vec::from_iter(scenes.iter().map(|scene| scene.image));
        self.spec.stats.check_all(&images)?;
        Ok(if images.is_empty() {
            Vec::new()
        } else {
            self.run_crf(&scenes, Nodes::new(&images, &self.spec), settings).0
        })
    }

    /// Has the generator read `images`, and write nothing. It is for timing that step.
    pub fn prefill(&self, images: &[&ImageFeatures]) -> Result<(), ImageError> {
        self.spec.check_for_generator(images)?;
        self.network.encode(Nodes::new(images, &self.spec), vec![0.0; images.len() * padded_count(images)]);
        Ok(())
    }

    /// What the CRF makes of each scene, and the novelty of each node.
    fn run_crf(&self, scenes: &[Scene], nodes: Nodes, settings: &ReasonSettings) -> (Vec<Reasoned>, Vec<f32>) {
        let images = &Vec::from_iter(scenes.iter().map(|scene| scene.image));
        let host = &Default::default();
        let unary = self.network.reasoner().unary(&nodes.upload(host), &self.labels);
        let pairwise = to_host(self.network.reasoner().pairwise(&Pairs::new(images).upload(host)));
        let novelty = to_host(self.labels.novelty(unary.clone()));
        let [_, nodes, labels] = unary.dims();
        let sizes = images.iter().map(|image| 1 + image.boxes.len()).collect();
        let mut potentials = Potentials { unary: to_host(unary), pairwise, sizes, nodes, labels };
        let selector = Selector::new(&self.spec, settings);
        selector.calibrate(images, &mut potentials);
        let fields = self.network.mean_field(&potentials, settings);
        (selector.reason(scenes, &potentials, &fields), novelty)
    }

    /// Captions `scenes`, and names each one's novel objects that score `threshold` or more, as their [`Standing`]
    /// allows. The method must pass [`ModelSpec::check_method`].
    pub fn caption<'a>(
        &self,
        scenes: &[impl Into<Scene<'a>> + Copy],
        reason: &ReasonSettings,
        settings: &DecodeSettings,
        threshold: f32,
    ) -> Result<Vec<Decoded>, ImageError> {
        let spec = &*self.spec;
        let scenes = &Vec::from_iter(scenes.iter().map(|&scene| scene.into()));
        let images = Vec::from_iter(scenes.iter().map(|scene| scene.image));
        spec.check_for_generator(&images)?;
        if images.is_empty() {
            return Ok(Vec::new());
        }
        let nodes = Nodes::new(&images, spec);
        let refuse =
            |error: mcnoc_schemas::Error| ImageError { image_id: scenes[0].image.image_id, problem: error.to_string() };
        spec.check_method(settings.method).map_err(refuse)?;
        let (reasoned, novelty) = self.run_crf(scenes, nodes.clone(), reason);
        let encoded = self.network.encode(nodes, novelty);
        let method = methods::named(settings.method);
        let names = NovelNames::new(spec, settings.donors);
        let kinds = kind::of_each(&*spec.tokeniser);
        let mut batch = Decoding { spec, settings, method, encoded: &*encoded, names, kinds };

        let templates =
            batch.search((0..scenes.len()).map(|image| (Prompt::uncued(image), Search::default())).collect());
        let positions = batch.positions(&templates);
        let mut drafts = Vec::new();
        for (index, (templates, positions)) in templates.into_iter().zip(positions).enumerate() {
            drafts.push(batch.draft(index, scenes[index], &reasoned[index], threshold, templates, &positions));
        }
        batch.name_objects(&mut drafts);
        batch.sample(&mut drafts);
        let names = &batch.names;
        let finish = |(draft, scene): (&Draft, &Scene)| {
            let (captioned, trace) = draft.finish(names, spec, method, scene.opinion);
            let objects = with_thresholds(spec, draft.reasoned, threshold);
            (captioned, Trace { grounds: grounds(spec, scene.image, draft.reasoned, objects, scene.opinion), ..trace })
        };
        // A second opinion reads captions on the device.
        let mut captions: Vec<_> =
            if self.network.is_on_the_host() || scenes.iter().all(|scene| scene.opinion.is_none()) {
                drafts.par_iter().zip(scenes).map(finish).collect()
            } else {
                drafts.iter().zip(scenes).map(finish).collect()
            };
        if let Some(proposals) = self.proposals.as_ref().filter(|_| method.needs_cues()) {
            for ((captioned, trace), (draft, &Scene { opinion, .. })) in
                captions.iter_mut().zip(drafts.iter().zip(scenes))
            {
                let rewording = Rewording { decoding: &batch, network: &*self.network, proposals, draft, opinion };
                trace.wordings = rewording.apply(captioned);
            }
        }
        Ok(captions
            .into_iter()
            .zip(reasoned)
            .map(|((captioned, trace), reasoned)| Decoded { captioned, reasoned, trace })
            .collect())
    }
}

/// Each novel object, with the score that it needs.
fn with_thresholds<'a>(
    spec: &ModelSpec,
    reasoned: &'a Reasoned,
    usual: f32,
) -> impl Iterator<Item = (&'a NovelObject, f32)> {
    let factor = if spec.roles.wanted.is_empty() { spec.conventions().policy().further_object_factor } else { 1.0 };
    reasoned.objects.iter().enumerate().map(move |(rank, object)| {
        let usual = if rank > 0 { factor * usual } else { usual };
        (object, spec.roles.added(object.class).and_then(|added| added.threshold).unwrap_or(usual))
    })
}

/// One batch on its way to captions.
pub(super) struct Decoding<'a> {
    pub(super) spec: &'a ModelSpec,
    settings: &'a DecodeSettings,
    method: &'static dyn DecodingMethod,
    pub(super) encoded: &'a dyn EncodedBatch,
    pub(super) names: NovelNames<'a>,
    /// The kind of each token.
    pub(super) kinds: Vec<u32>,
}

impl Decoding<'_> {
    pub(super) fn search(&self, searches: Vec<(Prompt, Search)>) -> Vec<Vec<Found>> {
        if searches.is_empty() {
            return Vec::new();
        }
        let (prompts, searches): (Vec<_>, Vec<_>) = searches.into_iter().unzip();
        let beam = Beam {
            width: self.settings.beam,
            results: if self.settings.samples > 0 { self.settings.beam } else { 1 },
            max_words: self.spec.architecture.longest_caption,
            length_penalty: self.settings.length_penalty as f32,
        };
        let mut scorer = TemplateScorer {
            model: self.encoded.language_model(&prompts, &self.names.tokens),
            tokeniser: &*self.spec.tokeniser,
            novel: &self.names.tokens,
            repeat_penalty: self.settings.repeat_penalty as f32,
        };
        beam.search(&mut scorer, &self.kinds, &searches)
    }

    /// s_p of Eq. 9 for each word of each image's best template, if the method needs it.
    fn positions(&self, templates: &[Vec<Found>]) -> Vec<Vec<f32>> {
        let best = |(image, found): (usize, &Vec<Found>)| {
            Some(Caption::new(Prompt::uncued(image), found.first()?.tokens.clone()))
        };
        let packed = PackedCaptions::new(templates.iter().enumerate().filter_map(best).collect());
        let mut by_image = vec![Vec::new(); templates.len()];
        if self.method.needs_positions() && !packed.captions.is_empty() {
            let steps = WordSteps::new(&packed, &Vec::from_iter(0..packed.captions.len()), &*self.spec.tokeniser);
            for (caption, s_p) in
                packed.captions.iter().zip(self.encoded.positions(&packed, &steps).chunks(steps.words))
            {
                by_image[caption.prompt.image] = s_p.to_vec();
            }
        }
        by_image
    }

    /// Chooses the objects that the template lacks, and asks the method how to name them.
    fn draft<'b>(
        &mut self,
        index: usize,
        Scene { image, opinion }: Scene<'b>,
        reasoned: &'b Reasoned,
        threshold: f32,
        templates: Vec<Found>,
        positions: &[f32],
    ) -> Draft<'b> {
        let tokens = templates.first().map_or(&[][..], |found| &found.tokens);
        let said = self.spec.classes().mentions(&self.names.spell(tokens).words);
        let policy = self.spec.conventions().policy();
        let is_written_anew = policy.keeps_named_objects && !self.method.needs_positions();
        let is_missing =
            |object: &&NovelObject| is_written_anew || said.iter().all(|(class, _)| *class != object.class);
        let passing =
            with_thresholds(self.spec, reasoned, threshold).filter(|(object, needed)| object.score >= *needed);
        let passing = passing.map(|(object, _)| object).filter(|object| object.standing != Standing::Optional);
        let objects = Vec::from_iter(passing.filter(is_missing).take(self.method.most_objects()));
        let template = Template { tokens, word_starts: self.spec.tokeniser.word_starts(tokens), positions };
        let mut plan = if objects.is_empty() {
            Plan::default()
        } else {
            self.method.plan(&objects, &template, &mut self.names, self.settings)
        };
        let spec = self.spec;
        if self.method.accepts_samples() {
            plan.replace_kind(spec, &objects, &template);
        }
        let barred = if spec.architecture.names_take_place && policy.bars_misnames {
            barred_tokens(spec, image, reasoned, &objects)
        } else {
            Vec::new()
        };
        let known = if self.method.needs_cues() {
            mixture::known_objects(spec, image, reasoned, &objects, opinion)
        } else {
            Vec::new()
        };
        let cue =
            plan.forms.is_cued.then(|| spec.conventions().cue(spec, image, &mixture::searched_with(&objects, &known)));
        let prompt = Prompt { image: index, cue };
        Draft {
            image,
            reasoned,
            prompt,
            objects,
            plan,
            barred,
            known,
            templates,
            named: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// Runs the searches of every plan together.
    fn name_objects(&self, drafts: &mut [Draft]) {
        let searches = drafts.iter().flat_map(|draft| {
            let searches = draft.plan.searches.iter();
            searches
                .map(|(search, _)| (draft.prompt.clone(), Search { barred: draft.barred.clone(), ..search.clone() }))
        });
        let mut results = self.search(searches.collect()).into_iter();
        for Draft { plan, named, .. } in drafts {
            for ((_, bonus), found) in plan.searches.iter().zip(&mut results) {
                named.extend(found.into_iter().map(|found| Found { score: found.score + bonus, ..found }));
            }
            named.sort_by(|a, b| b.score.total_cmp(&a.score));
        }
    }

    /// Draws the pseudo-references of MBR.
    fn sample(&mut self, drafts: &mut [Draft]) {
        let Self { spec, settings, .. } = *self;
        let mut prompts = Vec::new();
        let mut streams = Vec::new();
        let mut forms = Vec::new();
        let mut rngs = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            let components = if spec.conventions().policy().cues_sets && spec.takes_cues() && self.method.needs_cues() {
                let cued = if draft.plan.forms.is_cued { &draft.objects[..] } else { &[] };
                mixture::draw_sets(&Vec::from_iter(cued.iter().map(|object| object.class)), &draft.known, settings)
            } else {
                let counts = mixture::divide(!draft.objects.is_empty(), &draft.known, settings);
                counts.into_iter().map(|(component, count)| (component, vec![0; count])).collect()
            };
            for (component, seeds) in components {
                // An image's draws depend on no other image. Neighbours with one seed share a stream.
                let mut own_streams = Vec::new();
                for alike in seeds.chunk_by(|a, b| a == b) {
                    own_streams.extend(alike.iter().map(|_| rngs.len()));
                    rngs.push(ChaCha8Rng::seed_from_u64(alike[0]));
                }
                let cue = |classes: &[ClassId]| {
                    (!classes.is_empty()).then(|| spec.conventions().cue(spec, draft.image, classes))
                };
                let (cue, own_forms) = match component {
                    Component::Novel => (draft.prompt.cue.clone(), draft.plan.forms.by_object[0].clone()),
                    Component::Known(class) => (cue(&[class]), self.names.copied(class)),
                    Component::Set(classes) => (cue(&classes), Vec::new()),
                    Component::Uncued => (None, Vec::new()),
                };
                prompts.push(Prompt { image: index, cue });
                streams.push(own_streams);
                forms.push(own_forms);
            }
        }
        if prompts.is_empty() {
            return;
        }
        let sampler = Sampler {
            streams,
            floor: Some(settings.sample_floor as f32),
            max_words: spec.architecture.longest_caption,
            tokeniser: &*spec.tokeniser,
        };
        let drawn = sampler.draw(&mut *self.encoded.language_model(&prompts, &[]), &prompts, rngs);
        for ((prompt, forms), mut samples) in prompts.iter().zip(forms).zip(drawn) {
            samples.iter_mut().for_each(|sample| self.names.substitute(&forms, &mut sample.tokens));
            drafts[prompt.image].samples.extend(samples);
        }
    }
}
