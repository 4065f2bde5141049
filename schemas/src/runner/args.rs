//! The flags that every stage takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Config, Layout, Result, Sources};

/// Raw flags that choose the settings, the sources and the output folder.
#[derive(Clone, Debug, clap::Args, serde::Deserialize, serde::Serialize)]
pub struct RunArgs {
    /// A built-in profile (demo, mini, general, heldout-coco, nocaps, custom), or the path of a .toml profile
    #[arg(long, global = true, default_value = "demo")]
    pub profile: String,
    /// A TOML file that names a local file for each role
    #[arg(long, global = true, value_name = "FILE")]
    pub sources: Option<PathBuf>,
    /// Overrides, such as "manual.fraction=0.5 train.seed=1"
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The output folder [default: out/PROFILE]
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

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

impl RunArgs {
    /// Loads and validates the settings.
    pub fn resolve(&self) -> Result<Run> {
        let config = Config::load(&self.profile, &self.set)?;
        let default_out = || Path::new("out").join(Path::new(&self.profile).file_stem().unwrap_or_default());
        let out = Layout::new(&self.out.clone().unwrap_or_else(default_out));
        Ok(Run { config, out, sources_file: self.sources.clone() })
    }

    /// The same flags, for another binary.
    pub fn words(&self) -> Vec<OsString> {
        let paths = [("--sources=", &self.sources), ("--out=", &self.out)].into_iter();
        let paths =
            paths.filter_map(|(flag, path)| Some([flag.as_ref(), path.as_ref()?.as_os_str()].join("".as_ref())));
        let texts = self.set.iter().map(|text| format!("--set={text}")).chain([format!("--profile={}", self.profile)]);
        texts.map(OsString::from).chain(paths).collect()
    }
}

impl Run {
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
