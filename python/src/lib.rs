//! The compiled part of the Python package, whose own modules give it its public face.
#![cfg(feature = "python")]

mod captioner;
mod runtime;
mod scoring;

use std::path::PathBuf;

use mcnoc_language::Parser;
use mcnoc_schemas::Layout;
use mcnoc_schemas::table::{ManualEntry, manual_sheet};
use pyo3::prelude::*;
use rayon::prelude::*;

use runtime::{McnocError, detached};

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

#[pyfunction]
fn parse(py: Python<'_>, texts: Vec<String>) -> PyResult<Vec<Vec<[String; 3]>>> {
    detached(py, || {
        let parser = Parser::english();
        let names =
            |text: &String| parser.triplets(text).iter().map(|triplet| triplet.names().map(str::to_owned)).collect();
        Ok(texts.par_iter().map(names).collect())
    })
}

#[pymodule]
fn _mcnoc(module: &Bound<'_, PyModule>) -> PyResult<()> {
    runtime::forward_events();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("McnocError", module.py().get_type::<McnocError>())?;
    module.add_class::<captioner::Captioner>()?;
    module.add_function(wrap_pyfunction!(parse, module)?)?;
    module.add_function(wrap_pyfunction!(read_manual, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::find_meteor, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::score, module)?)?;
    module.add_function(wrap_pyfunction!(scoring::tokenise, module)?)
}
