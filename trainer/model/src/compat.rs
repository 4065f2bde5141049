//! The items of release 0.1, which keep working. They name a backend, carry every setting, and panic on an image
//! that the model cannot take.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
pub use mcnoc_compute::{Cpu, Device, DeviceError, Job};
use mcnoc_compute::{MatmulPrecision, OpenDevice};
use mcnoc_schemas::config::{DecodeSettings, ReasonSettings};
use mcnoc_schemas::table::{Class, Example, ImageFeatures, ManualEntry, Word};
use mcnoc_schemas::{ClassId, ClassTable, Config, HeldOut, Result};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::decode::{Captioned, Decoder, Reasoned};
use crate::generator::UpDown;
use crate::model::{Model, transfer};
pub use crate::spec::{DatasetStats as Survey, StatsCollector as Surveyor};
use crate::spec::{ImageError, ModelSpec, Tables};
use crate::training::{Losses, Phase, PhaseTrainer, TrainingBatch};
use crate::weights::{self, Weights};

fn expect_fit<T>(result: Result<T, ImageError>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

/// [`Tables`], by their earlier names.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Facts {
    /// What made the training features.
    pub extractor: String,
    /// The vocabulary table.
    pub words: Vec<Word>,
    /// The class table.
    pub classes: Vec<Class>,
    /// The vector of each class's name.
    #[serde(skip)]
    pub class_vectors: Vec<Vec<f32>>,
    /// The manual.
    pub manual: Vec<ManualEntry>,
    /// Statistics of the training split.
    pub survey: Survey,
}

/// A [`ModelSpec`] with every setting.
pub struct Knowledge {
    /// The settings. Of a checkpoint that stores none, these are the model's own sizes and held-out objects, and
    /// else the defaults.
    pub config: Config,
    /// The tables.
    pub facts: Facts,
    /// The class table.
    pub classes: ClassTable,
    /// The classes that play the novel object in training.
    pub masked: Vec<ClassId>,
    /// What training may not see.
    pub held_out: HeldOut,
    indexed: Arc<ModelSpec>,
}

impl Knowledge {
    /// Indexes `facts`, and draws the masked classes from `train.seed`.
    pub fn new(config: Config, facts: Facts) -> Result<Self> {
        let spec = index(&config, facts)?.with_masked_classes(config.model.masked_classes, config.train.seed)?;
        Ok(Self::around(config, Arc::new(spec)))
    }

    fn around(config: Config, indexed: Arc<ModelSpec>) -> Self {
        let Tables { extractor, words, classes, class_vectors, manual, stats, .. } = indexed.tables();
        Self {
            config,
            facts: Facts { extractor, words, classes, class_vectors, manual, survey: stats },
            classes: indexed.classes().clone(),
            masked: indexed.masked().to_vec(),
            held_out: indexed.held_out().clone(),
            indexed,
        }
    }

    /// Indexed anew, with whatever the caller has changed in the public fields.
    fn reindexed(&self) -> Result<ModelSpec> {
        let mut spec = index(&self.config, self.facts.clone())?;
        spec.architecture.is_calibrated = self.indexed.architecture.is_calibrated;
        spec.architecture.names_take_place = self.indexed.architecture.names_take_place;
        spec.mentions = self.indexed.mentions.clone().filter(|mentions| mentions.fits(spec.classes.len()));
        spec.roles.masked.clone_from(&self.masked);
        spec.roles.wanted.clone_from(&self.indexed.roles.wanted);
        Ok(spec)
    }

    fn spec(&self) -> Arc<ModelSpec> {
        let is_current = self.indexed.architecture.settings(self.config.model.masked_classes) == self.config.model
            && self.indexed.masked() == self.masked
            && self.indexed.stats == self.facts.survey
            && self.indexed.class_vectors() == self.facts.class_vectors;
        if is_current { self.indexed.clone() } else { self.reindexed().map_or_else(|_| self.indexed.clone(), Arc::new) }
    }

    /// See [`ModelSpec::is_known`].
    pub fn is_known(&self, class: ClassId) -> bool {
        self.indexed.is_known(class)
    }

    /// See [`ModelSpec::with_object`].
    pub fn with_object(self, name: &str, vector: impl FnOnce() -> Vec<f32>) -> Result<Self> {
        let spec = self.reindexed()?.with_object(name, vector)?;
        Ok(Self::around(self.config, Arc::new(spec)))
    }

    /// With `entries` added to the manual, or in its place. It also returns the relations that the
    /// model was not trained on, whose triplets have no effect.
    pub fn with_manual(&self, entries: Vec<ManualEntry>, keeps_its_own: bool) -> Result<(Self, BTreeSet<String>)> {
        let unknown = self.indexed.unknown_relations(&entries);
        let entries = if keeps_its_own { [self.facts.manual.clone(), entries].concat() } else { entries };
        Ok((Self::around(self.config.clone(), Arc::new(self.reindexed()?.with_manual(entries)?)), unknown))
    }
}

fn index(config: &Config, facts: Facts) -> Result<ModelSpec> {
    let Facts { extractor, words, classes, class_vectors, manual, survey } = facts;
    let tables =
        Tables { extractor, words, classes, class_vectors, manual, stats: survey, pretrained: None, mentions: None };
    ModelSpec::new((&config.model).into(), (&config.dataset).into(), tables)
}

/// The weights of MC-NOC, as a burn module.
pub type McNoc<B> = crate::mcnoc::McNoc<B, UpDown<B>>;

impl<B: Backend> McNoc<B> {
    /// An untrained model, drawn from `train.seed`.
    pub fn new(knowledge: &Knowledge, device: &B::Device) -> Self {
        Self::untrained(UpDown::new, &knowledge.spec(), knowledge.config.train.seed, MatmulPrecision::F32, device)
    }

    /// A copy of every weight.
    pub fn weights(&self) -> Weights {
        weights::read(self)
    }

    /// See [`Model::transferred`]. A tensor that does not fit keeps its value, with a warning.
    #[must_use]
    pub fn adopt(self, knowledge: &Knowledge, weights: &Weights, old: &Knowledge) -> Self {
        let mut own = self.weights();
        adopt(&mut own, knowledge, weights, old);
        weights::write(self, &own)
    }
}

fn adopt(own: &mut Weights, knowledge: &Knowledge, weights: &Weights, old: &Knowledge) {
    if let Err(problems) = transfer(weights, &old.spec(), own, &knowledge.spec()) {
        warn!("some weights stay as they were: {problems}");
    }
}

/// A [`TrainingBatch`] that names its backend.
pub struct Batch<B: Backend>(TrainingBatch, PhantomData<B>);

impl<B: Backend> Batch<B> {
    /// `examples` are at least one, each of which a [`Surveyor`] took.
    pub fn new(examples: &[Example], knowledge: &Knowledge, phase: Phase, step: usize, _: &B::Device) -> Self {
        Self(
            expect_fit(TrainingBatch::new(examples, &[], &knowledge.spec(), &knowledge.config.train, phase, step)),
            PhantomData,
        )
    }
}

/// A [`PhaseTrainer`] that names its backend.
pub struct Trainer<'a, B: AutodiffBackend> {
    trainer: PhaseTrainer,
    device: B::Device,
    knowledge: PhantomData<&'a Knowledge>,
}

impl<'a, B: AutodiffBackend> Trainer<'a, B> {
    /// The learning rates fall to 0 over `steps`. The model is fresh, or has the weights of `start` and
    /// the knowledge that they belong to, and with them the optimisers' moments if [`state`](Self::state) made them.
    pub fn new(
        knowledge: &'a Knowledge,
        phase: Phase,
        steps: Range<usize>,
        start: Option<(&Weights, &Knowledge)>,
        device: &B::Device,
    ) -> Self {
        let settings = &knowledge.config.train;
        let mut model = Model::untrained(ModelSpec::clone(&knowledge.spec()), settings.seed);
        let mut state = &Weights::new();
        if let Some((weights, old)) = start {
            adopt(&mut model.weights, knowledge, weights, old);
            state = weights;
        }
        let trainer = PhaseTrainer::new(&model, state, settings, phase, steps, &OpenDevice::of::<B>(device));
        Self { trainer, device: device.clone(), knowledge: PhantomData }
    }

    /// See [`PhaseTrainer::step`].
    pub fn step(&mut self, step: usize, batch: &Batch<B>) {
        self.trainer.step(step, batch.0.clone());
    }

    /// See [`PhaseTrainer::take_losses`].
    pub fn losses(&mut self) -> Vec<Losses> {
        self.trainer.take_losses()
    }

    /// See [`PhaseTrainer::validation_loss`].
    pub fn judge(&self, examples: &[Example]) -> f32 {
        expect_fit(self.trainer.validation_loss(examples))
    }

    /// The weights as they stand, for inference or a checkpoint.
    pub fn model(&self) -> McNoc<B::InnerBackend> {
        self.trainer.model().upload(UpDown::new, MatmulPrecision::F32, &self.device)
    }

    /// The weights and the optimisers' moments, from which training goes on exactly.
    pub fn state(&self) -> Weights {
        self.trainer.model().weights.into_iter().chain(self.trainer.optimiser_state()).collect()
    }
}

/// A [`Decoder`] with its settings. Images must pass [`Survey::check`].
pub struct Captioning<'a, B: Backend> {
    decoder: Decoder,
    reason: &'a ReasonSettings,
    settings: &'a DecodeSettings,
    backend: PhantomData<B>,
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
        let mut fitted = Model::untrained(ModelSpec::clone(&knowledge.spec()), 0);
        adopt(&mut fitted.weights, knowledge, &model.weights(), knowledge);
        Self { decoder: Decoder::new(&fitted, &OpenDevice::of::<B>(device)), reason, settings, backend: PhantomData }
    }

    /// See [`Decoder::reason`].
    pub fn reason(&self, images: &[&ImageFeatures]) -> Vec<Reasoned> {
        expect_fit(self.decoder.reason(images, self.reason))
    }

    /// See [`Decoder::caption`].
    pub fn caption(&self, images: &[&ImageFeatures], threshold: f32) -> Vec<(Captioned, Reasoned)> {
        let decoded = expect_fit(self.decoder.caption_unchecked(images, &[], self.reason, self.settings, threshold));
        decoded.into_iter().map(|(captioned, reasoned, _)| (captioned, reasoned)).collect()
    }
}

/// [`Checkpoint`](crate::Checkpoint), for a [`Knowledge`].
pub mod checkpoint {
    use std::path::Path;

    use burn::prelude::Backend;
    use mcnoc_schemas::{Config, Error, Result};
    use serde_json::Value;

    use super::{Knowledge, McNoc};
    pub use crate::checkpoints::Storage;
    use crate::checkpoints::{Checkpoint, write_parts};
    use crate::weights::Weights;

    /// A checkpoint, on the host.
    pub struct Stored {
        /// What the model knows.
        pub knowledge: Knowledge,
        /// Its weights, and in the middle of training the optimisers' tensors too.
        pub weights: Weights,
        /// What the trainer noted: how far it got, and when the manual changed.
        pub training: Value,
    }

    /// Writes `weights` and all that they need to `path`, with every setting.
    pub fn save(
        path: &Path,
        knowledge: &Knowledge,
        weights: &Weights,
        training: Value,
        storage: Storage,
    ) -> Result<()> {
        write_parts(path, &knowledge.reindexed()?, &[weights], training, Some(knowledge.config.to_toml()), storage)
    }

    /// Reads a checkpoint onto `device`.
    pub fn load<B: Backend>(path: &Path, device: &B::Device) -> Result<(Knowledge, McNoc<B>)> {
        let stored = Stored::read(path)?;
        let model = stored.model(&stored.knowledge, device);
        Ok((stored.knowledge, model))
    }

    impl Stored {
        /// Reads a checkpoint, and refuses one from a newer release.
        pub fn read(path: &Path) -> Result<Self> {
            Self::from_bytes(path, &std::fs::read(path).map_err(|cause| Error::reading(path, &cause))?)
        }

        /// `path` names the bytes in errors.
        pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
            let refuse = |name: &str| {
                let problem = format!("its template generator is {name}, and this function knows only UpDown");
                Err(Error::input(path, problem, "read it with `Checkpoint`"))
            };
            Self::new(path, Checkpoint::from_bytes(path, bytes, refuse)?)
        }

        fn new(path: &Path, Checkpoint { model, training_tensors, notes, settings }: Checkpoint) -> Result<Self> {
            let spec = model.spec;
            let mut config = Config::from_stored(path, settings.as_deref().unwrap_or_default())?;
            config.model = spec.architecture.settings(spec.masked().len());
            config.dataset.held_out.clone_from(&spec.protocol.held_out_objects);
            config.dataset.forms.extend(spec.protocol.word_forms.clone());
            config.dataset.synthetic = spec.protocol.is_synthetic;
            let weights = model.weights.into_iter().chain(training_tensors).collect();
            Ok(Self { knowledge: Knowledge::around(config, spec), weights, training: notes })
        }

        /// Its model, for its own knowledge or for that with another manual.
        pub fn model<B: Backend>(&self, knowledge: &Knowledge, device: &B::Device) -> McNoc<B> {
            McNoc::new(knowledge, device).adopt(knowledge, &self.weights, &self.knowledge)
        }
    }
}
