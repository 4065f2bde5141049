//! A model on the host, and the move of its weights into one with other words, classes or relations.

use std::sync::Arc;

use burn::prelude::*;
use mcnoc_compute::{Cpu, MatmulPrecision};

use crate::generator::with_generator;
use crate::mcnoc::{McNoc, NewGenerator};
use crate::spec::{MentionModel, ModelSpec};
use crate::text::TokenId;
use mcnoc_compute::training::weights::{self, Weights, WeightsError};

/// The names of the tensors that have a slice for each relation start with this.
const RELATION_WEIGHTS: &str = "reasoning.crf.geometry_output.";

/// A spec, and weights that fit it.
#[derive(Clone)]
pub struct Model {
    pub(crate) spec: Arc<ModelSpec>,
    pub(crate) weights: Weights,
}

impl Model {
    /// With initial weights drawn from `seed`.
    pub fn untrained(spec: ModelSpec, seed: u64) -> Self {
        Self { weights: initial_weights(&spec, seed), spec: Arc::new(spec) }
    }

    /// It takes its own tensors out of `weights`, and leaves any others.
    pub fn from_weights(spec: Arc<ModelSpec>, weights: &mut Weights) -> Result<Self, WeightsError> {
        let expected = initial_weights(&spec, 0);
        let problems = Vec::from_iter(
            expected.iter().filter_map(|(name, array)| weights::find(weights, name, &array.shape).err()),
        );
        if !problems.is_empty() {
            return Err(WeightsError(problems));
        }
        Ok(Self { spec, weights: weights.extract_if(.., |name, _| expected.contains_key(name)).collect() })
    }

    /// All that it is besides its weights.
    pub fn spec(&self) -> &Arc<ModelSpec> {
        &self.spec
    }

    /// Its tensors.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }

    /// With `mentions`, which must have been fitted for it, to score its objects.
    #[must_use]
    pub fn with_mentions(mut self, mentions: MentionModel) -> Self {
        Arc::make_mut(&mut self.spec).mentions = Some(mentions);
        self
    }

    /// A model of `spec` with these weights. Tokens, relations and classes go by name, and a new one gets its
    /// initial value, drawn from `seed`. Any other difference is an error.
    pub fn transferred(&self, spec: ModelSpec, seed: u64) -> Result<Self, WeightsError> {
        let mut model = Self::untrained(spec, seed);
        transfer(&self.weights, &self.spec, &mut model.weights, &model.spec)?;
        Ok(model)
    }

    /// A model of `spec` with these weights, for captioning. A relation that it was not trained on [acts as its nearest](ModelSpec::stand_in_relations).
    pub fn adapted(&self, spec: ModelSpec) -> Result<Self, WeightsError> {
        let mut model = self.transferred(spec, 0)?;
        let stand_ins = self.spec.stand_in_relations(model.spec.manual());
        for (name, array) in model.weights.iter_mut().filter(|(name, _)| name.starts_with(RELATION_WEIGHTS)) {
            let axes = named_axis(name, &model.spec).zip(named_axis(name, &self.spec));
            if let Some((((axis, names), (_, old_names)), old)) = axes.zip(self.weights.get(name)) {
                let acting = Vec::from_iter(
                    names.iter().map(|&relation| stand_ins.get(relation).copied().flatten().unwrap_or(relation)),
                );
                array.take_named(axis, &acting, old, &old_names);
            }
        }
        Ok(model)
    }

    /// `generator` must be that of its spec.
    pub(crate) fn upload<B: Backend, G>(
        &self,
        generator: impl NewGenerator<B, G>,
        precision: MatmulPrecision,
        device: &B::Device,
    ) -> McNoc<B, G>
    where
        McNoc<B, G>: Module<B>,
    {
        weights::write(McNoc::untrained(generator, &self.spec, 0, precision, device), &self.weights)
    }
}

fn initial_weights(spec: &ModelSpec, seed: u64) -> Weights {
    let precision = MatmulPrecision::F32;
    let device = &Default::default();
    with_generator!(spec, new => weights::read(&McNoc::<Cpu, _>::untrained(new, spec, seed, precision, device)))
}

/// Fills each of `new` from `old`. One that does not fit stays as it is, and is reported.
pub(crate) fn transfer(
    old: &Weights,
    old_spec: &ModelSpec,
    new: &mut Weights,
    spec: &ModelSpec,
) -> Result<(), WeightsError> {
    let mut problems = Vec::new();
    for (name, array) in new {
        let copied = match (named_axis(name, spec), named_axis(name, old_spec)) {
            (Some((axis, names)), Some((_, old_names))) => {
                let mut old_shape = array.shape.clone();
                old_shape[axis] = old_names.len().max(1);
                weights::find(old, name, &old_shape).map(|old| array.take_named(axis, &names, old, &old_names))
            }
            _ => weights::find(old, name, &array.shape).map(|old| array.clone_from(old)),
        };
        problems.extend(copied.err());
    }
    if problems.is_empty() { Ok(()) } else { Err(WeightsError(problems)) }
}

/// For a tensor with a slice for each token, relation or class: the axis, and the slices' names.
fn named_axis<'a>(tensor: &str, spec: &'a ModelSpec) -> Option<(usize, Vec<&'a str>)> {
    let output_axis = usize::from(tensor.ends_with(".weight"));
    if matches!(tensor, "template.embedding" | "template.word_bias") {
        Some((0, (0..spec.tokeniser.len()).map(|token| spec.tokeniser.text(TokenId(token))).collect()))
    } else if tensor.starts_with(RELATION_WEIGHTS) {
        Some((output_axis, spec.manual.relations().iter().map(String::as_str).collect()))
    } else if tensor.starts_with("reasoning.crf.literal.") {
        Some((output_axis, spec.classes().rows().iter().map(|class| class.name.as_str()).chain([""]).collect()))
    } else {
        None
    }
}
