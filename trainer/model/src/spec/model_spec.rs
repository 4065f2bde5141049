//! The parts together.

use std::sync::Arc;

use mcnoc_language::inflect;
use mcnoc_nets::Pretrained;
use mcnoc_schemas::table::{Class, ImageFeatures, ManualEntry, Word};
use mcnoc_schemas::{ClassId, ClassTable, Error, HeldOut, Result};

use super::architecture::Architecture;
use super::classes::ClassSpace;
use super::generator::GeneratorSpec;
use super::manual::Manual;
use super::mentions::MentionModel;
use super::protocol::Protocol;
use super::roles::ClassRoles;
use super::stats::{DatasetStats, ImageError};
use super::tags::Tagger;
use crate::text::{TokenId, Tokeniser};

/// The data that a model is built from.
#[derive(Clone, Debug, PartialEq)]
pub struct Tables {
    /// What made the training features.
    pub extractor: String,
    /// The vocabulary table.
    pub words: Vec<Word>,
    /// The class table.
    pub classes: Vec<Class>,
    /// The vector of each class's name.
    pub class_vectors: Vec<Vec<f32>>,
    /// The manual.
    pub manual: Vec<ManualEntry>,
    /// Statistics of the training split.
    pub stats: DatasetStats,
    /// The language model that the architecture names, if it names one.
    pub pretrained: Option<Pretrained>,
    /// What deserves a mention, once that has been fitted.
    pub mentions: Option<MentionModel>,
}

impl Tables {
    fn check(&self) -> Result<()> {
        let Self { classes, class_vectors, stats, .. } = self;
        let width = class_vectors.first().map_or(0, Vec::len);
        if width == 0
            || class_vectors.len() != classes.len()
            || class_vectors.iter().any(|vector| vector.len() != width)
        {
            let problem = format!("each of the {} classes needs a vector, and all of one width", classes.len());
            return Err(Error::setting("class_vectors", problem, "make them all with one text tower"));
        }
        if stats.mentions.len() != classes.len()
            || self.mentions.as_ref().is_some_and(|mentions| !mentions.fits(classes.len()))
            || stats.feature_width() == 0
            || stats.feature_spread.len() != stats.feature_width()
        {
            let problem = "they count no image, or other classes than these";
            return Err(Error::setting(
                "stats",
                problem,
                "collect them over the training images, with this class table",
            ));
        }
        Ok(())
    }
}

/// All that a model is besides its weights. It holds no setting of training or decoding.
#[derive(Clone)]
pub struct ModelSpec {
    pub(crate) architecture: Architecture,
    pub(crate) protocol: Protocol,
    pub(crate) extractor: String,
    pub(crate) words: Vec<Word>,
    pub(crate) tokeniser: Arc<dyn Tokeniser>,
    pub(crate) generator: GeneratorSpec,
    pub(crate) classes: ClassSpace,
    pub(crate) roles: ClassRoles,
    pub(crate) manual: Manual,
    pub(crate) stats: DatasetStats,
    pub(crate) tagger: Option<Tagger>,
    pub(crate) mentions: Option<MentionModel>,
}

impl ModelSpec {
    /// Indexes `tables`. No class is masked yet.
    pub fn new(architecture: Architecture, protocol: Protocol, tables: Tables) -> Result<Self> {
        tables.check()?;
        let Tables { extractor, words, classes, class_vectors, manual, stats, pretrained, mentions } = tables;
        let classes = ClassSpace::new(ClassTable::new(classes), class_vectors, &stats);
        let manual = Manual::new(manual, &classes.table, architecture.weighs_by_count)?;
        let (generator, tokeniser) = GeneratorSpec::new(&architecture, pretrained, &words, &classes.table)?;
        let roles = ClassRoles::new(HeldOut::new(&protocol.settings(), &classes.table)?, &architecture, &stats);
        let tagger = (architecture.has_tags && classes.is_the_detectors).then(|| Tagger::new(&classes));
        Ok(Self {
            architecture,
            protocol,
            extractor,
            words,
            tokeniser,
            generator,
            classes,
            roles,
            manual,
            stats,
            tagger,
            mentions,
        })
    }

    /// With `count` classes, drawn from `seed`, to play the novel object in training.
    pub fn with_masked_classes(mut self, count: usize, seed: u64) -> Result<Self> {
        self.roles.draw_masked(count, seed, &self.classes.table, &self.stats)?;
        Ok(self)
    }

    /// With the held-out objects of `protocol`, of which its training captions may have named none.
    pub fn with_protocol(&self, protocol: Protocol) -> Result<Self> {
        let mut spec = Self::new(self.architecture.clone(), protocol, self.tables())?;
        if let Some(&seen) = spec.held_out().objects().iter().find(|class| self.stats.mentions[class.0] > 0) {
            let problem = format!("the checkpoint was trained on captions that name `{}`", self.classes()[seen].name);
            let remedy =
                format!("hold out only objects that it never saw: [{}]", self.protocol.held_out_objects.join(", "));
            return Err(Error::setting("dataset.held_out", problem, remedy));
        }
        spec.roles.masked.clone_from(&self.roles.masked);
        Ok(spec)
    }

    /// A copy of what it was built from.
    pub fn tables(&self) -> Tables {
        Tables {
            extractor: self.extractor.clone(),
            words: self.words.clone(),
            classes: self.classes.table.rows().to_vec(),
            class_vectors: self.classes.vectors.clone(),
            manual: self.manual.entries().to_vec(),
            stats: self.stats.clone(),
            mentions: self.mentions.clone(),
            pretrained: self.generator.pretrained().cloned(),
        }
    }

    /// Its sizes and switches.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// What its training left out.
    pub fn protocol(&self) -> &Protocol {
        &self.protocol
    }

    /// What made the training features.
    pub fn extractor(&self) -> &str {
        &self.extractor
    }

    /// The class table.
    pub fn classes(&self) -> &ClassTable {
        &self.classes.table
    }

    /// The vector of each class's name.
    pub fn class_vectors(&self) -> &[Vec<f32>] {
        &self.classes.vectors
    }

    /// The manual's triplets.
    pub fn manual(&self) -> &[ManualEntry] {
        self.manual.entries()
    }

    /// Statistics of the training split.
    pub fn stats(&self) -> &DatasetStats {
        &self.stats
    }

    /// Whether its training captions had `word` often enough to learn it.
    pub fn has_word(&self, word: &str) -> bool {
        self.words.iter().any(|row| row.word == word && row.count >= self.architecture.least_count)
    }

    /// Whether it has learned what deserves a mention.
    pub fn has_mention_model(&self) -> bool {
        self.mentions.is_some()
    }

    /// What training may not see.
    pub fn held_out(&self) -> &HeldOut {
        &self.roles.held_out
    }

    /// The classes that play the novel object in training.
    pub fn masked(&self) -> &[ClassId] {
        &self.roles.masked
    }

    /// Whether the trained template generator can name `class` by itself.
    pub fn is_known(&self, class: ClassId) -> bool {
        self.roles.is_known(class)
    }

    /// Whether the CRF may take a region for `class`. A place is only context, so it needs a triplet and a vector.
    pub(crate) fn is_label(&self, class: ClassId) -> bool {
        !self.classes().is_place(class)
            || (!self.manual.links.of(class.0).is_empty()
                && self.classes.vectors[class.0].iter().any(|&value| value != 0.0))
    }

    /// For each region of `image`, the bare detector's logit of each class. Nothing, for features without logits.
    pub fn detector_logits(&self, image: &ImageFeatures) -> Option<Vec<Vec<f32>>> {
        let logits = self.stats.check(image).ok().and_then(|()| self.classes.all_detector_logits(image))?;
        Some(logits.chunks(self.classes.len()).map(<[f32]>::to_vec).collect())
    }

    /// Whether it can learn from text without photos, which needs features that share a space with the names, and a
    /// generator that reads only those.
    pub fn takes_text(&self) -> bool {
        self.classes.is_the_detectors && !self.sees_photos()
    }

    /// Whether its generator looks at the photo itself.
    pub fn sees_photos(&self) -> bool {
        self.generator.photo_tokens().is_some()
    }

    /// The language model that its generator adapts, if any.
    pub fn pretrained(&self) -> Option<&Pretrained> {
        self.generator.pretrained()
    }

    /// Fails unless its generator can read each of `images`.
    pub(crate) fn check_for_generator(&self, images: &[&ImageFeatures]) -> Result<(), ImageError> {
        self.stats.check_all(images)?;
        let Some([count, width]) = self.generator.photo_tokens() else { return Ok(()) };
        let fits =
            |image: &ImageFeatures| image.photo_tokens.width == width && image.photo_tokens.rows().count() == count;
        images.iter().find(|image| !fits(image)).map_or(Ok(()), |image| {
            let problem =
                format!("the generator sees the photo, and its features lack {count} photo tokens of {width}");
            Err(ImageError { image_id: image.image_id, problem })
        })
    }

    /// Whether the generator was trained with the copy mechanism.
    pub(crate) fn takes_cues(&self) -> bool {
        self.architecture.copy_probability > 0.0
    }

    /// The names of the `count` known classes nearest to `class`, as tokens. Only one-word names serve,
    /// since the last word of "hot dog" says little about it.
    pub(crate) fn nearest_names(&self, class: ClassId, plural: bool, count: usize) -> Vec<Vec<TokenId>> {
        let Self { classes, tokeniser, .. } = self;
        let scored = |other: ClassId| {
            let name = classes.table[other].spoken.iter().find(|name| tokeniser.spell(name).is_some())?;
            let tokens = tokeniser.spell(&if plural { inflect::plural(name) } else { name.clone() })?;
            Some((classes.similarity(class, other), tokens))
        };
        let others = classes.table.ids().filter(|&other| other != class && self.is_known(other));
        let mut names = Vec::from_iter(others.filter_map(scored));
        names.sort_by(|a, b| b.0.total_cmp(&a.0));
        names.into_iter().take(count).map(|(_, tokens)| tokens).collect()
    }
}
