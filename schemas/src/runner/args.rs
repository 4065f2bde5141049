//! The flags that every stage takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::hashes::Hashes;
use super::inputs::{Inputs, Stated};
use super::record::{Origin, SourcesFile};
use crate::config::DEFAULT_PROFILE;
use crate::io::digest;
use crate::{Config, Error, Layout, Manifest, Result, Sources, is_planning};

/// Raw flags that choose the settings, the sources and the output folder.
#[derive(Clone, Debug, clap::Args, serde::Deserialize, serde::Serialize)]
pub struct RunArgs {
    /// A name in profiles/, a built-in profile (demo, mini, general, heldout-coco, nocaps, custom, field), or a .toml file
    /// [default: what --out has recorded, or else demo]
    #[arg(long, global = true, default_value = "", hide_default_value = true)]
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
    /// Loads and validates the settings. With an output folder and no profile, they start from that folder's record.
    pub fn resolve(&self) -> Result<Run> {
        let Self { profile, sources, set, out } = self.completed()?;
        let config = Config::load(&profile, &set)?;
        Ok(Run { config, out: Layout::new(&out.unwrap_or_default()), sources_file: sources })
    }

    /// The same, for a command that reads `inputs`. A setting that the flags do not state is the one that those were
    /// built with, and one that contradicts them is an error.
    pub fn resolve_reading(&self, inputs: &Inputs) -> Result<Run> {
        let mut run = self.resolve()?;
        if is_planning() {
            return Ok(run);
        }
        let origin = Origin::read(&run.out).ok().flatten();
        let is_foreign = match &origin {
            Some(origin) if !self.profile.is_empty() => origin.profile_hash != self.profile_hash()?,
            _ => false,
        };
        run.sources_file = run.sources_file.or_else(|| Some(origin?.sources?.path()));
        let stated = Stated { overrides: Config::keys_named(None, &self.set)?, is_all: is_foreign };
        run.config = inputs.reconcile(&run, &stated)?;
        Ok(run)
    }

    /// The same, for the command that builds `stage`, which also writes the output folder's record.
    pub fn resolve_stage(&self, stage: &str) -> Result<Run> {
        // The first stage decides the sources, and the others keep them.
        let run = if stage == "fetch" { self.resolve()? } else { self.resolve_reading(&Inputs::of(stage))? };
        self.record(&run).map(|()| run)
    }

    /// Makes `run` the record of its folder, unless these flags only go on from that.
    pub fn record(&self, run: &Run) -> Result<()> {
        if is_planning() || self.continued_record()?.is_some() {
            return Ok(());
        }
        let sources = run.sources_file.as_deref().map(SourcesFile::new);
        Origin { profile: self.profile.clone(), profile_hash: self.profile_hash()?, sources }.write(run)
    }

    /// The same flags, with the profile, the sources and the output folder that they leave unsaid.
    pub fn completed(&self) -> Result<Self> {
        let out = self.out_folder();
        let mut completed = Self { profile: self.profile_path(), out: Some(out.clone()), ..self.clone() };
        if let Some(origin) = self.continued_record()? {
            completed.profile = out.join(Layout::RECORDED_SETTINGS).display().to_string();
            completed.sources = completed.sources.or_else(|| Some(origin.sources?.path()));
        }
        Ok(completed)
    }

    /// The output folder that they name or imply.
    pub fn out_folder(&self) -> PathBuf {
        let usual = || Path::new("out").join(Path::new(self.profile_name()).file_stem().unwrap_or_default());
        self.out.clone().unwrap_or_else(usual)
    }

    /// Whether the profile or an override names `key`, which is a setting or `preset=NAME`. A record names none.
    pub fn names(&self, key: &str) -> Result<bool> {
        let profile = Some(self.profile_path()).filter(|path| !path.ends_with(Layout::RECORDED_SETTINGS));
        Ok(Config::keys_named(profile.as_deref(), &self.set)?.contains(key))
    }

    /// The record that these flags go on from. Where no command ever named a profile, overrides are always of the demo.
    fn continued_record(&self) -> Result<Option<Origin>> {
        let Some(out) = self.out.as_ref().filter(|_| self.profile.is_empty()) else { return Ok(None) };
        let has_overrides = self.set.iter().any(|text| !text.trim().is_empty());
        Ok(Origin::read(&Layout::new(out))?.filter(|origin| !origin.profile.is_empty() || !has_overrides))
    }

    fn profile_name(&self) -> &str {
        if self.profile.is_empty() { DEFAULT_PROFILE } else { &self.profile }
    }

    /// As for make, a name means its file in `profiles/` if there is one.
    fn profile_path(&self) -> String {
        let own = format!("profiles/{}.toml", self.profile_name());
        if Path::new(&own).is_file() { own } else { self.profile_name().to_owned() }
    }

    fn profile_hash(&self) -> Result<String> {
        Config::of_profile(&self.profile_path()).map(|config| digest::of_bytes(config.to_toml()))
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
    /// It with the settings that `inputs` were built with, where those differ.
    pub fn as_built(&self, inputs: &Inputs) -> Result<Self> {
        Ok(Self { config: inputs.reconcile(self, &Stated::default())?, ..self.clone() })
    }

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
