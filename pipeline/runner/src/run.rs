//! A run: its settings, its output folder and its sources.

use std::path::{Path, PathBuf};

use mcnoc_schemas::table::captions::ColumnChoice;
use mcnoc_schemas::{Config, Error, Layout, Result, Sources};

use crate::hashes::Hashes;
use crate::{Manifest, is_planning};

/// Validated settings, and where to read and write.
#[derive(Clone, Debug)]
pub struct Run {
    /// The settings.
    pub config: Config,
    /// The output folder.
    pub out: Layout,
    /// The `SOURCES` file, if one was given.
    pub sources_file: Option<PathBuf>,
}

impl Run {
    /// The SHA-256 of a file or a folder, as a manifest has it.
    pub fn hash(&self, path: &Path) -> Result<String> {
        Hashes::under(self.out.root()).of_path(path)
    }

    /// Fails if `stage` was built from other `inputs` than those that now lie under `OUT`. Each is a role in its
    /// manifest and a path. `command` builds it again.
    pub fn require_current(&self, stage: &str, command: &str, inputs: &[(&str, &str)]) -> Result<()> {
        let path = self.out.manifest(stage);
        let Some(manifest) = Manifest::read(&path).ok().filter(|_| !is_planning()) else { return Ok(()) };
        for &(role, name) in inputs {
            let now = self.out.path(name);
            if let Some(hash) = manifest.inputs.get(role).filter(|_| now.exists())
                && *hash != self.hash(&now)?
            {
                let problem = format!("the stage `{stage}` did not run on {} as it is now", now.display());
                return Err(Error::input(&path, problem, format!("run `{command}` again")));
            }
        }
        Ok(())
    }

    /// The columns that the run's own captions are read by.
    pub fn caption_columns(&self) -> ColumnChoice {
        ColumnChoice::new(&self.config.captions.image_column, &self.config.captions.caption_column)
    }

    /// Whether the sources are the generated demo world.
    pub fn generates_sources(&self) -> bool {
        self.sources_file.is_none() && self.config.dataset.synthetic
    }

    fn local_sources(&self) -> Result<Sources> {
        match &self.sources_file {
            Some(file) => Sources::read(file),
            // Work outside the pipeline fetches into a folder that has no generated sources.
            None if self.generates_sources()
                && (self.out.path(Layout::DEMO_SOURCES).exists() || !self.out.path(Layout::FETCHED).exists()) =>
            {
                Sources::read(&self.out.existing(Layout::DEMO_SOURCES, "fetch")?.join("sources.toml"))
            }
            None => self.out.existing(Layout::FETCHED, "fetch").map(|_| Sources::default()),
        }
    }

    /// The local sources, and for other roles what `mcnoc-fetch` downloaded.
    pub fn sources(&self) -> Result<Sources> {
        let local = self.local_sources()?;
        let fetched = self.out.path(Layout::FETCHED);
        Ok(if fetched.exists() { local.or(Sources::read(&fetched)?) } else { local })
    }
}
