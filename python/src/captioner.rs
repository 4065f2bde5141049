//! The captioner.

use std::path::PathBuf;

use mcnoc_captioner::{LoadOptions, ModelSource, Photo};
use mcnoc_schemas::table::UserObject;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::runtime::{Failure, detached};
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
pub(crate) struct Captioner(mcnoc_captioner::Captioner);

#[pymethods]
impl Captioner {
    #[new]
    fn new(py: Python<'_>, setup: Setup) -> PyResult<Self> {
        detached(py, || {
            let mut options = LoadOptions::overridden(&setup.overrides)?;
            options.device = setup.device.parse()?;
            options.objects = setup.only;
            options.added_objects =
                setup.objects.as_deref().map(UserObject::read_file).transpose()?.unwrap_or_default();
            options.manual = setup.manual;
            options.only_manual = setup.only_manual;
            options.matcher = setup.matcher;
            options.example_encoder = setup.example_encoder;
            Ok(Self(mcnoc_captioner::Captioner::load(
                &setup.model.map_or(ModelSource::BuiltIn, ModelSource::Path),
                &options,
            )?))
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

    fn manual(&self) -> Vec<ManualRow> {
        self.0.manual().iter().cloned().map(manual_row).collect()
    }
}
