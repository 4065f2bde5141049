//! The captioner.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcnoc_captioner::{Collection, Destination, LoadOptions, ModelSource, Photo, Tally};
use mcnoc_schemas::table::UserObject;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::runtime::{Failure, detached, interruptible};
use crate::{ManualRow, manual_row};

/// The keys of a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Setup {
    model: Option<PathBuf>,
    objects: Option<PathBuf>,
    only: Vec<String>,
    manual: Option<PathBuf>,
    only_manual: bool,
    matcher: Option<String>,
    example_encoder: Option<String>,
    device: String,
    overrides: Vec<String>,
}

/// The keys of a dict.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Job {
    photos: Vec<PathBuf>,
    output: Option<PathBuf>,
    beside: bool,
    overwrite: bool,
    shard: String,
    overrides: Vec<String>,
}

#[derive(FromPyObject)]
enum PhotoInput {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

impl PhotoInput {
    /// `index` names one that has no path.
    fn decode(&self, index: usize) -> Result<Photo, Failure> {
        match self {
            Self::Path(path) => Ok(Photo::open(path)?),
            Self::Bytes(bytes) => Photo::decode(bytes).map_err(|problem| {
                format!("photo {index}: {problem}\n  remedy: give the whole of a photo's file").into()
            }),
        }
    }
}

#[pyclass(frozen, module = "mcnoc._mcnoc")]
pub(crate) struct Captioner(Arc<mcnoc_captioner::Captioner>);

#[pymethods]
impl Captioner {
    #[new]
    fn new(py: Python<'_>, setup: Setup) -> PyResult<Self> {
        interruptible(py, move || {
            let mut options = LoadOptions::overridden(&setup.overrides)?;
            options.device = setup.device.parse()?;
            options.objects = setup.only;
            options.added_objects =
                setup.objects.as_deref().map(UserObject::read_file).transpose()?.unwrap_or_default();
            options.manual = setup.manual;
            options.only_manual = setup.only_manual;
            options.matcher = setup.matcher;
            options.example_encoder = setup.example_encoder;
            let source = setup.model.map_or(ModelSource::BuiltIn, ModelSource::Path);
            Ok(Self(Arc::new(mcnoc_captioner::Captioner::load(&source, &options)?)))
        })
    }

    /// A JSON array. The photos are numbered from `first`.
    fn caption(
        &self,
        py: Python<'_>,
        photos: Vec<PhotoInput>,
        first: usize,
        overrides: Vec<String>,
    ) -> PyResult<String> {
        detached(py, || {
            let photos =
                photos.iter().zip(first..).map(|(photo, index)| photo.decode(index)).collect::<Result<Vec<_>, _>>()?;
            Ok(serde_json::to_string(&self.0.caption(&photos, &self.0.options_with(&overrides)?)?)?)
        })
    }

    /// The photos that were captioned, that were done already, and that failed.
    fn caption_collection(&self, py: Python<'_>, job: Job) -> PyResult<(usize, usize, usize)> {
        let captioner = self.0.clone();
        let is_interrupted = Arc::new(AtomicBool::new(false));
        let should_stop = is_interrupted.clone();
        let done = interruptible(py, move || {
            let Job { photos, output, beside, overwrite, shard, overrides } = job;
            let collection =
                Collection::find(&photos, Destination { output, beside, overwrite, shard: shard.parse()? })?;
            let Tally { captioned, skipped, failed } =
                collection.caption(&captioner, &captioner.options_with(&overrides)?, &should_stop)?;
            Ok((captioned, skipped, failed))
        });
        is_interrupted.store(true, Ordering::Relaxed);
        done
    }

    fn manual(&self) -> Vec<ManualRow> {
        self.0.manual().iter().cloned().map(manual_row).collect()
    }
}
