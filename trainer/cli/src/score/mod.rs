//! The `score` command: any systems' captions, against references or against their photos.

mod names;
mod per_image;
mod references;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use mcnoc_captioner::{DEFAULT_MATCHER, LoadOptions, matcher_cosines};
use mcnoc_compute::Device;
use mcnoc_metrics::{Format, Measured, Metric, Report, Resampling, Systems};
use mcnoc_schemas::io::{Reads, common_folder, name_within, output};
use mcnoc_schemas::table::captions::{ColumnChoice, Predictions};
use mcnoc_schemas::{Config, Error, ImageId, first_few};
use tracing::{info, warn};

use crate::column_flags::ColumnFlags;
use crate::model_flags::unwrapped;
use crate::spice_flags::SpiceFlags;

const RESAMPLES: u32 = 1000;
/// The flags that would have no effect without references.
const FOR_REFERENCES: [&str; 9] = [
    "reference_column",
    "complete",
    "by_domain",
    "cider_corpus",
    "meteor_data",
    "spice_jar",
    "classes",
    "training_captions",
    "instances",
];

/// What to score, and how.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("for_references").multiple(true).requires("references").args(FOR_REFERENCES))]
pub struct Request {
    /// Human captions: the JSON of COCO, nocaps, Karpathy and others, JSON Lines, CSV, Parquet, a folder of lists or of .txt files, or shards
    #[arg(long, value_name = "FILE", required_unless_present = "photos")]
    references: Option<PathBuf>,
    /// The captions to score, in COCO's results format, JSON Lines, a dict, CSV or Oscar's TSV. Only their images are scored.
    /// Several files are several systems
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    predictions: Vec<PathBuf>,
    /// What to call each system, in the same order [default: what tells their files apart]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    names: Vec<String>,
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
    #[command(flatten)]
    spice: SpiceFlags,

    /// The folder of the photos, by which a matcher judges each caption. It needs no references
    #[arg(long, value_name = "DIR", help_heading = "Photos")]
    photos: Option<PathBuf>,
    /// The SigLIP model that judges, as a folder or a name on the hub
    #[arg(long, value_name = "MODEL", default_value = DEFAULT_MATCHER, requires = "photos", help_heading = "Photos")]
    matcher: String,
    /// Where it computes: auto, cpu, cuda:N or wgpu
    #[arg(long, default_value = "auto", requires = "photos", help_heading = "Photos")]
    device: Device,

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
    /// Tables for a paper: a row for each system, the scores alone, and in Markdown and LaTeX the best in bold
    #[arg(long, conflicts_with_all = ["json", "bootstrap", "against"], help_heading = "Output")]
    plain: bool,
    /// Write each image's scores to this file: CSV or TSV by its ending, or else JSON Lines
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    per_image: Option<PathBuf>,
}

/// The images that are scored.
struct Images {
    ids: Vec<ImageId>,
    /// What a person knows each by.
    labels: Vec<String>,
    /// Their files, if `--photos` is given.
    photos: Vec<PathBuf>,
}

/// One system's captions of the [`Images`], and what has been counted of them.
struct System {
    captions: Vec<String>,
    measured: Measured,
    report: Report,
}

/// Prints the scores, and on standard error whatever qualifies them.
pub fn run(request: &Request) -> Result<()> {
    let format = if request.json { Format::Json } else { request.format };
    let write_plainly = format.table_writer().filter(|_| request.plain);
    if request.plain && write_plainly.is_none() {
        return Err(
            Error::setting("--plain", "it is a form of table", "choose --format table, markdown or latex").into()
        );
    }
    let systems = request.systems()?;
    for note in systems.0.iter().take(1).flat_map(|(_, report)| report.notes()) {
        match note.strip_prefix("warning: ") {
            Some(warning) => warn!("{warning}"),
            None => info!("{note}"),
        }
    }
    Ok(output::print(match write_plainly {
        Some(write) => Vec::from_iter(systems.plain_tables().iter().map(write)).join("\n\n"),
        None => systems.render(format),
    })?)
}

impl Request {
    fn systems(&self) -> Result<Systems> {
        let reads = Reads::watch();
        let mut sections = vec!["captions"];
        sections.extend(self.references.iter().flat_map(|_| ["dataset.held_out", "dataset.forms"]));
        sections.extend(self.photos.iter().flat_map(|_| ["decode.precision", "fetch"]));
        Config::require_within(&self.set, &sections, "score")?;
        let names = names::of_systems(&self.predictions, &self.names)?;
        let choice = self.columns.choice(&self.set)?;
        let (images, mut systems) = match &self.references {
            Some(path) => self.measure_by_references(path, &choice)?,
            None => self.measure_without_references(&choice)?,
        };
        self.per_image.iter().try_for_each(|path| reads.refuse_to_replace(path))?;
        if self.photos.is_some() {
            self.add_matcher_cosines(&images.photos, &mut systems)?;
        }
        let other = self.against.as_ref().and_then(|_| systems.pop());
        if let Some(path) = &self.per_image {
            per_image::write(path, &images, &names, &systems)?;
        }
        if self.bootstrap.is_some() || other.is_some() {
            let resamples = self.bootstrap.flatten().unwrap_or(RESAMPLES) as usize;
            let resampling = Resampling::new(images.ids.len(), resamples, self.seed);
            for System { measured, report, .. } in &mut systems {
                report.intervals = self.bootstrap.map(|_| measured.intervals(&resampling));
                report.against = other.as_ref().map(|other| measured.against(&other.measured, &resampling));
            }
        }
        Ok(Systems(names.into_iter().zip(systems.into_iter().map(|system| system.report)).collect()))
    }

    /// The file of each system, and last that of `--against`.
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.predictions.iter().chain(&self.against)
    }

    fn measure_without_references(&self, choice: &ColumnChoice) -> Result<(Images, Vec<System>)> {
        let folder = self.photos.clone().unwrap_or_default();
        let read = |path: &PathBuf| {
            let predictions = Predictions::read(path, choice)?;
            choice.require_found(path, &predictions.columns)?;
            predictions.of_photos(&folder)
        };
        let by_photo = self.files().map(read).collect::<Result<Vec<_>, _>>()?;
        let root = common_folder(&[&folder]);
        let label = |photo: &PathBuf| name_within(photo, &root);
        self.require_same_images(&by_photo, label)?;
        let photos = Vec::from_iter(by_photo[0].keys().cloned());
        let labels = Vec::from_iter(photos.iter().map(label));
        let system = |captions: BTreeMap<PathBuf, String>| {
            let captions = Vec::from_iter(captions.into_values());
            let measured = Measured::without_references(&Vec::from_iter(captions.iter().map(String::as_str)));
            System { captions, report: Report::without_references(measured.scores()), measured }
        };
        let ids = labels.iter().map(|name| ImageId::of_name(name)).collect();
        Ok((Images { ids, labels, photos }, by_photo.into_iter().map(system).collect()))
    }

    fn add_matcher_cosines(&self, photos: &[PathBuf], systems: &mut [System]) -> Result<()> {
        let options = LoadOptions {
            device: self.device,
            matcher: Some(self.matcher.clone()),
            fetch: Config::overridden(&self.set)?.fetch,
            overrides: self.set.clone(),
            ..LoadOptions::default()
        };
        let captions =
            Vec::from_iter(systems.iter().map(|system| system.captions.iter().map(String::as_str).collect()));
        let cosines = matcher_cosines(photos, &captions, &options).map_err(unwrapped)?;
        for (System { measured, report, .. }, cosines) in systems.iter_mut().zip(cosines) {
            measured.add_mean(Metric::MatcherCosine, &cosines);
            let referenced_images = report.scores.referenced_images;
            report.scores = measured.scores();
            report.scores.referenced_images = referenced_images;
            report.warnings.push(format!(
                "the matcher cosine is from {}, and is not CLIPScore. It favours a system that chooses its words by \
                that model, as mcnoc's `general` does by {DEFAULT_MATCHER}",
                self.matcher
            ));
        }
        Ok(())
    }

    /// Fails unless each of `systems`, which are those of [`files`](Self::files), captions the same images as the first.
    fn require_same_images<K: Ord>(
        &self,
        systems: &[BTreeMap<K, String>],
        label: impl Fn(&K) -> String,
    ) -> Result<(), Error> {
        let first = BTreeSet::from_iter(systems[0].keys());
        for (path, system) in self.files().zip(systems) {
            let unpaired = Vec::from_iter((&first ^ &system.keys().collect()).into_iter().map(&label));
            if !unpaired.is_empty() {
                let problem = format!("only one of the two systems captions the images {}", first_few(&unpaired));
                let remedy = format!("a comparison needs the same images here as in {}", self.predictions[0].display());
                return Err(Error::input(path, problem, remedy));
            }
        }
        Ok(())
    }
}
