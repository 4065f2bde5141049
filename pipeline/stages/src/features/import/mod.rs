//! `mcnoc-features import`: published feature files become feature tables, a row at a time.

mod detections;
mod hdf5;
mod npz;
mod tsv;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use half::f16;
use half::slice::HalfFloatSliceExt;
use mcnoc_runner::{Counts, Run, Stage};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::captions::{self, Described};
use mcnoc_schemas::table::{FeatureMatrix, ImageFeatures, PartWriter};
use mcnoc_schemas::{Corners, Error, ImageId, Layout, Result};
use tracing::warn;

use crate::dataset::feature_kind::FeatureKind;
use crate::rejects::{Damage, Rejects};
use detections::Detections;

const REJECTS: &str = "import-rejects.jsonl";
/// Rows reported on standard error. The rejects file has them all.
const SHOWN: usize = 10;

/// A published layout.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// TSV of id, width, height, count, boxes and features
    BottomUp,
    /// HDF5, with its detections as --labels
    Nocaps,
    /// The folder cocobu_att of ImageCaptioning.pytorch, with cocobu_box beside it
    Npz,
    /// TSV of key and JSON, with its label file as --labels
    Oscar,
    /// TSV of key and JSON objects
    Vinvl,
}

/// What `mcnoc-features import` is given.
#[derive(Debug, clap::Args)]
pub struct Import {
    /// The layout of the files
    pub format: Format,
    /// The files, or for npz the folders
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
    /// The folder to write, which then serves as `coco_features`
    #[arg(long, value_name = "DIR")]
    pub output: PathBuf,
    /// What made the features. Tables of two names are never mixed [default: the format's name]
    #[arg(long, value_name = "NAME")]
    pub extractor: Option<String>,
    /// nocaps' detections JSON, or Oscar's label TSV
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// A COCO image list, for the formats that give no image sizes
    #[arg(long, value_name = "FILE")]
    pub images: Option<PathBuf>,
}

/// One row of a file, before it is checked. Its size is 0 by 0 if the format has none.
type Parsed = Result<ImageFeatures, String>;
/// Takes a row, with its file and its place there.
type Accept<'a> = &'a mut dyn FnMut(&Path, String, Parsed) -> Result<()>;

/// `boxes` and `features` hold the rows of all regions, one after another.
fn regions(image_id: ImageId, boxes: &[f32], features: &[f32]) -> Parsed {
    let (boxes, rest) = boxes.as_chunks();
    if !rest.is_empty() || !features.len().is_multiple_of(boxes.len()) || features.is_empty() != boxes.is_empty() {
        return Err(format!(
            "image {image_id}: {} feature values do not divide among {} box values",
            features.len(),
            4 * boxes.len() + rest.len()
        ));
    }
    let mut values = vec![f16::ZERO; features.len()];
    values.convert_from_f32_slice(features);
    let features = FeatureMatrix { width: features.len() / boxes.len().max(1), values };
    Ok(ImageFeatures {
        image_id,
        boxes: boxes.iter().copied().map(Corners).collect(),
        features,
        ..ImageFeatures::default()
    })
}

/// Writes `features/` and the list of rejected rows into the output folder.
pub fn import(run: &Run, job: &Import) -> Result<()> {
    let settings = &run.config.features;
    let extractor = serde_json::json!({ "imported": job.extractor.as_ref().map_or_else(|| serde_json::json!(job.format), |name| name.as_str().into()) });
    let mut stage =
        Stage::new(&job.output, "import", 1).setting("extractor", &extractor).setting("format", &job.format);
    let boxes = job
        .files
        .iter()
        .filter(|_| job.format == Format::Npz)
        .map(|folder| npz::box_folder(folder))
        .collect::<Result<Vec<_>>>()?;
    for (number, path) in job.files.iter().chain(&boxes).chain(&job.labels).chain(&job.images).enumerate() {
        stage = stage.input(number, path);
    }
    let stage =
        stage.setting("images_per_part", &settings.images_per_part).setting("max_rejects", &settings.max_rejects);
    stage.output(Layout::FEATURES).output(REJECTS).run(|staging, counts| {
        let extractor = extractor.to_string();
        let mut rows = Rows {
            writer: PartWriter::new(staging, Layout::FEATURES, settings.images_per_part, Some(&extractor)).checked(),
            rejects: Rejects::create(&staging.join(REJECTS), "features.max_rejects", settings.max_rejects)?,
            listed: job.images.as_deref().map(captions::read).transpose()?.unwrap_or_default(),
            detections: job.labels.as_deref().map(Detections::read).transpose()?.unwrap_or_default(),
            extractor,
            is_in_shares: job.format == Format::Oscar,
            kind: None,
            seen: HashSet::new(),
            shown: 0,
            counts,
        };
        for path in &job.files {
            let accept: Accept = &mut |file, place, parsed| rows.accept(file, place, parsed);
            match job.format {
                Format::BottomUp => tsv::read(path, accept, tsv::bottom_up),
                Format::Oscar => tsv::read(path, accept, tsv::oscar),
                Format::Vinvl => tsv::read(path, accept, tsv::vinvl),
                Format::Nocaps => hdf5::read(path, accept),
                Format::Npz => npz::read(path, accept),
            }?;
        }
        rows.counts.discard(&format!("corrupt rows, listed in {REJECTS}"), rows.rejects.end_source()?);
        rows.rejects.finish()?;
        match rows.writer.finish()? {
            0 => Err(Error::input(&job.files[0], "it holds no image with a region", "check the format")),
            images => output::write_json(
                &staging.join(super::count_file(Layout::FEATURES)),
                &images.div_ceil(settings.images_per_part),
            ),
        }
    })?;
    Ok(())
}

struct Rows<'a> {
    writer: PartWriter<ImageFeatures>,
    rejects: Rejects,
    listed: BTreeMap<ImageId, Described>,
    detections: Detections,
    extractor: String,
    /// Whether boxes are shares of the image, and not pixels.
    is_in_shares: bool,
    /// The kind of features of the first sound row.
    kind: Option<FeatureKind>,
    seen: HashSet<ImageId>,
    shown: usize,
    counts: &'a mut Counts,
}

impl Rows<'_> {
    fn accept(&mut self, file: &Path, place: String, parsed: Parsed) -> Result<()> {
        let checked = parsed.and_then(|image| {
            let id = image.image_id;
            self.complete(image).map_err(|problem| format!("image {id}: {problem}"))
        });
        let is_repeated = checked.as_ref().is_ok_and(|image| !self.seen.insert(image.image_id));
        let checked = match checked {
            Ok(image) if is_repeated => Err(format!("image {} is repeated, and its first row stands", image.image_id)),
            other => other,
        };
        let checked = checked.map_err(|problem| Damage::new(file, place, problem, ""));
        if let Some(damage) = checked.as_ref().err().filter(|_| self.shown < SHOWN) {
            self.shown += 1;
            warn!("import: skipped {damage}");
        }
        match checked {
            // The published files repeat many rows, and that is no sign of damage.
            Err(damage) if is_repeated => {
                self.counts.discard(&format!("repeated rows, listed in {REJECTS}"), 1);
                self.rejects.list(&damage)
            }
            checked => self.rejects.sift(checked)?.into_iter().try_for_each(|image| {
                self.counts.keep("images", 1);
                self.writer.push(image)
            }),
        }
    }

    /// Gives `image` its size and its labels, and checks it.
    fn complete(&mut self, mut image: ImageFeatures) -> Parsed {
        if (image.width, image.height) == (0, 0) {
            let listed = self.listed.get(&image.image_id).and_then(|listed| listed.size);
            let extent =
                |axis: usize| image.boxes.iter().map(|corners| corners.0[axis].ceil() as i32).fold(1, i32::max);
            let guessed = if self.is_in_shares { (1000, 1000) } else { (extent(2), extent(3)) };
            self.counts.keep("sizes guessed without --images", usize::from(listed.is_none()));
            (image.width, image.height) = listed.unwrap_or(guessed);
        }
        if self.is_in_shares {
            let sides = [image.width as f32, image.height as f32];
            image.boxes.iter_mut().for_each(|corners| (0..4).for_each(|axis| corners.0[axis] *= sides[axis % 2]));
        }
        self.detections.label(&mut image);
        image.check()?;
        if image.boxes.is_empty() && self.kind.is_none() {
            return Err("it has no region".to_owned());
        }
        self.kind.get_or_insert_with(|| FeatureKind::new(&self.extractor, &image)).admit(image)
    }
}

#[cfg(test)]
mod properties;
