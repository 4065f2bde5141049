//! One image's candidate captions, and the choice among them.

use mcnoc_language::{WordForms, tokenise};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{ClassId, ImageId};
use serde::{Deserialize, Serialize};

use super::beam::Found;
use super::confidence::confidence;
use super::kinds::barred_kinds;
use super::mbr::{self, Candidate};
use super::methods::{DecodingMethod, Plan};
use super::mixture::searched_with;
use super::novel_names::{NovelNames, Spelled, sentence};
use super::objects::{NovelObject, Reasoned, Standing};
use super::second_opinion::SecondOpinion;
use super::trace::{Finalist, KnownObject, Trace};
use crate::cue::cued_triplet;
use crate::generator::sampling::Sample;
use crate::spec::ModelSpec;
use crate::text::colours::claims_colour;
use crate::text::{Prompt, TokenId, agreement};
use crate::tuning::{CaptionCheck, SHORTLIST, TEMPLATE_MARGIN};

/// A caption, and how it came about.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Captioned {
    /// The image.
    pub image_id: ImageId,
    /// The final caption.
    pub caption: String,
    /// The expected share of its content words that one of five people would use too. It needs `decode.samples`.
    #[serde(default)]
    pub confidence: Option<f32>,
    /// The likeliest caption when the generator is told of no object.
    pub template: String,
    /// The likeliest novel object that the caption names.
    pub object: Option<NovelObject>,
    /// The caption's word at which that name went in, counted from 0, if it was put in.
    pub position: Option<usize>,
    /// Every novel object that the caption names, the likeliest first.
    #[serde(default, alias = "others")]
    pub objects: Vec<NovelObject>,
    /// The novel objects that were considered and are not named.
    #[serde(default)]
    pub turned_down: Vec<NovelObject>,
}

impl Captioned {
    /// This record in today's layout. A stored one may have an `object` that is not named, and list only the further ones.
    #[must_use]
    pub fn migrated(mut self) -> Self {
        let is_listed = |object: &NovelObject| self.objects.first().is_some_and(|first| first.name == object.name);
        match self.object.clone().filter(|object| !is_listed(object)) {
            Some(object) if self.position.is_some() => self.objects.insert(0, object),
            Some(_) => self.turned_down.extend(self.object.take()),
            None => {}
        }
        self
    }
}

pub(super) struct Draft<'a> {
    pub(super) image: &'a ImageFeatures,
    pub(super) reasoned: &'a Reasoned,
    pub(super) prompt: Prompt,
    /// The novel objects that it is to name.
    pub(super) objects: Vec<&'a NovelObject>,
    pub(super) plan: Plan,
    /// The tokens that a caption which names them may not have.
    pub(super) barred: Vec<TokenId>,
    /// The known classes that it is likeliest to name, with their scores.
    pub(super) known: Vec<(ClassId, f32)>,
    /// The captions from known words. The best is first.
    pub(super) templates: Vec<Found>,
    /// The captions that name the objects. The best is first.
    pub(super) named: Vec<Found>,
    pub(super) samples: Vec<Sample>,
}

impl Draft<'_> {
    pub(super) fn finish(
        &self,
        names: &NovelNames,
        spec: &ModelSpec,
        method: &dyn DecodingMethod,
        opinion: Option<&dyn SecondOpinion>,
    ) -> (Captioned, Trace) {
        let places = |rank: usize, tokens: &[TokenId]| self.plan.forms.places(rank, tokens, &*spec.tokeniser);
        let policy = spec.conventions().policy();
        let ranks = 0..self.objects.len();
        // A sample may be the caption too, if the method could have written it and it was not cut short.
        let is_candidate = |tokens: &[TokenId]| {
            ranks.clone().all(|rank| !places(rank, tokens).is_empty())
                && (self.objects.is_empty() || method.accepts_samples())
                && !tokens.iter().any(|token| self.barred.contains(token))
                && !spec.tokeniser.is_cut_short(tokens, spec.architecture.longest_caption)
        };
        let searched = if self.named.is_empty() { &self.templates } else { &self.named };
        let searched = searched.iter().map(|found| (&found.tokens[..], found.score));
        let sampled = self.samples.iter().filter(|sample| is_candidate(&sample.tokens)).map(|sample| {
            let length = spec.tokeniser.count_words(&sample.tokens) + 1;
            (&sample.tokens[..], sample.log_probability / length as f32)
        });
        let mut candidates =
            Vec::from_iter(searched.chain(sampled).map(|(tokens, fluency)| (tokens, names.spell(tokens), fluency)));
        if spec.architecture.names_take_place && policy.mends_agreement {
            for name in self.objects.iter().flat_map(|object| &spec.classes()[object.class].spoken) {
                for (_, spelled, _) in &mut candidates {
                    spelled.number_agrees &= agreement::mend(&mut spelled.words, name);
                }
            }
        }
        let is_sound = |(tokens, spelled, _): &(&[TokenId], Spelled, f32)| {
            spelled.number_agrees
                && (!policy.names_objects_once || ranks.clone().all(|rank| places(rank, tokens).len() <= 1))
        };
        // A kind of several tokens cannot be barred while the caption is written.
        let kinds = WordForms::new(barred_kinds(spec, &self.objects));
        prefer(&mut candidates, |(_, spelled, _)| !kinds.named_in(&spelled.words.join(" ")));
        prefer(&mut candidates, is_sound);
        if policy.avoids_colours && !self.objects.is_empty() {
            prefer(&mut candidates, |(_, spelled, _)| !claims_colour(&spelled.words, spec.classes()));
        }

        let competing = candidates.len();
        let may_yield = self.objects.iter().all(|object| object.standing == Standing::Subject);
        if policy.caption_check == CaptionCheck::AgainstTemplate && may_yield {
            let template = self.templates.first();
            candidates.extend(template.map(|found| (&found.tokens[..], names.spell(&found.tokens), found.score)));
        }

        let samples = self.spelled_samples(names);
        let texts = Vec::from_iter(
            candidates.iter().map(|(_, spelled, fluency)| Candidate { words: &spelled.words, fluency: *fluency }),
        );
        let utilities = mbr::utilities(&texts, policy.fluency_weight, &samples, &spec.stats.ngrams);
        let novel = Vec::from_iter(self.objects.iter().map(|object| object.class));
        let shortlist = mbr::shortlist(&texts[..competing], &utilities[..competing], SHORTLIST);
        let read = |indices: &[usize]| {
            let judged = Vec::from_iter(indices.iter().map(|&index| (texts[index].words, utilities[index])));
            let ranking = opinion?.rank(&judged)?;
            Some(Vec::from_iter(ranking.into_iter().map(|(place, logit)| (indices[place], logit))))
        };
        let checked = match (policy.caption_check, shortlist.first(), texts.get(competing)) {
            (CaptionCheck::RankAndTrim, ..) => read(&shortlist),
            (CaptionCheck::AgainstTemplate, Some(&best), Some(template)) if template.words != texts[best].words => {
                read(&[best, competing]).map(|mut both| {
                    let handicap = |index: usize| if index == competing { TEMPLATE_MARGIN } else { 0.0 };
                    both.sort_by(|a, b| (b.1 - handicap(b.0)).total_cmp(&(a.1 - handicap(a.0))));
                    both
                })
            }
            (CaptionCheck::AgainstTemplate, ..) => None,
        };
        let finalists: Vec<(usize, Option<f32>)> = match checked {
            Some(ranking) => ranking.into_iter().map(|(index, logit)| (index, Some(logit))).collect(),
            None => shortlist.iter().map(|&index| (index, None)).collect(),
        };
        let trimmer = opinion.filter(|_| policy.caption_check == CaptionCheck::RankAndTrim);
        let chosen = finalists.first().map(|&(index, logit)| match trimmer.zip(logit) {
            Some((opinion, logit)) => (index, opinion.trimmed(texts[index].words, logit, &novel, spec.classes())),
            None => (index, texts[index].words),
        });
        let finalist = |&(index, logit): &(usize, Option<f32>)| Finalist {
            caption: sentence(texts[index].words),
            agreement: utilities[index],
            photo_fit: logit.zip(finalists[0].1).map(|(fit, first)| fit - first),
        };
        let trace = Trace {
            candidates: competing,
            kept_template: finalists.first().is_some_and(|&(index, _)| index == competing),
            finalists: finalists.iter().map(finalist).collect(),
            ..self.cue_trace(spec)
        };
        let tokens = chosen.map_or(&[][..], |(index, _)| candidates[index].0);
        let words = chosen.map_or(&[][..], |(_, words)| words);
        let said = spec.classes().mentions(words);
        let is_named = |object: &NovelObject| {
            let rank = self.objects.iter().position(|forced| forced.class == object.class);
            rank.is_some_and(|rank| !places(rank, tokens).is_empty())
                || said.iter().any(|&(class, _)| class == object.class)
        };
        let (objects, turned_down): (Vec<_>, Vec<_>) = self.reasoned.objects.iter().cloned().partition(is_named);
        let captioned = Captioned {
            image_id: self.image.image_id,
            caption: sentence(words),
            confidence: confidence(words, &samples, &self.forced_names(spec)),
            template: self
                .templates
                .first()
                .map_or_else(String::new, |found| sentence(&names.spell(&found.tokens).words)),
            object: objects.first().cloned(),
            position: places(0, tokens).first().map(|&at| spec.tokeniser.count_words(&tokens[..at])),
            objects,
            turned_down,
        };
        (captioned, trace)
    }

    /// `before`, with `words` as its caption. `phrases` are those that the manual put in, each with its chance of being true.
    pub(super) fn reworded(
        &self,
        before: &Captioned,
        words: &[String],
        phrases: Vec<(Vec<String>, f32)>,
        names: &NovelNames,
        spec: &ModelSpec,
    ) -> Captioned {
        let said = spec.classes().mentions(words);
        let place =
            |object: &NovelObject| said.iter().find(|(class, _)| *class == object.class).map(|(_, span)| span.start);
        let (objects, turned_down): (Vec<_>, Vec<_>) =
            self.reasoned.objects.iter().cloned().partition(|object| place(object).is_some());
        Captioned {
            caption: sentence(words),
            confidence: confidence(words, &self.spelled_samples(names), &[self.forced_names(spec), phrases].concat()),
            object: objects.first().cloned(),
            position: self.objects.first().and_then(|object| place(object)),
            objects,
            turned_down,
            ..before.clone()
        }
    }

    /// Each sample's words, and how often it was drawn.
    fn spelled_samples(&self, names: &NovelNames) -> Vec<(Vec<String>, usize)> {
        self.samples.iter().map(|sample| (names.spell(&sample.tokens).words, sample.times)).collect()
    }

    /// The words of each object that it is to name, with that one's score.
    fn forced_names(&self, spec: &ModelSpec) -> Vec<(Vec<String>, f32)> {
        self.objects
            .iter()
            .map(|object| (tokenise(&spec.classes()[object.class].spoken.join(" ")), object.score))
            .collect()
    }

    /// What the generator was told.
    fn cue_trace(&self, spec: &ModelSpec) -> Trace {
        let name = |class: ClassId| spec.classes()[class].name.clone();
        let cued = if self.prompt.cue.is_some() { searched_with(&self.objects, &self.known) } else { Vec::new() };
        let triplet = cued_triplet(spec, &cued);
        let known = self.known.iter().filter(|_| !self.samples.is_empty());
        Trace {
            known: known.map(|&(class, chance)| KnownObject { name: name(class), chance }).collect(),
            cued_triplet: triplet.map(|(subject, relation, object)| {
                [name(subject), spec.manual.relation(relation).to_owned(), name(object)]
            }),
            ..Trace::default()
        }
    }
}

/// Keeps only the `candidates` that are good, if any is.
fn prefer<T>(candidates: &mut Vec<T>, is_good: impl Fn(&T) -> bool) {
    if candidates.iter().any(&is_good) {
        candidates.retain(is_good);
    }
}
