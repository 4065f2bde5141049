//! Where each output lies under `OUT`.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::io::input;
use crate::{Error, Result};

/// A part of a data set.
#[derive(
    Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, clap::ValueEnum, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    /// Fits the weights.
    Train,
    /// Chooses settings and the threshold.
    Val,
    /// Chooses nothing.
    Test,
}

impl Split {
    /// Every split.
    pub const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Train => "train",
            Self::Val => "val",
            Self::Test => "test",
        })
    }
}

/// The names of the outputs under one `OUT` folder.
#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    /// Locks, remembered hashes and unfinished work. Safe to delete when nothing runs.
    pub const STATE: &str = ".mcnoc";
    /// The folder of the stages' manifests.
    pub const MANIFESTS: &str = "manifests";
    /// Every setting of the run, as a profile.
    pub const RECORDED_SETTINGS: &str = "record/settings.toml";
    /// The profile and the `SOURCES` file that the run was started with.
    pub const RECORDED_ORIGIN: &str = "record/origin.json";
    /// The folder of what training logs as it goes.
    pub const LOGS: &str = "logs";
    /// The folder of the sweeps.
    pub const SWEEPS: &str = "sweeps";
    /// The folder of the outputs that their cells share.
    pub const STORE: &str = "store";
    /// The generated sources of the demo.
    pub const DEMO_SOURCES: &str = "demo-sources";
    /// Where each downloaded source lies, as a `SOURCES` file.
    pub const FETCHED: &str = ".mcnoc/fetched.toml";
    /// The hashes of the downloaded sources.
    pub const SOURCES_LOCK: &str = "sources.lock";
    /// A parser that `make parser` fitted.
    pub const PARSER: &str = "parser/english.parser";
    /// The neural parser that `make parser` fitted.
    pub const NEURAL_PARSER: &str = "parser/english.safetensors";
    /// The scores of the neural parser on the dev sets.
    pub const NEURAL_PARSER_SCORES: &str = "parser/neural-scores.json";
    /// The scores of the linear parser on the dev sets.
    pub const PARSER_SCORES: &str = "parser/scores.json";
    /// The class table.
    pub const CLASSES: &str = "classes.parquet";
    /// The class-name vectors.
    pub const CLASS_VECTORS: &str = "class-vectors.parquet";
    /// The folder of sentence tables.
    pub const CORPUS: &str = "corpus";
    /// The damaged records of the text sources.
    pub const REJECTS: &str = "corpus-rejects.jsonl";
    /// Wiktionary's definitions of nouns, as sentences whose origin is the headword.
    pub const DEFINITIONS: &str = "definitions.parquet";
    /// The triplets of those that define a class.
    pub const DEFINITION_TRIPLETS: &str = "definition-triplets.parquet";
    /// Each triplet of the user's own text, and whether the manual has it.
    pub const DOMAIN_REPORT: &str = "domain-report.csv";
    /// The folder of triplet tables.
    pub const TRIPLETS: &str = "triplets";
    /// How often each source says each triplet between two classes.
    pub const TRIPLET_COUNTS: &str = "triplet-counts.parquet";
    /// The user's changes to the manual.
    pub const MANUAL_EDITS: &str = "manual-edits.csv";
    /// The manual.
    pub const MANUAL: &str = "manual.parquet";
    /// The folder of checked feature tables.
    pub const FEATURES: &str = "features";
    /// The vocabulary.
    pub const VOCABULARY: &str = "shards/vocabulary.parquet";
    /// For each class, the number of training images that show it.
    pub const SIGHTINGS: &str = "shards/sightings.json";
    /// The folder of tables of text without photos.
    pub const TEXT: &str = "shards/text";
    /// The damaged records of its sources.
    pub const TEXT_REJECTS: &str = "shards/text-rejects.jsonl";
    /// The trained template generator.
    pub const TEMPLATE: &str = "run/template.safetensors";
    /// Its losses.
    pub const TEMPLATE_LOSSES: &str = "run/template-losses.jsonl";
    /// The page about a run or a sweep.
    pub const REPORT: &str = "report.html";
    /// The trained model.
    pub const CHECKPOINT: &str = "run/checkpoint.safetensors";
    /// The three losses at each step.
    pub const LOSSES: &str = "run/losses.jsonl";
    /// The captions of nocaps test, as its scoring server takes them.
    pub const SUBMISSION: &str = "run/nocaps-submission.json";
    /// The threshold chosen on val.
    pub const CALIBRATION: &str = "run/calibration.json";
    /// The folder of the evaluations of checkpoints and manuals that took the place of the run's own.
    pub const SUBSTITUTES: &str = "substitutes";

    /// The layout under `root`.
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    /// The `OUT` folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path of `name`, which may not exist yet.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// The path of `name`, or an error that says which make target writes it.
    pub fn existing(&self, name: &str, target: &str) -> Result<PathBuf> {
        let path = self.path(name);
        if path.exists() {
            return Ok(path);
        }
        let remedy = format!("run `make {target}` with the same PROFILE, SOURCES and OUT");
        Err(Error::input(&path, "this has not been built", remedy))
    }

    /// The manifest of `stage`.
    pub fn manifest(&self, stage: &str) -> PathBuf {
        self.path(Self::MANIFESTS).join(format!("{stage}.json"))
    }

    /// The name of part `index` of a stage or folder.
    pub fn part(folder: &str, index: usize) -> String {
        format!("{folder}/part-{index:05}")
    }

    /// The table that holds part `index` of `folder`.
    pub fn part_file(folder: &str, index: usize) -> String {
        Self::part(folder, index) + ".parquet"
    }

    /// The Parquet files in a folder, in order of name, or the one file named.
    pub fn tables(path: &Path) -> Result<Vec<PathBuf>> {
        let mut files = input::files(path)?;
        files.retain(|file| file == path || file.extension().is_some_and(|end| end == "parquet"));
        if files.is_empty() {
            return Err(Error::input(path, "the folder holds no .parquet file", "name the folder of the tables"));
        }
        Ok(files)
    }

    /// The folder of a split's shards.
    pub fn shards(split: Split) -> String {
        format!("shards/{split}")
    }

    /// A split's captions, in COCO's results format.
    pub fn predictions(split: Split) -> String {
        format!("run/predictions-{split}.json")
    }

    /// A split's scores.
    pub fn metrics(split: Split) -> String {
        format!("run/metrics-{split}.json")
    }

    /// For each of a split's images, how many of its regions were named rightly.
    pub fn regions(split: Split) -> String {
        format!("run/regions-{split}.jsonl")
    }

    /// The template, object and triplets behind each of a split's captions.
    pub fn explanations(split: Split) -> String {
        format!("run/explanations-{split}.jsonl")
    }
}
