//! Scores a results file against a captions file.

use std::path::Path;

use mcnoc_metrics::{Item, Scores};
use mcnoc_schemas::config::DatasetSettings;
use mcnoc_schemas::{Error, ImageId, Result, coco};

/// Scores the images of `predictions`. Both files are in COCO's formats.
pub fn files(references: &Path, predictions: &Path, dataset: &DatasetSettings) -> Result<Scores> {
    let mut captions = coco::read_captions(references)?;
    let (mut items, mut unknown) = (Vec::new(), Vec::new());
    for (id, prediction) in coco::read_results(predictions)? {
        match captions.remove(&id) {
            Some(references) => items.push(Item { prediction, references }),
            None => unknown.push(id),
        }
    }
    if !unknown.is_empty() {
        let problem = format!("{} has no caption for the images {}", references.display(), ImageId::list(&unknown));
        return Err(Error::input(predictions, problem, "score against the references of the same data set and split"));
    }
    Ok(Scores::new(&items, &dataset.scored_forms()))
}
