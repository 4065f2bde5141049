//! Reads checkpoints, along with the language models that they adapt.

use std::path::Path;

use mcnoc_model::{Checkpoint, ModelSpec, WeightsError};
use mcnoc_nets::Pretrained;
use mcnoc_nets::smolvlm::SmolVlm;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::table::{ManualEntry, manual_sheet};
use mcnoc_schemas::{Error, Result};
use mcnoc_vision::Identity;
use tracing::{info, warn};

/// Reads a checkpoint. If it adapts a language model that the hub's cache lacks, that is downloaded.
pub fn read_checkpoint(path: &Path, fetch: &FetchSettings) -> Result<Checkpoint> {
    Checkpoint::from_bytes(path, &read_bytes(path)?, |name| open_language_model(name, fetch))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    mcnoc_schemas::io::note_read(path);
    std::fs::read(path).map_err(|cause| Error::reading(path, &cause))
}

/// Opens a language model by its folder or its name on the hub.
pub fn open_language_model(name: &str, fetch: &FetchSettings) -> Result<Pretrained> {
    let mut folder = mcnoc_download::model_folder(name, "generator.model", fetch)?;
    if Pretrained::sees_photos_in(&folder) {
        folder = mcnoc_download::model_folder_with(name, &SmolVlm::FILES, "generator.model", fetch)?;
    }
    Pretrained::open(&folder)
}

/// Fails if the generator of `spec` sees the photo, and `extractor` does not give it the tokens of its own image tower.
/// `path` holds those features, or the model.
pub fn require_photo_tokens(spec: &ModelSpec, extractor: &str, path: &Path) -> Result<()> {
    let Some(Pretrained::SmolVlm(model)) = spec.pretrained() else { return Ok(()) };
    let problem = match Identity::parse(extractor).and_then(|identity| identity.photo_tokens) {
        Some(tokens) if tokens.is_of(model.weights_file())? => return Ok(()),
        Some(tokens) => format!("the photo tokens are from {}, which is not the generator's own model", tokens.model),
        None => "the generator sees the photo, and the features have no photo tokens".to_owned(),
    };
    Err(Error::input(path, problem, "build the features with preset=vision-language and the model's generator.model"))
}

/// `spec` with the triplets of `path` in place of its manual.
pub fn with_manual(spec: &ModelSpec, path: &Path) -> Result<ModelSpec> {
    let entries = manual_sheet::read_any(path, Some(spec.classes()))?;
    tell_of_stand_ins(spec, &entries);
    spec.with_manual(entries)
}

/// Says what becomes of the relations among `entries` that `spec` was not trained on.
pub(crate) fn tell_of_stand_ins(spec: &ModelSpec, entries: &[ManualEntry]) {
    let mut acting = Vec::new();
    for (relation, stand_in) in spec.stand_in_relations(entries) {
        match stand_in {
            Some(stand_in) => acting.push(format!("`{relation}` as `{stand_in}`")),
            None => {
                warn!("triplets with `{relation}` have no effect, since the model was trained on no relation like it")
            }
        }
    }
    if !acting.is_empty() {
        info!("a relation that the model was not trained on acts as its nearest: {}", acting.join(", "));
    }
}

/// The weights of the checkpoint at `path` cannot move into the model that is wanted.
pub fn misfit(path: &Path, problems: &WeightsError) -> Error {
    Error::input(
        path,
        format!("its weights do not fit this model: {problems}"),
        "use a checkpoint that was trained on the same kind of features",
    )
}
