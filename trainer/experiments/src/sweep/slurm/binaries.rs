//! Copies of the binaries, so that a rebuild does not change what queued jobs will run.

use std::fs;
use std::path::{Path, PathBuf};

use mcnoc_runner::{Program, STAGES, remembered_hash};
use mcnoc_schemas::io::{output, sha256};
use mcnoc_schemas::{Error, Layout, Result};

use crate::programs::stage_command;

/// Copies `mcnoc` and the stages beside it into a folder of `store` that no other build has, and returns its copy.
pub(super) fn copy(mcnoc: &Path, store: &Path) -> Result<PathBuf> {
    let stages = STAGES.iter().filter(|stage| stage.program == Program::StageBinary);
    let stages = stages.map(|stage| PathBuf::from(stage_command(mcnoc, stage).get_program()));
    let binaries = Vec::from_iter([mcnoc.to_owned()].into_iter().chain(stages.filter(|path| path.is_file())));
    let build = sha256(binaries.iter().map(|path| remembered_hash(path)).collect::<Result<String>>()?);
    let folder = store.join(Layout::STATE).join("bin").join(&build[..12]);
    let copy_of = |binary: &Path| folder.join(binary.file_name().unwrap_or_default());
    for binary in binaries.iter().filter(|binary| !copy_of(binary).exists()) {
        let draft = copy_of(binary).with_added_extension(std::process::id().to_string());
        output::create_parent(&draft)?;
        let copied = fs::copy(binary, &draft).and_then(|_| fs::rename(&draft, copy_of(binary)));
        copied.map_err(|cause| Error::writing(&draft, cause))?;
    }
    Ok(copy_of(mcnoc))
}
