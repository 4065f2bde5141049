//! The scorer.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcnoc_metrics::{Item, MeteorData, Row, Scorer};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::runtime::detached;

/// By the keys of coco-caption, on the ×100 scale.
type Figures = BTreeMap<&'static str, f64>;

/// METEOR's jar and its paraphrases: in `folder`, or else where the command `mcnoc score` would look.
#[pyfunction]
pub(crate) fn find_meteor(py: Python<'_>, folder: Option<PathBuf>) -> PyResult<Option<(PathBuf, PathBuf)>> {
    detached(py, || Ok(MeteorData::locate(folder.as_deref())?.map(|data| (data.jar, data.paraphrases))))
}

#[pyfunction]
pub(crate) fn tokenise(py: Python<'_>, captions: Vec<String>) -> PyResult<Vec<Vec<String>>> {
    detached(py, || Ok(captions.par_iter().map(|caption| mcnoc_language::tokenise(caption)).collect()))
}

/// The scores of all `images`, each a prediction and its references, and then those of each.
#[pyfunction]
pub(crate) fn score(
    py: Python<'_>,
    images: Vec<(String, Vec<String>)>,
    is_tokenised: bool,
    meteor: Option<(PathBuf, PathBuf)>,
) -> PyResult<(Figures, Vec<Figures>)> {
    detached(py, || {
        let items =
            Vec::from_iter(images.into_iter().map(|(prediction, references)| Item::new(&prediction, references)));
        let scorer =
            Scorer { meteor: meteor.map(|(jar, paraphrases)| MeteorData { jar, paraphrases }), ..Scorer::default() };
        let measured = if is_tokenised { scorer.measure_as_split(&items) } else { scorer.measure(&items) }?;
        let overall = measured.scores().overall;
        let figures = |row: &Row| overall.keys().filter_map(|metric| Some((metric.key(), *row.get(metric)?))).collect();
        Ok((figures(&overall), measured.by_image().iter().map(figures).collect()))
    })
}
