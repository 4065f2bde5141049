//! The `score` command: any system's captions against references.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcnoc_metrics::{
    Format, Item, Measured, MeteorData, Objects, Report, Resampling, Row, Scorer, SpiceJar, mention_counts,
};
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::io::{Reads, input};
use mcnoc_schemas::table::captions::{self, ColumnChoice, List, References};
use mcnoc_schemas::table::coco::Instances;
use mcnoc_schemas::{ClassTable, Config, Error, ImageId, Result, first_few};
use serde::Serialize;
use tracing::{info, warn};

use crate::column_flags::ColumnFlags;

const RESAMPLES: u32 = 1000;

/// What to score, and how.
#[derive(Debug, clap::Args)]
pub struct Request {
    /// Human captions: the JSON of COCO, nocaps, Karpathy and others, JSON Lines, CSV, Parquet, a folder of lists or of .txt files, or shards
    #[arg(long, value_name = "FILE")]
    references: PathBuf,
    /// The captions to score, in COCO's results format, JSON Lines, a dict, CSV or Oscar's TSV. Only their images are scored
    #[arg(long, value_name = "FILE")]
    predictions: PathBuf,
    #[command(flatten)]
    columns: ColumnFlags,
    /// The columns of the references' captions, where --caption-column names that of the predictions
    #[arg(long, value_name = "NAME")]
    reference_column: Option<String>,
    /// Fail if an image of the references has no prediction
    #[arg(long)]
    complete: bool,
    /// Score nocaps' in-, near- and out-domain images apart too
    #[arg(long)]
    by_domain: bool,
    /// Other held-out objects than COCO's eight, or than none for nocaps, such as "dataset.held_out=[cat,kite]"
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// Take CIDEr's document frequencies from these captions, not from the images scored
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    cider_corpus: Option<PathBuf>,
    /// The `meteor` folder of pycocoevalcap [default: $MCNOC_METEOR_DATA, or what `mcnoc fetch --for meteor` got]
    #[arg(long, value_name = "DIR", help_heading = "Metrics")]
    meteor_data: Option<PathBuf>,
    /// Leave out METEOR and SPICE_native, which take most of the time
    #[arg(long, help_heading = "Metrics")]
    no_meteor: bool,
    /// Run the official SPICE too: its spice-1.0.jar
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    spice_jar: Option<PathBuf>,
    /// The Java that runs it, of a version from 8 to 14
    #[arg(long, value_name = "PROGRAM", default_value = "java", help_heading = "Metrics")]
    java: PathBuf,
    /// Stop it after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, help_heading = "Metrics")]
    spice_timeout: u64,

    /// A run's classes.parquet [default: COCO's 80 classes]
    #[arg(long, value_name = "FILE", help_heading = "Objects")]
    classes: Option<PathBuf>,
    /// What the system was trained on, which tells the out-domain classes: captions, or a run's shards/train
    #[arg(long, value_name = "PATH", help_heading = "Objects")]
    training_captions: Option<PathBuf>,
    /// COCO's instance boxes, so that an object that no reference names is not taken for a hallucination
    #[arg(long, value_name = "FILE", help_heading = "Objects")]
    instances: Option<PathBuf>,

    /// Add 95% confidence intervals, from this many resamples of the images [default if bare: 1000]
    #[arg(long, value_name = "N", num_args = 0..=1, help_heading = "Uncertainty")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    bootstrap: Option<Option<u32>>,
    /// Another system's captions of the same images, for a paired test
    #[arg(long, value_name = "FILE", help_heading = "Uncertainty")]
    against: Option<PathBuf>,
    /// Seeds the resamples
    #[arg(long, default_value_t = 0, help_heading = "Uncertainty")]
    seed: u64,

    /// How to print the scores
    #[arg(long, default_value = "table", help_heading = "Output")]
    format: Format,
    /// Short for --format json
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    json: bool,
    /// Write each image's scores to this file: CSV or TSV by its ending, or else JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    per_image: Option<PathBuf>,
}

type Predictions = BTreeMap<ImageId, String>;

/// Prints the scores, and on standard error whatever qualifies them.
pub fn run(request: &Request) -> Result<()> {
    let report = report(request)?;
    for note in report.notes() {
        match note.strip_prefix("warning: ") {
            Some(warning) => warn!("{warning}"),
            None => info!("{note}"),
        }
    }
    output::print(report.render(if request.json { Format::Json } else { request.format }))
}

fn report(request: &Request) -> Result<Report> {
    let reads = Reads::watch();
    Config::require_within(&request.set, &["dataset.held_out", "dataset.forms", "captions"], "score")?;
    let choice = request.columns.choice(&request.set)?;
    let predictions = captions::Predictions::read(&request.predictions, &choice)?;
    let references = request.references(&choice, &predictions)?;
    let scorer = request.scorer(&references.list)?;
    let predictions = predictions.joined(&references, &request.references)?;
    let referenced = references.list.values().filter(|image| !image.captions.is_empty()).count();
    let read_others = |path: &Path| {
        let theirs = captions::Predictions::read(path, &choice)?.joined(&references, &request.references)?;
        require_paired(path, theirs, &predictions, &references.list)
    };
    let others = request.against.as_deref().map(read_others).transpose()?;
    let labels = Vec::from_iter(predictions.keys().map(|id| references.list[id].label(*id)));
    let (mut items, warning) = request.items(references.list, &predictions, &scorer)?;
    let measured = scorer.measure(&items)?;
    let mut report = Report::new(measured.scores(), &scorer);
    report.scores.referenced_images = Some(referenced).filter(|&referenced| referenced > items.len());
    report.warnings.extend(warning.into_iter().chain(blank_references(&items, &labels)));
    if request.no_meteor {
        report.unavailable.values_mut().for_each(|remedy| *remedy = "leave out --no-meteor".to_owned());
    }
    if request.training_captions.is_none() {
        report.unavailable.insert("out-domain objects".to_owned(), "give --classes and --training-captions".to_owned());
    }
    if let Some(path) = &request.per_image {
        reads.refuse_to_replace(path)?;
        write_per_image(path, &predictions, &labels, &measured)?;
    }
    if request.bootstrap.is_some() || others.is_some() {
        let resampling =
            Resampling::new(items.len(), request.bootstrap.flatten().unwrap_or(RESAMPLES) as usize, request.seed);
        report.intervals = request.bootstrap.map(|_| measured.intervals(&resampling));
        if let Some(others) = others {
            items.iter_mut().zip(others.into_values()).for_each(|(item, other)| item.prediction = other);
            report.against = Some(measured.against(&scorer.measure(&items)?, &resampling));
        }
    }
    Ok(report)
}

impl Request {
    /// A column of captions that the predictions have is theirs. The references take it only if they have no other,
    /// and are another file.
    fn references(&self, choice: &ColumnChoice, predictions: &captions::Predictions) -> Result<References> {
        let named = ColumnChoice::new("", self.reference_column.as_deref().unwrap_or_default());
        let read = |captions: &[String]| {
            References::read(
                &self.references,
                &ColumnChoice { image: choice.image.clone(), captions: captions.to_vec() },
            )
        };
        let is_another_file = self.references.canonicalize().ok() != self.predictions.canonicalize().ok();
        let references = if !named.captions.is_empty() {
            read(&named.captions)
        } else if choice.captions_among(&predictions.columns).is_empty() {
            read(&choice.captions)
        } else {
            read(&[]).or_else(|error| if is_another_file { read(&choice.captions) } else { Err(error) })
        };
        let references = references.map_err(|mut error| {
            if let Error::Input { remedy, .. } = &mut error {
                *remedy = remedy.replace("--caption-column", "--reference-column");
            }
            error
        })?;
        named.require_found(&self.references, &references.columns)?;
        choice.require_found(&self.predictions, &(&predictions.columns | &references.columns))?;
        Ok(references)
    }

    fn scorer(&self, references: &List) -> Result<Scorer> {
        // nocaps holds no objects out, and COCO's eight are ordinary ones there.
        let is_nocaps = references.values().any(has_a_domain);
        let holds_out = !is_nocaps || Config::keys_named(None, &self.set)?.contains("dataset.held_out");
        let classes = self.classes.as_deref().map_or_else(ClassTable::coco, ClassTable::read)?;
        let training = self.training_captions.as_deref().map(read_captions).transpose()?;
        let training_mentions = training.map(|images| mention_counts(&classes, &images.concat()));
        let timeout = Duration::from_secs(self.spice_timeout);
        Ok(Scorer {
            held_out: if holds_out { Config::overridden(&self.set)?.dataset.scored_forms() } else { Vec::new() },
            by_domain: self.by_domain,
            cider_corpus: self.cider_corpus.as_deref().map(read_captions).transpose()?,
            meteor: if self.no_meteor { None } else { MeteorData::locate(self.meteor_data.as_deref())? },
            spice: self.spice_jar.clone().map(|jar| SpiceJar { jar, java: self.java.clone(), timeout }),
            objects: Some(Objects { classes, training_mentions }),
        })
    }

    /// The predicted images in order of id, and a warning if the references have others.
    fn items(
        &self,
        mut images: List,
        predictions: &Predictions,
        scorer: &Scorer,
    ) -> Result<(Vec<Item>, Option<String>)> {
        images.retain(|_, image| !image.captions.is_empty());
        let missing = Vec::from_iter(
            images.extract_if(.., |id, _| !predictions.contains_key(id)).map(|(id, image)| image.label(id)),
        );
        let problem =
            (!missing.is_empty()).then(|| format!("there is no prediction for the images {}", first_few(&missing)));
        if let Some(problem) = problem.as_ref().filter(|_| self.complete) {
            return Err(Error::input(&self.predictions, problem, "add them, or leave out --complete"));
        }
        if let Some((id, image)) = images.iter().find(|(_, image)| self.by_domain && !has_a_domain(image)) {
            let problem = "its `domain` is not in-domain, near-domain or out-domain";
            let remedy = "use nocaps' own file, or leave out --by-domain";
            return Err(Error::input(&self.references, problem, remedy).at(format!("image {}", image.label(*id))));
        }
        let boxed = match self.instances.as_deref().zip(scorer.objects.as_ref()) {
            Some((path, Objects { classes, .. })) => Some((
                Instances::read(path)?.joined(path, classes, images.iter().map(|(&id, image)| (id, image)))?,
                classes,
            )),
            None => None,
        };
        let item = |((id, image), prediction): ((ImageId, captions::Described), &String)| Item {
            prediction: prediction.clone(),
            references: image.captions,
            domain: image.domain,
            objects: boxed
                .as_ref()
                .and_then(|(boxes, classes)| Some(boxes.get(&id)?.names(classes)))
                .unwrap_or_default(),
        };
        let warning = problem.map(|problem| format!("{problem}, so only {} are scored", predictions.len()));
        Ok((images.into_iter().zip(predictions.values()).map(item).collect(), warning))
    }
}

fn has_a_domain(image: &captions::Described) -> bool {
    image.domain.as_deref().is_some_and(|name| mcnoc_metrics::DOMAINS.contains(&name))
}

/// Each image's captions, from a list of captions or from shards.
fn read_captions(path: &Path) -> Result<Vec<Vec<String>>> {
    let mut images = Vec::from_iter(captions::read(path)?.into_values().map(|image| image.captions));
    images.retain(|captions| !captions.is_empty());
    if images.is_empty() {
        return Err(Error::input(path, "there are no captions", "name a file that has some"));
    }
    Ok(images)
}

/// A warning if some of `items` have no reference with any text.
fn blank_references(items: &[Item], labels: &[String]) -> Option<String> {
    let is_blank = |item: &Item| item.references.iter().all(|reference| reference.trim().is_empty());
    let blank = Vec::from_iter(items.iter().zip(labels).filter(|(item, _)| is_blank(item)).map(|(_, label)| label));
    (!blank.is_empty())
        .then(|| format!("the references of the images {} are blank, so they score 0", first_few(&blank)))
}

fn require_paired(path: &Path, theirs: Predictions, ours: &Predictions, images: &List) -> Result<Predictions> {
    let unpaired = ours.keys().chain(theirs.keys()).filter(|id| ours.contains_key(id) != theirs.contains_key(id));
    let unpaired = Vec::from_iter(unpaired.map(|id| images[id].label(*id)));
    if !unpaired.is_empty() {
        let problem = format!("only one of the two systems captions the images {}", first_few(&unpaired));
        return Err(Error::input(path, problem, "a paired test needs the same images in both files"));
    }
    Ok(theirs)
}

/// `labels` are what a person knows the images by. Where that is not the id, it is written too.
fn write_per_image(path: &Path, predictions: &Predictions, labels: &[String], measured: &Measured) -> Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        image_id: ImageId,
        caption: &'a str,
        #[serde(flatten)]
        scores: &'a Row,
        #[serde(skip_serializing_if = "Option::is_none")]
        image: Option<&'a str>,
    }
    let has_names = predictions.keys().zip(labels).any(|(id, label)| id.to_string() != *label);
    let rows = measured.by_image();
    let lines = predictions.iter().zip(&rows).zip(labels).map(|(((&image_id, caption), scores), label)| Line {
        image_id,
        caption,
        scores,
        image: has_names.then_some(label),
    });
    let delimiter = match &*input::kind(path) {
        "csv" => Delimiter::Csv,
        "tsv" => Delimiter::Tsv,
        _ => return output::write_json_lines(path, lines),
    };
    let metrics = rows.iter().take(1).flat_map(Row::keys).map(|metric| metric.key());
    let header = Vec::from_iter(["image_id", "caption"].into_iter().chain(metrics).chain(has_names.then_some("image")));
    let cells = |line: Line| {
        [line.image_id.to_string(), line.caption.to_owned()]
            .into_iter()
            .chain(line.scores.values().map(f64::to_string))
            .chain(line.image.map(str::to_owned))
            .collect()
    };
    output::write(path, output::sheet(&header, lines.map(cells), delimiter))
}
