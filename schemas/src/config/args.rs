//! The flags that every stage takes.

use std::path::{Path, PathBuf};

use crate::{Config, Error, Layout, Result, Sources};

/// Raw flags that choose the settings, the sources and the output folder.
#[derive(Clone, Debug, clap::Args)]
pub struct RunArgs {
    /// A built-in profile (demo, mini), or the path of a .toml profile
    #[arg(long, default_value = "demo")]
    pub profile: String,
    /// A TOML file that names a local file for each role
    #[arg(long, value_name = "FILE")]
    pub sources: Option<PathBuf>,
    /// Overrides, such as "manual.fraction=0.5 train.seed=1"
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The output folder [default: out/PROFILE]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

/// Validated settings, and where to read and write.
#[derive(Clone, Debug)]
pub struct Run {
    /// The settings.
    pub config: Config,
    /// The output folder.
    pub out: Layout,
    sources: Option<PathBuf>,
}

impl RunArgs {
    /// Loads and validates the settings.
    pub fn resolve(&self) -> Result<Run> {
        let config = Config::load(&self.profile, &self.set)?;
        let default_out = || Path::new("out").join(Path::new(&self.profile).file_stem().unwrap_or_default());
        let out = Layout::new(&self.out.clone().unwrap_or_else(default_out));
        Ok(Run { config, out, sources: self.sources.clone() })
    }
}

impl Run {
    /// Whether the sources are the generated demo world.
    pub fn generates_sources(&self) -> bool {
        self.sources.is_none() && self.config.dataset.synthetic
    }

    /// The `SOURCES` file, or else the generated one.
    pub fn sources(&self) -> Result<Sources> {
        match &self.sources {
            Some(file) => Sources::read(file),
            None if self.generates_sources() => {
                Sources::read(&self.out.existing(Layout::DEMO_SOURCES, "fetch")?.join("sources.toml"))
            }
            None => Err(Error::setting(
                "SOURCES",
                "this profile reads real data, and no file names it",
                "pass SOURCES=FILE to make, or --sources FILE. docs/pipeline.md lists the roles",
            )),
        }
    }
}
