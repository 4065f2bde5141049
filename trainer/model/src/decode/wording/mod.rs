//! The manual proposes, and the photo decides. Each of the user's triplets about a caption's object is a statement that
//! may be true of this photo. Those that the generator and the matcher bear out take the place of the generator's guesses.

mod likelihood;
mod proposals;

use std::ops::Range;

use mcnoc_language::phrases::noun_phrases;
use mcnoc_language::{inflect, tokenise};
use mcnoc_schemas::ClassId;
use mcnoc_schemas::table::ImageFeatures;
use serde::Serialize;

use super::beam::Search;
use super::decoder::Decoding;
use super::draft::{Captioned, Draft};
use super::network::{EncodedBatch, Network};
use super::novel_names::sentence;
use super::objects::Standing;
use super::second_opinion::SecondOpinion;
use crate::mentions::sigmoid;
use crate::nodes::{Nodes, padded_count};
use crate::text::Prompt;
use crate::tuning::{EVIDENCE_BIAS, EVIDENCE_WEIGHTS, LEAST_EVIDENCE, MOST_PROPOSED, MOST_SAID};
use likelihood::{Likelihood, likelihoods};
pub use proposals::Proposals;
use proposals::{Phrase, Proposal, arrangements};

/// One of the user's triplets about an object of a caption, and what became of it.
#[derive(Clone, Debug, Serialize)]
pub struct Wording {
    /// Subject, relation and object, as the user wrote them.
    pub triplet: [String; 3],
    /// The likeliest way to say it, if it was tried.
    pub statement: Option<String>,
    /// What speaks for it in this photo, if it was tried.
    pub evidence: Option<WordingEvidence>,
    /// What became of it.
    pub outcome: WordingOutcome,
}

/// The evidence that a statement is true of a photo, in logits.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct WordingEvidence {
    /// The generator's log-probability of its words beside the name.
    pub likelihood: f32,
    /// How much of that is due to the photo, and would be lost with a blank one.
    pub contrast: f32,
    /// How much better the matcher finds it to fit the photo than the name alone.
    pub fit: f32,
    /// How much better the matcher finds its other name to fit this photo than ordinary ones.
    pub presence: f32,
    /// Their weighted sum.
    pub total: f32,
    /// The total that it needed.
    pub threshold: f32,
}

/// What became of a triplet.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WordingOutcome {
    /// The caption says it.
    Said,
    /// Its evidence is too weak.
    NotBorneOut,
    /// It is borne out, but the caption has as many better ones as it can take.
    NoRoom,
    /// The object has many triplets, and the photo is likelier to show others.
    NotTried,
    /// The generator cannot write one of its words.
    Unspellable,
}

/// One image whose caption may be reworded.
pub(super) struct Rewording<'a> {
    pub(super) decoding: &'a Decoding<'a>,
    pub(super) network: &'a dyn Network,
    pub(super) proposals: &'a Proposals,
    pub(super) draft: &'a Draft<'a>,
    pub(super) opinion: Option<&'a dyn SecondOpinion>,
}

impl Rewording<'_> {
    /// Rewrites `captioned` if the photo bears out any triplet of its likeliest novel object that has some, or else of
    /// its first other object that has.
    pub(super) fn apply(&self, captioned: &mut Captioned) -> Vec<Wording> {
        let spec = self.decoding.spec;
        let words = tokenise(&captioned.caption);
        let mut mentions = spec.classes().mentions(&words);
        let said = Vec::from_iter(mentions.iter().map(|&(class, _)| class));
        // An added object has its own examples and threshold, which a triplet must not get around.
        let brings_one_in = |proposal: &Proposal| {
            spec.classes()
                .find(proposal.other())
                .is_some_and(|other| spec.roles.added(other).is_some() && !said.contains(&other))
        };
        let proposals = |class: ClassId| {
            Vec::from_iter(self.proposals.of(class).iter().filter(|proposal| !brings_one_in(proposal)))
        };
        mentions.retain(|(class, _)| !proposals(*class).is_empty());
        let rank = |class: ClassId| captioned.objects.iter().position(|object| object.class == class);
        let Some((class, span)) = mentions.into_iter().min_by_key(|(class, _)| rank(*class).unwrap_or(usize::MAX))
        else {
            return Vec::new();
        };
        let name = spec.classes()[class].spoken.first().unwrap_or(&spec.classes()[class].name);
        let cue =
            spec.classes()[class].spoken.first().map(|_| spec.conventions().cue(spec, self.draft.image, &[class]));
        let prompt = Prompt { image: self.draft.prompt.image, cue };

        let mut judged = self.judged(&proposals(class), &tokenise(&noun_phrases(name)[0]), &prompt);
        let total = |wording: &Wording| wording.evidence.map_or(f32::MIN, |evidence| evidence.total);
        judged.sort_by(|a, b| total(&b.0).total_cmp(&total(&a.0)));
        let mut said = Vec::<(&Phrase, f32)>::new();
        for (wording, phrase) in &mut judged {
            let Some(phrase) = phrase.as_ref().filter(|_| total(wording) >= LEAST_EVIDENCE) else { continue };
            let has_room = said.len() < MOST_SAID && !said.iter().any(|(other, _)| phrase.competes_with(other));
            wording.outcome = if has_room { WordingOutcome::Said } else { WordingOutcome::NoRoom };
            said.extend(has_room.then(|| (phrase, sigmoid(total(wording)))));
        }
        if !said.is_empty() {
            let phrases = Vec::from_iter(said.iter().map(|&(phrase, _)| phrase));
            let start = self.start(&words, span, name, &phrases, &prompt);
            let chances = said.iter().map(|(phrase, chance)| (phrase.about(&[]), *chance)).collect();
            *captioned =
                self.draft.reworded(captioned, &self.finished(start, captioned), chances, &self.decoding.names, spec);
        }
        judged.into_iter().map(|(wording, _)| wording).collect()
    }

    /// Each of `proposals` about `name`, and its likeliest phrase if it was tried. None is said yet.
    fn judged(&self, proposals: &[&Proposal], name: &[String], prompt: &Prompt) -> Vec<(Wording, Option<Phrase>)> {
        let presence = |proposal: &Proposal| self.opinion?.presence(&noun_phrases(proposal.other())[0]);
        let mut ranked =
            Vec::from_iter(proposals.iter().map(|&proposal| (proposal, presence(proposal).unwrap_or(0.0))));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let phrases = Vec::from_iter(ranked.iter().take(MOST_PROPOSED).map(|(proposal, _)| {
            Vec::from_iter(
                proposal
                    .phrases()
                    .into_iter()
                    .filter(|phrase| self.decoding.spec.tokeniser.spell_all(&phrase.about(name)).is_some()),
            )
        }));
        let statements = Vec::from_iter(phrases.iter().flatten().map(|phrase| phrase.about(name)));
        let mut seen = self.beside(name, statements, self.decoding.encoded, prompt).into_iter();
        let likeliest = Vec::from_iter(
            phrases
                .into_iter()
                .map(|phrases| phrases.into_iter().zip(seen.by_ref()).max_by(|a, b| a.1.ended.total_cmp(&b.1.ended))),
        );
        let statements = likeliest.iter().flatten().map(|(phrase, _)| phrase.about(name)).collect();
        let mut unseen =
            self.beside(name, statements, &*self.blank_photo(), &Prompt { image: 0, ..prompt.clone() }).into_iter();

        let mut likeliest = likeliest.into_iter();
        let judge = |(proposal, presence): (&Proposal, f32)| {
            let untried =
                |outcome| Wording { triplet: proposal.triplet.clone(), statement: None, evidence: None, outcome };
            let (phrase, Likelihood { open: likelihood, .. }) = match likeliest.next() {
                None => return (untried(WordingOutcome::NotTried), None),
                Some(None) => return (untried(WordingOutcome::Unspellable), None),
                Some(Some(best)) => best,
            };
            let statement = sentence(&phrase.about(name));
            let contrast = likelihood - unseen.next().unwrap_or_default().open;
            let fit = self.opinion.and_then(|opinion| opinion.gain(&statement, &sentence(name))).unwrap_or(0.0);
            let terms = [likelihood, contrast, fit, presence].into_iter().zip(EVIDENCE_WEIGHTS);
            let total = terms.fold(EVIDENCE_BIAS, |total, (term, weight)| total + weight * term);
            let evidence =
                Some(WordingEvidence { likelihood, contrast, fit, presence, total, threshold: LEAST_EVIDENCE });
            (Wording { statement: Some(statement), evidence, ..untried(WordingOutcome::NotBorneOut) }, Some(phrase))
        };
        ranked.into_iter().map(judge).collect()
    }

    fn blank_photo(&self) -> Box<dyn EncodedBatch + '_> {
        let blank = ImageFeatures { photo_tokens: self.proposals.blank_tokens.clone(), ..self.draft.image.clone() };
        self.network.encode(Nodes::new(&[&blank], self.decoding.spec), vec![0.0; padded_count(&[&blank])])
    }

    fn likelihoods(&self, sentences: &[Vec<String>], encoded: &dyn EncodedBatch, prompt: &Prompt) -> Vec<Likelihood> {
        let tokeniser = &self.decoding.spec.tokeniser;
        let tokens = Vec::from_iter(
            sentences.iter().map(|words| words.iter().flat_map(|word| tokeniser.encode(word)).collect()),
        );
        likelihoods(&mut *encoded.language_model(std::slice::from_ref(prompt), &[]), &self.decoding.kinds, &tokens)
    }

    /// The likelihood of each of `statements`, less that of starting with `name`.
    fn beside(
        &self,
        name: &[String],
        mut statements: Vec<Vec<String>>,
        encoded: &dyn EncodedBatch,
        prompt: &Prompt,
    ) -> Vec<Likelihood> {
        statements.push(name.to_vec());
        let mut found = self.likelihoods(&statements, encoded, prompt);
        let of_name = found.pop().unwrap_or_default().open;
        found
            .iter()
            .map(|Likelihood { open, ended }| Likelihood { open: open - of_name, ended: ended - of_name })
            .collect()
    }

    /// The likeliest start of a caption that has all `phrases`. It keeps the caption's `words` up to the name at `span`,
    /// unless a phrase must stand there or they have its noun already.
    fn start(
        &self,
        words: &[String],
        span: Range<usize>,
        name: &str,
        phrases: &[&Phrase],
        prompt: &Prompt,
    ) -> Vec<String> {
        let clashes = |phrase: &&Phrase| {
            let is_its_noun =
                |word: &String| phrase.other.last().is_some_and(|noun| inflect::plural(noun) == inflect::plural(word));
            !phrase.follows_name || words[..span.start].iter().any(is_its_noun)
        };
        let names = match phrases.iter().any(clashes) {
            true => noun_phrases(name).iter().map(|name| tokenise(name)).collect(),
            false => vec![words[..span.end].to_vec()],
        };
        let starts = Vec::from_iter(names.iter().flat_map(|name| arrangements(name, phrases)));
        let found = self.likelihoods(&starts, self.decoding.encoded, prompt);
        starts.into_iter().zip(found).max_by(|a, b| a.1.ended.total_cmp(&b.1.ended)).unwrap_or_default().0
    }

    /// `start`, which goes on only if it lacks an object that `before` had to name. Whatever else the generator would
    /// add is more often false than what has been borne out.
    fn finished(&self, start: Vec<String>, before: &Captioned) -> Vec<String> {
        let Draft { objects, plan, barred, prompt, .. } = self.draft;
        let Some(prefix) = self.decoding.spec.tokeniser.spell_all(&start) else { return start };
        let said = self.decoding.spec.classes().mentions(&start);
        let is_lost = |class: ClassId| {
            before.objects.iter().any(|object| object.class == class && object.standing == Standing::Required)
                && said.iter().all(|(other, _)| *other != class)
        };
        let lost = objects.iter().zip(&plan.forms.by_object).filter(|(object, _)| is_lost(object.class));
        let constraints = Vec::from_iter(lost.map(|(_, forms)| forms.clone()));
        if constraints.is_empty() {
            return start;
        }
        let search = Search { prefix, constraints, barred: barred.clone(), is_complete: false };
        let found = self.decoding.search(vec![(prompt.clone(), search)]).remove(0);
        found.first().map_or(start, |found| self.decoding.names.spell(&found.tokens).words)
    }
}
