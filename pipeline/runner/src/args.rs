//! The flags that every stage takes, and how they combine with what the output folder has recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use mcnoc_schemas::config::{DEFAULT_PROFILE, PRESET_MARK, TrainingImages, lies_in, unread_setting};
use mcnoc_schemas::io::digest;
use mcnoc_schemas::{Config, Error, Layout, Result};

use crate::data_set;
use crate::inputs::{Inputs, Stated};
use crate::record::{ManualFlag, Origin, SourcesFile, holds_a_run, recorded_settings};
use crate::{Run, is_planning};

/// Raw flags that choose the settings, the sources and the output folder.
#[derive(Clone, Debug, Default, clap::Args, serde::Deserialize, serde::Serialize)]
pub struct RunArgs {
    /// A name in profiles/, a built-in profile (demo, mini, general, heldout-coco, nocaps, nocaps-submission, custom, field), or a .toml file
    /// [default: what --out has recorded, or else demo]
    #[arg(long, global = true, default_value = "", hide_default_value = true)]
    pub profile: String,
    /// A TOML file that names a local file for each role [default: the one that the output folder has recorded]
    #[arg(long, global = true, value_name = "FILE")]
    pub sources: Option<PathBuf>,
    /// Overrides, such as "manual.fraction=0.5 train.seed=1"
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The output folder [default: out/PROFILE]
    #[arg(long, global = true, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace the run in the output folder, even by one on another data set, and take nothing from its record
    #[arg(long, global = true)]
    #[serde(default)]
    pub replace: bool,
}

/// What a command starts from, before its overrides.
struct Base {
    config: Config,
    /// The record that it keeps the sources and the manual's flags of.
    origin: Option<Origin>,
}

impl RunArgs {
    /// Loads and validates the settings. With an output folder and no profile, they start from that folder's record.
    pub fn resolve(&self) -> Result<Run> {
        self.resolve_from(&self.base()?)
    }

    /// Loads the settings of a command that reads `inputs`. A setting that the flags do not state is the one that
    /// the inputs were built with, and one that contradicts them is an error.
    pub fn resolve_reading(&self, inputs: &Inputs) -> Result<Run> {
        self.reconciled(self.resolve()?, inputs)
    }

    /// Loads the settings of the command that builds `stage`, and writes them into the output folder's record.
    pub fn resolve_stage(&self, stage: &str) -> Result<Run> {
        let base = self.base()?;
        let run = self.checked_for_stage(self.resolve_from(&base)?, stage)?;
        // Another way to decode is tried without becoming the run's own.
        if stage != "evaluate" || !self.goes_on() {
            self.write_record(&run, base.origin, None)?;
        }
        Ok(run)
    }

    /// Loads and records the settings of `manual build`, whose `flags` take the place of the last build's.
    pub fn resolve_manual_build(&self, flags: &[String]) -> Result<Run> {
        let mut base = self.base()?;
        let earlier = base.origin.as_mut().map(|origin| std::mem::take(&mut origin.manual_flags)).unwrap_or_default();
        if self.goes_on() {
            let restored = Vec::from_iter(earlier.iter().map(|(key, flag)| format!("{key}={}", flag.displaced)));
            base.config = base.config.for_run_with(&restored)?;
        }
        let without_flags = self.resolve_from(&base)?;
        let run = Run { config: without_flags.config.for_run_with(flags)?, ..without_flags.clone() };
        let run = self.checked_for_stage(run, "manual")?;
        let flag = |key: String| {
            let value = run.config.value(&key)?.to_string();
            let displaced = without_flags.config.value(&key)?.to_string();
            Some((key, ManualFlag { value, displaced }))
        };
        let flags = Config::keys_named(None, flags)?.into_iter().filter_map(flag).collect();
        self.write_record(&run, base.origin, Some(flags)).map(|()| run)
    }

    /// Makes `run` the record of its folder.
    pub fn record(&self, run: &Run) -> Result<()> {
        self.write_record(run, self.base()?.origin, None)
    }

    /// Fails if the output folder holds a run on another data set than that of `run`, unless it is to be replaced.
    pub fn require_same_data_set(&self, run: &Run) -> Result<()> {
        if self.replace { Ok(()) } else { data_set::require_same(run, &self.stated()?) }
    }

    /// Fails if an override would be ignored by `command`, which reads only the settings in `sections`. One that only
    /// repeats what the run has already is no such request.
    pub fn require_within(&self, sections: &[&str], command: &str) -> Result<()> {
        let is_unread = |key: &String| !key.starts_with(PRESET_MARK) && !lies_in(key, sections);
        let unread = Vec::from_iter(self.stated()?.into_iter().filter(is_unread));
        if unread.is_empty() {
            return Ok(());
        }
        let base = self.base()?;
        let run = self.resolve_from(&base)?;
        let recorded = recorded_settings(&run.out)?;
        let is_repeated =
            |key: &str| recorded.iter().chain([&base.config]).any(|known| known.value(key) == run.config.value(key));
        unread.iter().find(|key| !is_repeated(key)).map_or(Ok(()), |key| Err(unread_setting(key, sections, command)))
    }

    /// These flags, with the profile, the sources and the output folder that they leave unsaid.
    pub fn completed(&self) -> Result<Self> {
        let run = self.resolve()?;
        let record = run.out.path(Layout::RECORDED_SETTINGS);
        if self.goes_on() && !record.exists() {
            self.require_a_profile(&run)?;
        }
        let profile =
            if self.goes_on() && record.exists() { record.display().to_string() } else { self.profile_path() };
        Ok(Self { profile, sources: run.sources_file, out: Some(self.out_folder()), ..self.clone() })
    }

    /// These flags, for a command that parses a file of the user's. Flags that name no run stand for the demo, whose
    /// linear parser is not what that text should get.
    #[must_use]
    pub fn for_own_text(mut self) -> Self {
        if self.profile.is_empty() && self.out.is_none() {
            self.set.insert(0, "parser.prose=neural".to_owned());
        }
        self
    }

    /// The name of the profile that the settings come from, and each `KEY=VALUE` that is laid over it.
    pub fn profile_and_overrides(&self) -> Result<(String, Vec<String>)> {
        let origin = self.next_origin(self.base()?.origin)?;
        let flags = origin.manual_flags.iter().filter(|_| self.goes_on());
        let flags = flags.map(|(key, flag)| format!("{key}={}", flag.value));
        Ok((origin.profile_name().to_owned(), origin.overrides.iter().cloned().chain(flags).collect()))
    }

    /// The output folder that these flags name or imply.
    pub fn out_folder(&self) -> PathBuf {
        let usual = || Path::new("out").join(Path::new(self.profile_name()).file_stem().unwrap_or_default());
        self.out.clone().unwrap_or_else(usual)
    }

    /// Whether the profile or an override names `key`, which is a setting or `preset=NAME`. A record names none.
    pub fn names(&self, key: &str) -> Result<bool> {
        let profile = Some(self.profile_path()).filter(|path| !path.ends_with(Layout::RECORDED_SETTINGS));
        Ok(Config::keys_named(profile.as_deref(), &self.set)?.contains(key))
    }

    /// These flags as words, for another binary.
    pub fn words(&self) -> Vec<OsString> {
        let paths = [("--sources=", &self.sources), ("--out=", &self.out)].into_iter();
        let paths =
            paths.filter_map(|(flag, path)| Some([flag.as_ref(), path.as_ref()?.as_os_str()].join("".as_ref())));
        let texts = self.set.iter().map(|text| format!("--set={text}")).chain([format!("--profile={}", self.profile)]);
        texts.chain(self.replace.then(|| "--replace".to_owned())).map(OsString::from).chain(paths).collect()
    }

    /// Whether these flags go on from the run in their output folder, and not from a profile.
    fn goes_on(&self) -> bool {
        let has_settings = |out: &Layout| out.path(Layout::RECORDED_SETTINGS).exists() || holds_a_run(out);
        self.profile.is_empty() && !self.replace && self.out.as_ref().is_some_and(|out| has_settings(&Layout::new(out)))
    }

    fn stated(&self) -> Result<BTreeSet<String>> {
        Config::keys_named(None, &self.set)
    }

    fn base(&self) -> Result<Base> {
        let out = Layout::new(&self.out_folder());
        if self.goes_on()
            && let Some(config) = recorded_settings(&out)?
        {
            return Ok(Base { config, origin: Origin::read(&out)? });
        }
        let config = Config::of_profile(&self.profile_path())?;
        let wanted = config.for_run_with(&self.set)?;
        let is_same_data_set = |recorded: Config| data_set::difference_in_images(&recorded, &wanted).is_none();
        // A named profile mends a damaged record.
        let origin = Origin::read(&out).ok().flatten();
        let origin =
            origin.filter(|_| !self.replace && recorded_settings(&out).ok().flatten().is_some_and(is_same_data_set));
        Ok(Base { config, origin })
    }

    fn resolve_from(&self, Base { config, origin }: &Base) -> Result<Run> {
        let stated = self.stated()?;
        let flags = origin.iter().flat_map(|origin| &origin.manual_flags).filter(|(key, _)| !stated.contains(*key));
        let overrides = flags.map(|(key, flag)| format!("{key}={}", flag.value)).chain(self.set.iter().cloned());
        Ok(Run {
            config: config.for_run_with(&Vec::from_iter(overrides))?,
            out: Layout::new(&self.out_folder()),
            sources_file: self.sources.clone().or_else(|| Some(origin.as_ref()?.sources.as_ref()?.path())),
        })
    }

    fn reconciled(&self, mut run: Run, inputs: &Inputs) -> Result<Run> {
        if is_planning() {
            return Ok(run);
        }
        let origin = Origin::read(&run.out).ok().flatten();
        let is_foreign = match &origin {
            Some(_) if self.profile.is_empty() => false,
            Some(Origin { profile_settings_hash: Some(hash), .. }) => *hash != self.profile_settings_hash()?,
            Some(origin) => origin.profile_name() != self.profile,
            None => false,
        };
        run.sources_file = run.sources_file.or_else(|| Some(origin?.sources?.path()));
        run.config = inputs.reconcile(&run, &Stated { overrides: self.stated()?, is_all: is_foreign })?;
        Ok(run)
    }

    fn checked_for_stage(&self, run: Run, stage: &str) -> Result<Run> {
        if stage == "fetch" && self.goes_on() && !run.out.path(Layout::RECORDED_SETTINGS).exists() {
            self.require_a_profile(&run)?;
        }
        // The first stage has no inputs whose settings it could take.
        let run = if stage == "fetch" { run } else { self.reconciled(run, &Inputs::of(stage))? };
        if run.config.dataset.train == TrainingImages::None && ["corpus", "train"].contains(&stage) {
            let remedy = "stop at `make shards`, and caption those with `mcnoc evaluate --checkpoint general`";
            return Err(Error::setting("dataset.train", "it is `none`, so this run trains no model", remedy));
        }
        self.require_same_data_set(&run)?;
        self.require_a_generator_for_its_settings(&run).map(|()| run)
    }

    /// The cells of a sweep, which replace their runs, share overrides that only some of them may read.
    fn require_a_generator_for_its_settings(&self, run: &Run) -> Result<()> {
        if self.replace || run.config.generator.language_model().is_some() || !run.config.train.init_from.is_empty() {
            return Ok(());
        }
        let defaults = Config::defaults()?;
        let mut keys = Config::assignments(&self.set).filter_map(|assignment| Some(assignment.split_once('=')?.0));
        match keys.find(|key| lies_in(key, &["generator"]) && run.config.value(key) != defaults.value(key)) {
            Some(key) => {
                Err(Error::setting(key, "it has no effect on the UpDown generator", "add preset=language-model"))
            }
            None => Ok(()),
        }
    }

    /// Manifests do not say where the sources came from, so only the demo can be fetched again without a record.
    fn require_a_profile(&self, run: &Run) -> Result<()> {
        if run.config.dataset.synthetic {
            return Ok(());
        }
        let remedy = "name the PROFILE, SOURCES and SET that it was built with, which records them";
        Err(Error::input(run.out.root(), "this run has no record of its profile", remedy))
    }

    /// The origin that the folder has once these flags are laid over `kept`.
    fn next_origin(&self, kept: Option<Origin>) -> Result<Origin> {
        let mut origin = kept.unwrap_or_default();
        if !self.goes_on() {
            origin.profile.clone_from(&self.profile);
            origin.profile_settings_hash = Some(self.profile_settings_hash()?);
            origin.overrides.clear();
        }
        for assignment in Config::assignments(&self.set) {
            let key = assignment.split_inclusive('=').next().unwrap_or_default();
            origin
                .overrides
                .retain(|earlier| earlier != assignment && (key == PRESET_MARK || !earlier.starts_with(key)));
            origin.overrides.push(assignment.to_owned());
        }
        let stated = self.stated()?;
        origin.manual_flags.retain(|key, _| !stated.contains(key));
        Ok(origin)
    }

    fn write_record(
        &self,
        run: &Run,
        kept: Option<Origin>,
        manual_flags: Option<BTreeMap<String, ManualFlag>>,
    ) -> Result<()> {
        let adds_nothing = self.stated()?.is_empty() && self.sources.is_none() && manual_flags.is_none();
        // Settings that were pieced together from manifests are no record.
        if is_planning() || self.goes_on() && (adds_nothing || kept.is_none()) {
            return Ok(());
        }
        let mut origin = self.next_origin(kept)?;
        origin.sources = run.sources_file.as_deref().map(SourcesFile::new);
        origin.manual_flags = manual_flags.unwrap_or(origin.manual_flags);
        origin.write(run)
    }

    fn profile_name(&self) -> &str {
        if self.profile.is_empty() { DEFAULT_PROFILE } else { &self.profile }
    }

    /// As for make, a name means its file in `profiles/` if there is one.
    fn profile_path(&self) -> String {
        let file = format!("profiles/{}.toml", self.profile_name());
        if Path::new(&file).is_file() { file } else { self.profile_name().to_owned() }
    }

    fn profile_settings_hash(&self) -> Result<String> {
        Ok(digest::of_bytes(serde_json::json!(Config::named_by_profile(&self.profile_path())?).to_string()))
    }
}
