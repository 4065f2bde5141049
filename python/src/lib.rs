//! The compiled part of the Python package, whose own modules give it its public face.
#![cfg(feature = "python")]

mod captioner;
mod runtime;
mod scoring;

use std::path::PathBuf;

use mcnoc_compute::Device;
use mcnoc_prose::{ParserFiles, Parsers};
use mcnoc_schemas::table::{ManualEntry, manual_sheet};
use mcnoc_schemas::{Config, Layout};
use pyo3::prelude::*;
use rayon::prelude::*;

use runtime::{McnocError, detached, interruptible};

/// Subject, relation, object, count and sources.
type ManualRow = (String, String, String, u64, Vec<String>);

fn manual_row(ManualEntry { subject, relation, object, count, sources }: ManualEntry) -> ManualRow {
    (subject, relation, object, count, sources)
}

#[pyfunction]
fn read_manual(py: Python<'_>, path: PathBuf) -> PyResult<Vec<ManualRow>> {
    let path = if path.is_dir() { path.join(Layout::MANUAL) } else { path };
    detached(py, || Ok(manual_sheet::read_any(&path, None)?.into_iter().map(manual_row).collect()))
}

/// Both parsers, loaded.
#[pyclass(frozen, module = "mcnoc._mcnoc")]
struct Parser(Parsers);

#[pymethods]
impl Parser {
    #[new]
    fn new(py: Python<'_>, overrides: Vec<String>, device: String) -> PyResult<Self> {
        interruptible(py, move || {
            Config::require_within(&overrides, Parsers::SETTINGS, "parse")?;
            let config = Config::overridden(&overrides)?;
            Ok(Self(ParserFiles::read(&config.parser)?.load(&config, &device.parse::<Device>()?.open()?)?))
        })
    }

    fn parse(&self, py: Python<'_>, texts: Vec<String>) -> PyResult<Vec<Vec<[String; 3]>>> {
        detached(py, || {
            let trees = self.0.trees(texts.iter().map(String::as_str))?;
            let triplets = trees.par_iter().map(|trees| self.0.linear.triplets_of(trees));
            Ok(triplets.map(|found| found.iter().map(|triplet| triplet.names().map(str::to_owned)).collect()).collect())
        })
    }
}

#[pymodule]
fn _mcnoc(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::forward_events();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("McnocError", module.py().get_type::<McnocError>())?;
    module.add_class::<captioner::Captioner>()?;
    module.add_class::<Parser>()?;
    module.add_function(wrap_pyfunction!(read_manual, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::find_meteor, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::score, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::tokenise, module)?)
}
