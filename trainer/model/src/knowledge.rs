//! Everything that a model knows besides its weights.

use std::ops::Range;

use mcnoc_language::inflect;
use mcnoc_schemas::config::MaskedWords;
use mcnoc_schemas::table::{Class, ManualEntry, Word};
use mcnoc_schemas::{ClassId, ClassTable, Config, Error, HeldOut, Result, seeded_rank};
use mcnoc_vision::tuned::lanes;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::Survey;
use crate::manual::Manual;
use crate::tags::Tagger;
use crate::vocabulary::{Vocabulary, WordId};

/// A class that more of the captions name, such as "man", is no stand-in for a novel object.
const MOST_MASKED_SHARE: f64 = 0.1;
/// One that fewer name would give the position attention too little to learn from.
const LEAST_MASKED_SHARE: f64 = 0.005;

/// The tables that a model is built from, and that its checkpoint stores.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Facts {
    /// What made the training features.
    pub extractor: String,
    /// The vocabulary table.
    pub words: Vec<Word>,
    /// The class table.
    pub classes: Vec<Class>,
    /// The vector of each class's name. A checkpoint stores them as a tensor.
    #[serde(skip)]
    pub class_vectors: Vec<Vec<f32>>,
    /// The manual.
    pub manual: Vec<ManualEntry>,
    /// Statistics of the training split.
    pub survey: Survey,
}

/// [`Facts`] and settings, indexed for use.
pub struct Knowledge {
    /// The settings that the model was trained with.
    pub config: Config,
    /// The tables.
    pub facts: Facts,
    /// The class table.
    pub classes: ClassTable,
    /// The classes that play the novel object in training.
    pub masked: Vec<ClassId>,
    /// What training may not see.
    pub held_out: HeldOut,
    /// If not empty, the only classes that may be put into a caption.
    pub(crate) wanted: Vec<ClassId>,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) manual: Manual,
    pub(crate) tagger: Option<Tagger>,
    /// The mean of the class vectors.
    pub(crate) centre: Vec<f32>,
}

impl Knowledge {
    /// Indexes `facts`, and draws the masked classes from `train.seed`.
    pub fn new(config: Config, facts: Facts) -> Result<Self> {
        let mut knowledge = Self::with_masked(config, facts, Vec::new())?;
        knowledge.masked = knowledge.draw_masked()?;
        Ok(knowledge)
    }

    pub(crate) fn with_masked(config: Config, facts: Facts, masked: Vec<ClassId>) -> Result<Self> {
        let classes = ClassTable::new(facts.classes.clone());
        let manual = Manual::new(&facts.manual, &classes).map_err(|name| {
            let problem = format!("the manual names `{name}`, which is not in the class table");
            Error::setting("manual", problem, "run `make manual` again")
        })?;
        let vocabulary = Vocabulary::new(&facts.words, config.model.min_word_count, config.model.copy_share > 0.0);
        if vocabulary.ordinary() <= WordId::UNKNOWN.0 + 1 {
            let problem = "no word of the training captions is this frequent";
            return Err(Error::setting("model.min_word_count", problem, "lower it, or train on more images"));
        }
        let held_out = HeldOut::new(&config.dataset, &classes)?;
        let mut centre = vec![0.0; facts.class_vectors[0].len()];
        facts
            .class_vectors
            .iter()
            .for_each(|vector| lanes::add(&mut centre, (facts.class_vectors.len() as f32).recip(), vector));
        let untagged = Self {
            config,
            facts,
            classes,
            masked,
            held_out,
            wanted: Vec::new(),
            vocabulary,
            manual,
            tagger: None,
            centre,
        };
        Ok(Self { tagger: Tagger::new(&untagged), ..untagged })
    }

    fn draw_masked(&self) -> Result<Vec<ClassId>> {
        let survey = &self.facts.survey;
        let share = |class: ClassId| survey.mentions[class.0] as f64 / survey.captions as f64;
        let fits = |&class: &ClassId| {
            self.is_seen(class)
                && self.classes[class].boxed
                && (LEAST_MASKED_SHARE..=MOST_MASKED_SHARE).contains(&share(class))
        };
        let mut candidates: Vec<ClassId> = self.classes.ids().filter(fits).collect();
        let wanted = self.config.model.masked_classes;
        if candidates.len() < wanted {
            let problem = format!(
                "only {} classes have boxes and are named by {}% to {}% of the training captions",
                candidates.len(),
                100.0 * LEAST_MASKED_SHARE,
                100.0 * MOST_MASKED_SHARE,
            );
            return Err(Error::setting("model.masked_classes", problem, "lower it"));
        }
        candidates.sort_by_cached_key(|&class| seeded_rank(self.config.train.seed, &self.classes[class].name));
        candidates.truncate(wanted);
        candidates.sort();
        Ok(candidates)
    }

    /// The vector of the class's name, centred and at unit length.
    pub(crate) fn name_vector(&self, class: ClassId) -> Vec<f32> {
        let centred =
            Vec::from_iter(self.facts.class_vectors[class.0].iter().zip(&self.centre).map(|(x, mean)| x - mean));
        let length = lanes::dot(&centred, &centred).sqrt() + 1e-6;
        centred.into_iter().map(|x| x / length).collect()
    }

    /// One of the objects that a caption names, to be copied. Rarer classes are more like novel ones, and are preferred.
    pub(crate) fn draw_mention(&self, tokens: &[String], rng: &mut ChaCha8Rng) -> Option<(ClassId, Range<usize>)> {
        let mut mentions = self.classes.mentions(&tokens[..tokens.len().min(self.config.model.max_words)]);
        mentions.retain(|(class, _)| !self.classes[*class].spoken.is_empty());
        let weight = |(class, _): &(ClassId, _)| (1.0 + self.facts.survey.mentions[class.0] as f64).sqrt().recip();
        mentions.choose_weighted(rng, weight).ok().cloned()
    }

    /// The extra node's label when no novel object is named. It follows the real classes.
    pub(crate) fn none(&self) -> ClassId {
        ClassId(self.facts.classes.len())
    }

    /// Whether training captions name `class` often enough to learn it.
    pub(crate) fn is_seen(&self, class: ClassId) -> bool {
        self.facts.survey.mentions[class.0] >= self.config.model.min_word_count && !self.held_out.hides(class)
    }

    /// Whether the trained template generator can name `class` by itself.
    pub fn is_known(&self, class: ClassId) -> bool {
        self.is_seen(class) && !(self.config.model.masked_words == MaskedWords::StandIn && self.masked.contains(&class))
    }

    /// The words of the `count` known classes nearest to `class`. Only one-word names serve,
    /// since the last word of "hot dog" says little about it.
    pub(crate) fn nearest_words(&self, class: ClassId, plural: bool, count: usize) -> Vec<WordId> {
        let vectors = &self.facts.class_vectors;
        let scored = |other: ClassId| {
            let name = self.classes[other].spoken.iter().find(|name| self.vocabulary.find(name).is_some())?;
            let word = self.vocabulary.find(&if plural { inflect::plural(name) } else { name.clone() })?;
            Some((vectors[class.0].iter().zip(&vectors[other.0]).map(|(a, b)| a * b).sum::<f32>(), word))
        };
        let others = self.classes.ids().filter(|&other| other != class && self.is_known(other));
        let mut words: Vec<(f32, WordId)> = others.filter_map(scored).collect();
        words.sort_by(|a, b| b.0.total_cmp(&a.0));
        words.into_iter().take(count).map(|(_, word)| word).collect()
    }
}
