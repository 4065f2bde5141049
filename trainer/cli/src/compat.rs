//! The paths of release 0.1, which keep working.

/// `mcnoc export`.
pub mod export {
    use std::path::Path;

    use mcnoc_train::ModelSource;

    /// See [`mcnoc_train::export`].
    pub fn run(run: &Path, path: &Path) -> mcnoc_schemas::Result<()> {
        mcnoc_train::export(&ModelSource::Path(run.to_owned()), path, &Default::default())
    }
}
