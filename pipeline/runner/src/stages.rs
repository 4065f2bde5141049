//! The one table of stages. `mcnoc plan` and the sweeps follow it, and a test holds `pipeline.mk` to it.

use mcnoc_schemas::config::lies_in;
use mcnoc_schemas::{Config, Result};

/// What runs a stage.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Program {
    /// The binary `mcnoc-NAME`.
    StageBinary,
    /// The command `mcnoc NAME`.
    Command,
    /// The command of the stage that needs it. It is no make target.
    NextStage,
}

/// What a stage asks of a machine.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// Whether it takes `--device`, and so may use a GPU.
    pub device: bool,
    /// Whether a sweep keeps it on the CPU all the same, since its job also downloads and should hold no GPU.
    pub sweeps_on_the_cpu: bool,
    /// Whether a sweep may divide it among jobs, with `--shard`.
    pub divides: bool,
    /// The cores that its job asks a scheduler for.
    pub cores: usize,
    /// The memory that its job asks for, with room for features of 36 × 2,048 and a model of the paper's size.
    pub megabytes: usize,
}

impl Resources {
    /// Whether a sweep gives it a device.
    pub fn takes_a_sweeps_device(&self) -> bool {
        self.device && !self.sweeps_on_the_cpu
    }
}

/// A row of [`STAGES`].
#[derive(Debug)]
pub struct StageSpec {
    /// Its make target, and its command.
    pub name: &'static str,
    /// The stages whose outputs it reads.
    pub needs: &'static [&'static str],
    /// The sections of settings that it reads, besides those of the stages before it.
    pub settings: &'static [&'static str],
    /// The keys in those that do not change its outputs.
    pub ignores: &'static [&'static str],
    /// What runs it.
    pub program: Program,
    /// The job of a sweep that it is a part of. Short stages share one.
    pub job: &'static str,
    /// What it asks of a machine.
    pub resources: Resources,
}

const HOST: Resources =
    Resources { device: false, sweeps_on_the_cpu: false, divides: false, cores: 4, megabytes: 4000 };
const DEVICE: Resources = Resources { device: true, cores: 8, megabytes: 12_000, ..HOST };
const DATA_STAGE: StageSpec = StageSpec {
    name: "",
    needs: &[],
    settings: &[],
    ignores: &[],
    program: Program::StageBinary,
    job: "text",
    resources: HOST,
};

/// Every stage, after those that it needs.
pub const STAGES: &[StageSpec] = &[
    StageSpec { name: "fetch", settings: &["dataset", "captions", "demo", "downloads", "fetch"], ..DATA_STAGE },
    StageSpec { name: "classes", needs: &["fetch"], settings: &["classes"], ..DATA_STAGE },
    StageSpec {
        name: "features",
        needs: &["classes"],
        settings: &["features", "detector.name_blur", "generator.model"],
        job: "features",
        resources: Resources { divides: true, ..DEVICE },
        ..DATA_STAGE
    },
    StageSpec {
        name: "shards",
        needs: &["features"],
        settings: &["dataset", "detector.noise", "shards", "text"],
        ignores: &["text.batch"],
        job: "shards",
        ..DATA_STAGE
    },
    StageSpec { name: "corpus", needs: &["fetch"], settings: &["corpus"], ..DATA_STAGE },
    StageSpec {
        name: "triplets",
        needs: &["classes", "corpus"],
        settings: &["parser"],
        resources: Resources { device: true, sweeps_on_the_cpu: true, ..HOST },
        ..DATA_STAGE
    },
    StageSpec {
        name: "template",
        needs: &["shards"],
        settings: &["text", "model", "generator", "train", "accumulation"],
        ignores: &[
            "train.checkpoint_steps",
            "train.reasoning",
            "train.reasoning_weight",
            "train.position_weight",
            "train.reasoning_epochs",
            "train.detector_labels",
            "train.follow_manual",
        ],
        program: Program::NextStage,
        job: "template",
        resources: DEVICE,
    },
    StageSpec {
        name: "manual",
        needs: &["classes", "triplets"],
        settings: &["manual", "recipe", "sample"],
        job: "train",
        ..DATA_STAGE
    },
    StageSpec {
        name: "train",
        needs: &["template", "manual"],
        settings: &["text", "model", "generator", "objects", "train", "accumulation", "monitor"],
        ignores: &["train.checkpoint_steps", "monitor"],
        program: Program::Command,
        job: "train",
        resources: DEVICE,
    },
    StageSpec {
        name: "evaluate",
        needs: &["train"],
        settings: &["reason", "decode"],
        ignores: &[],
        program: Program::Command,
        job: "evaluate",
        resources: DEVICE,
    },
    StageSpec { name: "report", needs: &["evaluate"], program: Program::Command, job: "report", ..DATA_STAGE },
];

impl StageSpec {
    /// The stage of that name.
    pub fn named(name: &str) -> Option<&'static Self> {
        STAGES.iter().find(|stage| stage.name == name)
    }

    /// The stages that make has a target for.
    pub fn targets() -> impl Iterator<Item = &'static Self> {
        STAGES.iter().filter(|stage| stage.program != Program::NextStage)
    }

    fn needed(&self) -> impl Iterator<Item = &'static Self> {
        self.needs.iter().filter_map(|name| Self::named(name))
    }

    /// The make targets whose outputs its own target reads.
    pub fn prerequisites(&self) -> Vec<&'static str> {
        let targets =
            |stage: &Self| if stage.program == Program::NextStage { stage.prerequisites() } else { vec![stage.name] };
        self.needed().flat_map(targets).collect()
    }

    /// Itself and all that must run before it, in the order of [`STAGES`].
    pub fn with_earlier(&self) -> Vec<&'static Self> {
        STAGES.iter().filter(|stage| self.rests_on(stage)).collect()
    }

    fn rests_on(&self, other: &Self) -> bool {
        self.name == other.name || self.needed().any(|stage| stage.rests_on(other))
    }

    /// The defaults, with the values in `config` of only those settings that can change its outputs.
    pub fn settings_of(&self, config: &Config) -> Result<Config> {
        Config::defaults()?.changed(config.values().into_iter().filter(|(key, _)| self.reads(key)).collect())
    }

    /// Whether the setting of that dotted key can change its outputs.
    pub fn reads(&self, key: &str) -> bool {
        lies_in(key, self.settings) && !lies_in(key, self.ignores)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_follows_its_needs_and_each_setting_has_a_stage() {
        for (index, stage) in STAGES.iter().enumerate() {
            assert!(stage.needs.iter().all(|&name| STAGES[..index].iter().any(|earlier| earlier.name == name)));
        }
        for (key, _) in Config::defaults().unwrap().values() {
            assert!(STAGES.iter().any(|stage| lies_in(&key, stage.settings)), "no stage reads {key}");
        }
    }

    #[test]
    fn a_stage_sees_only_its_own_settings() {
        let overrides = "train.epochs=3 train.reasoning_epochs=9 train.reasoning.learning_rate=0.5 decode.beam=2";
        let config = Config::overridden(&[overrides.into()]).unwrap();
        let seen = StageSpec::named("template").unwrap().settings_of(&config).unwrap();
        assert_eq!(seen, Config::overridden(&["train.epochs=3".into()]).unwrap());
    }
}
