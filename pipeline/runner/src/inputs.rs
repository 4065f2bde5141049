//! Holds a command's settings to those that its inputs were built with.

use std::collections::BTreeSet;

use mcnoc_schemas::config::{flatten, lies_in};
use mcnoc_schemas::{Config, Error, Layout, Result, Split};
use toml::{Table, Value};

use crate::stages::{Program, StageSpec};
use crate::{Manifest, Run};

/// The stages whose outputs a command reads.
#[derive(Clone, Debug)]
#[must_use]
pub struct Inputs {
    stages: Vec<&'static StageSpec>,
    split: Split,
    changeable: &'static [&'static str],
}

/// The settings that a command asks for, and does not just leave to its profile.
#[derive(Default)]
pub(crate) struct Stated {
    /// The keys of its overrides.
    pub(crate) overrides: BTreeSet<String>,
    /// Whether it names another profile than the run's own.
    pub(crate) is_all: bool,
}

/// A setting whose value differs from that in a manifest.
struct Difference {
    stage: &'static str,
    key: String,
    built_with: Value,
    ours: Option<Value>,
}

impl Inputs {
    /// The inputs of the stage of that name.
    pub fn of(stage: &str) -> Self {
        let mut inputs = Self::through(stage);
        inputs.stages.retain(|earlier| earlier.name != stage);
        inputs
    }

    /// The stage of that name, and all before it.
    pub fn through(stage: &str) -> Self {
        let mut stages = StageSpec::named(stage).map(StageSpec::with_earlier).unwrap_or_default();
        stages.retain(|stage| stage.program != Program::NextStage);
        Self { stages, split: Split::Test, changeable: &[] }
    }

    /// With the evaluation of `split`.
    pub fn on(self, split: Split) -> Self {
        Self { split, ..self }
    }

    /// With `sections` of settings that an override may give other values than their manifests have.
    pub fn changing(self, sections: &'static [&'static str]) -> Self {
        Self { changeable: sections, ..self }
    }

    /// The sections of settings that its stages read.
    pub fn sections(&self) -> Vec<&'static str> {
        let sections = self.stages.iter().flat_map(|stage| stage.settings).chain(self.changeable);
        Vec::from_iter(BTreeSet::from_iter(sections.copied()))
    }

    /// The settings of `run`, with the manifests' values for all that the user did not state. A stated one that
    /// contradicts a manifest is an error.
    pub(crate) fn reconcile(&self, run: &Run, stated: &Stated) -> Result<Config> {
        let is_stated = |key: &String| stated.is_all || stated.overrides.contains(key);
        let may_change = |key: &String| stated.overrides.contains(key) && lies_in(key, self.changeable);
        let (stated, unstated): (Vec<_>, Vec<_>) =
            self.differences(run).into_iter().partition(|difference| is_stated(&difference.key));
        if let Some(Difference { stage, key, built_with, ours }) =
            stated.into_iter().find(|difference| !may_change(&difference.key))
        {
            let ours = ours.map_or_else(|| "not set".to_owned(), |value| value.to_string());
            let out = run.out.root().display();
            let problem = format!("it is {ours} here, but the stage `{stage}` in {out} was built with {built_with}");
            let remedy = format!("run `make {stage}` with this setting first, or leave it out to use what is built");
            return Err(Error::setting(&key, problem, remedy));
        }
        run.config.changed(unstated.into_iter().map(|difference| (difference.key, difference.built_with)).collect())
    }

    fn differences(&self, run: &Run) -> Vec<Difference> {
        let ours = Table::from_iter(run.config.values());
        let mut differences = Vec::new();
        for stage in &self.stages {
            let manifests = self.manifests(stage.name, run);
            let manifests = manifests.iter().filter_map(|name| Manifest::read(&run.out.manifest(name)).ok());
            let sections = manifests.flat_map(|manifest| manifest.settings);
            let table = Table::from_iter(sections.filter_map(|(key, value)| Some((key, Value::try_from(value).ok()?))));
            for (key, built_with) in flatten("", table) {
                let ours = ours.get(&key).cloned();
                let is_a_setting = stage.reads(&key) && (ours.is_some() || lies_in(&key, &["dataset.forms"]));
                if is_a_setting && !ours.as_ref().is_some_and(|ours| is_same(ours, &built_with)) {
                    differences.push(Difference { stage: stage.name, key, built_with, ours });
                }
            }
        }
        differences
    }

    /// The manifests that hold a stage's settings. One part speaks for all.
    fn manifests(&self, stage: &str, run: &Run) -> Vec<String> {
        match stage {
            "fetch" => Vec::from_iter(run.generates_sources().then(|| "demo".to_owned())),
            "features" => vec!["class-vectors".to_owned(), Layout::part(stage, 0)],
            "triplets" => vec![Layout::part(stage, 0)],
            "evaluate" => vec![format!("evaluate-{}", self.split)],
            _ => vec![stage.to_owned()],
        }
    }
}

/// A number that went through JSON may have lost its last bit.
fn is_same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Float(ours), Value::Float(theirs)) => (ours - theirs).abs() <= 1e-12 * ours.abs(),
        _ => ours == theirs,
    }
}

impl Run {
    /// This run with the settings that `inputs` were built with, where those differ.
    pub fn as_built(&self, inputs: &Inputs) -> Result<Self> {
        Ok(Self { config: inputs.reconcile(self, &Stated::default())?, ..self.clone() })
    }
}
