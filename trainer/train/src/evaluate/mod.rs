//! The `evaluate` stage: from a checkpoint and a split to captions and scores.

mod captioning;
mod journal;
mod regions;
mod reliability;
mod scoring;
mod subject;
mod threshold;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_compute::Device;
use mcnoc_metrics::{MeteorData, Report};
use mcnoc_model::borne_out;
use mcnoc_runner::{Counts, Outcome, Run, Stage};
use mcnoc_schemas::config::{DatasetKind, DecodeSettings, Method};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::coco::Caption;
use mcnoc_schemas::{Error, Layout, Role, Split};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use crate::shards::Shards;
use captioning::Captioning;
pub use reliability::ConfidenceGroup;
use scoring::{meteor_data, named_statistics};
use subject::{Subject, require_current_model};
use threshold::Thresholds;

pub use regions::RegionAccuracy;
pub use scoring::{Scored, statistics};
pub(crate) use scoring::{item, scorer};

/// The layout of `run/metrics-SPLIT.json`: the keys of `mcnoc score --json`, and some more.
#[derive(Deserialize, Serialize)]
pub struct Metrics {
    /// Whether the data is the demo's, whose scores are not results.
    pub synthetic: bool,
    /// The score that a novel object needed.
    pub threshold: f64,
    /// On val, the threshold of each fold, which the other folds chose. They take the place of `threshold`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fold_thresholds: Vec<f64>,
    /// The SHA-256 of the checkpoint that was scored.
    #[serde(default)]
    pub checkpoint: Option<String>,
    /// The captions' scores.
    #[serde(flatten)]
    pub report: Report,
    /// The CRF's.
    pub region_accuracy: RegionAccuracy,
    /// How well the captions' confidence predicts what the references bear out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reliability: Vec<ConfidenceGroup>,
    /// Every figure again, under its name in sweeps and comparisons.
    #[serde(default)]
    pub figures: BTreeMap<String, f64>,
}

/// The splits that a run ends by captioning. The first is the one that it is scored on.
pub fn default_splits(run: &Run) -> &'static [Split] {
    match (run.config.dataset.kind, run.config.dataset.test) {
        (DatasetKind::Split, _) => &[Split::Test],
        (DatasetKind::Nocaps, false) => &[Split::Val],
        (DatasetKind::Nocaps, true) => &[Split::Val, Split::Test],
    }
}

/// The references of nocaps test are private, so its captions go to a scoring server.
fn is_submitted(run: &Run, split: Split) -> bool {
    run.config.dataset.kind == DatasetKind::Nocaps && split == Split::Test
}

/// What to evaluate, and where.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The images to caption.
    pub split: Split,
    /// Where to compute.
    pub device: Device,
    /// Another run's checkpoint, in place of this one's.
    pub checkpoint: Option<PathBuf>,
    /// Another manual, as CSV, TSV or Parquet, in place of the one that the model was trained with.
    pub manual: Option<PathBuf>,
    /// The folder for the results of another checkpoint or manual, in place of one in `OUT/substitutes`.
    pub output: Option<PathBuf>,
    /// Whether the user named `decode.method`. If not, a model without the copy mechanism takes `constrained`.
    pub names_method: bool,
}

impl Evaluation {
    /// An evaluation of the run's own model.
    pub fn new(split: Split, device: Device) -> Self {
        Self { split, device, checkpoint: None, manual: None, output: None, names_method: false }
    }
}

/// Fails unless the scores of `split` are those of the run's checkpoint, and that is of the run's shards and manual.
pub fn require_current_scores(run: &Run, split: Split) -> mcnoc_schemas::Result<()> {
    run.out.existing(&Layout::metrics(split), "evaluate")?;
    require_current_model(run, true)?;
    let inputs = [("checkpoint", Layout::CHECKPOINT), ("shards", &Layout::shards(split))];
    run.require_current(&format!("evaluate-{split}"), &format!("mcnoc evaluate --split {split}"), &inputs)
}

/// The run's, with a method that the subject was trained for.
fn decode_settings(run: &Run, evaluation: &Evaluation, subject: &Subject) -> Result<DecodeSettings> {
    let mut settings = run.config.decode.clone();
    let spec = subject.stored_spec()?;
    if settings.method == Method::Copy && !evaluation.names_method && spec.usual_method() != Method::Copy {
        settings.method = spec.usual_method();
        let name = serde_json::json!(settings.method);
        warn!("evaluate: no method is named, and the model has no copy mechanism, so decode.method is {name}");
    }
    spec.check_method(settings.method)?;
    let has_untrained_positions = evaluation.checkpoint.is_none() && run.config.train.position_weight == 0.0;
    if has_untrained_positions && matches!(settings.method, Method::Replace | Method::Reconstruct) {
        let problem = "train.position_weight is 0, so the position attention is untrained";
        return Err(Error::setting("decode.method", problem, "choose `constrained`, or raise that weight").into());
    }
    Ok(settings)
}

/// Chooses the threshold on val, and writes the predictions, metrics and explanations of a split into `run/`.
/// If it is stopped, the next call goes on after the last batch that it finished.
/// The results of another checkpoint or manual go into a folder of their own, and never replace the run's.
pub fn evaluate(run: &Run, evaluation: Evaluation) -> Result<()> {
    let split = evaluation.split;
    let subject = Subject::new(run, &evaluation)?;
    let mut run = run.clone();
    run.config.decode = decode_settings(&run, &evaluation, &subject)?;
    let run = &run;
    let folder = evaluation.output.clone().map_or_else(|| subject.results_folder(run), Ok)?;
    if subject.is_a_substitute && folder.join(Layout::CHECKPOINT).exists() {
        return Err(
            Error::input(&folder, "it holds a run, whose own scores would be lost", "name another folder").into()
        );
    }
    let thresholds = Thresholds::of(run, &subject, split, &folder)?;
    let meteor = meteor_data(run)?;
    let shards = Shards::folder(&run.out, split)?;
    let scores = if is_submitted(run, split) { Layout::SUBMISSION.to_owned() } else { Layout::metrics(split) };
    let outputs = [Layout::predictions(split), scores, Layout::regions(split), Layout::explanations(split)];
    let stage_in = |root: &Path| {
        let stage = subject
            .read_by(Stage::new(root, &format!("evaluate-{split}"), 8))
            .input("shards", &shards)
            .setting("reason", &run.config.reason)
            .setting("decode", &run.config.decode)
            .setting("threshold", &thresholds.whole)
            .setting("fold_thresholds", &thresholds.by_fold)
            .optional_input(Role::MeteorJar, meteor.as_ref().map(|data| &*data.jar))
            .optional_input(Role::MeteorParaphrases, meteor.as_ref().map(|data| &*data.paraphrases));
        outputs.iter().fold(stage, |stage, name| stage.output(name))
    };
    let stage = stage_in(&folder);
    let outcome = stage.run(|staging, counts| {
        caption_split(run, split, &subject, &thresholds, meteor.clone(), [staging, &stage.state_file()?], counts)
    })?;
    if outcome == Outcome::Built {
        _ = std::fs::remove_file(stage.state_file()?);
    }
    if !subject.is_a_substitute {
        return Ok(());
    }
    info!("evaluate-{split}: the results are in {}", folder.join(&outputs[1]).display());
    // A run without a model of its own has no scores to lose, and is there to judge others.
    if evaluation.output.is_none() && !run.out.path(Layout::CHECKPOINT).exists() {
        stage_in(run.out.root()).run(|staging, counts| {
            counts.keep("files copied", outputs.len());
            let copy = |name: &String| std::fs::copy(folder.join(name), staging.join(name)).map(drop);
            outputs.iter().try_for_each(copy).map_err(|cause| Error::writing(run.out.root(), cause))
        })?;
    }
    Ok(())
}

fn caption_split(
    run: &Run,
    split: Split,
    subject: &Subject,
    thresholds: &Thresholds,
    meteor: Option<MeteorData>,
    [staging, journal]: [&Path; 2],
    counts: &mut Counts,
) -> Result<()> {
    let Run { out, config, .. } = run;
    let shards = Shards::open(out, split)?;
    let (decoder, photo_scorer) = subject.load(&shards)?;
    let spec = decoder.spec();
    let captioning = Captioning { decoder: &decoder, photo_scorer: &photo_scorer, thresholds, config };
    let (outcomes, annotations): (Vec<_>, Vec<_>) = captioning.of_split(&shards, split, journal)?.into_iter().unzip();
    let (captions, regions): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
    output::write_json_lines(&staging.join(Layout::regions(split)), &regions)?;
    let results =
        Vec::from_iter(captions.iter().map(|ours| Caption { image_id: ours.image_id, caption: ours.caption.clone() }));
    if is_submitted(run, split) {
        output::write_json(&staging.join(Layout::SUBMISSION), &results)?;
    } else {
        let judged = captions
            .iter()
            .zip(&annotations)
            .filter_map(|(ours, said)| ours.confidence.zip(borne_out(&ours.caption, &said.captions)));
        let reliability = reliability::reliability(judged.collect());
        let items = Vec::from_iter(results.iter().zip(annotations).map(|(ours, said)| item(&ours.caption, said)));
        let scorer = scorer(spec, meteor);
        let measured = scorer.measure(&items)?;
        let mut report = Report::new(measured.scores(), &scorer);
        if config.dataset.synthetic {
            report.unavailable.values_mut().for_each(|remedy| *remedy = "the demo does without them".to_owned());
        }
        if let Some(manual) = &subject.manual {
            report.warnings.push(format!("{} took the place of the model's own manual", manual.display()));
        }
        if let Some(name) = spec.architecture().language_model()
            && !spec.architecture().has_random_weights()
            && !spec.held_out().objects().is_empty()
        {
            report.warnings.push(format!("{name} has read the held-out objects' names in its pretraining"));
        }
        let metrics = Metrics {
            synthetic: spec.protocol().is_synthetic(),
            threshold: thresholds.whole,
            fold_thresholds: thresholds.by_fold.clone(),
            checkpoint: Some(subject.hash.clone()),
            report,
            region_accuracy: RegionAccuracy::new(&regions),
            reliability,
            figures: named_statistics(&measured, &regions)
                .into_iter()
                .map(|(name, statistic)| (name, statistic.value()))
                .collect(),
        };
        output::write_json(&staging.join(Layout::metrics(split)), &metrics)?;
    }
    counts.keep("images", captions.len());
    counts.keep("novel objects named", captions.iter().filter(|ours| ours.position.is_some()).count());
    output::write_json(&staging.join(Layout::predictions(split)), &results)?;
    Ok(output::write_json_lines(&staging.join(Layout::explanations(split)), captions)?)
}
