//! A sweep as cells and a tree of jobs, in which work that cells have in common is one job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_metrics::SpiceJar;
use mcnoc_runner::{Program, RunArgs, STAGES, StageSpec};
use mcnoc_schemas::config::Method;
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::{Config, Error, Layout, Result, Split, seeded_rank};
use mcnoc_train::default_splits;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::file::{Row, SweepFile};
use super::options::SweepOptions;
use crate::figures::{Column, check_figure};

/// Longer folder names are cut.
const NAME_LENGTH: usize = 60;

/// Everything that a job needs to know. Paths are as the user gave them, so jobs start in the same folder.
#[derive(Deserialize, Serialize)]
pub(crate) struct SweepPlan {
    pub(crate) title: String,
    /// The sentence that says which profile and overrides every row starts from.
    #[serde(default)]
    pub(super) basis: Option<String>,
    pub(crate) folder: PathBuf,
    pub(super) store: PathBuf,
    pub(crate) split: Split,
    pub(crate) manual_only: bool,
    /// Each heading, and the figure under it.
    pub(super) columns: Vec<[String; 2]>,
    /// The setting that its rows are plotted against.
    #[serde(default)]
    pub(super) curve: Option<String>,
    #[serde(default)]
    pub(super) spice: Option<SpiceJar>,
    pub(crate) rows: Vec<Row>,
    pub(crate) cells: Vec<Cell>,
    /// Each comes after those that it waits for.
    pub(super) jobs: Vec<Job>,
}

/// One row with one seed.
#[derive(Deserialize, Serialize)]
pub(crate) struct Cell {
    pub(crate) row: usize,
    pub(crate) seed: u64,
    pub(crate) run: RunArgs,
    last_job: usize,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Job {
    pub(super) name: String,
    /// A name that is shared by every job that does the same stages.
    pub(super) kind: String,
    /// Its own stages and all before them, in order.
    pub(super) stages: Vec<String>,
    /// As `--shard` takes it, if its stage is divided among jobs.
    pub(super) share: Option<String>,
    pub(super) uses_device: bool,
    /// The first cell that needs it, in whose folder it runs.
    pub(super) cell: usize,
    pub(super) after: Vec<usize>,
}

/// The stages up to `goal`, by the job that they are a part of. The last job takes the goal's name.
fn stages_by_job(goal: &'static str, config: &Config) -> Vec<(&'static str, Vec<&'static StageSpec>)> {
    let mut jobs: Vec<(&str, Vec<&StageSpec>)> = Vec::new();
    let stages = StageSpec::named(goal).map(StageSpec::with_earlier).unwrap_or_default();
    // Joint training fits the template along with the rest, and one that reads the manual must wait for it.
    let has_template_job = !config.train.joint && !config.generator.needs_manual();
    for stage in stages.into_iter().filter(|stage| has_template_job || stage.name != "template") {
        match jobs.iter_mut().find(|(kind, _)| *kind == stage.job) {
            Some((_, job_stages)) => job_stages.push(stage),
            None => jobs.push((stage.job, vec![stage])),
        }
    }
    if let Some((kind, _)) = jobs.last_mut() {
        *kind = goal;
    }
    jobs
}

impl SweepPlan {
    /// It checks the columns and the settings of every cell, so that a mistake shows before any work.
    pub(super) fn new(sweep: &SweepOptions) -> Result<Self> {
        let arguments = sweep.run.completed()?;
        let arguments = RunArgs { replace: true, ..arguments };
        let base = arguments.resolve()?;
        let (profile, overrides) = sweep.run.profile_and_overrides()?;
        let with_overrides =
            if overrides.is_empty() { String::new() } else { format!(", with {}", overrides.join(" ")) };
        let path = Path::new(&sweep.sweep);
        let file = SweepFile::read(path)?;
        let name = path.file_stem().unwrap_or_default();
        let mut plan = Self {
            rows: file.rows(path)?,
            title: file.title.unwrap_or_else(|| name.to_string_lossy().into_owned()),
            basis: Some(format!("Every row starts from the profile {profile}{with_overrides}.")),
            folder: base.out.path(Layout::SWEEPS).join(name),
            store: base.out.path(Layout::STORE),
            split: sweep.split.or(file.split).unwrap_or(default_splits(&base)[0]),
            manual_only: file.manual_only,
            columns: file.columns.into_iter().map(Column::pair).collect(),
            curve: file.curve,
            spice: sweep.spice.clone().filter(|_| !file.manual_only),
            cells: Vec::new(),
            jobs: Vec::new(),
        };
        if let Some(spice) = &mut plan.spice {
            spice.check()?;
            spice.cache = Some(plan.store.join(Layout::STATE).join("spice"));
        }
        // Cells use the lock file and the manual's edits of the run that they lie in.
        let inherit = |key: &str, stated: &str, name: &str| {
            stated.is_empty().then(|| format!("{key}={}", toml::Value::from(base.out.path(name).display().to_string())))
        };
        let lock = inherit("fetch.lock", &base.config.fetch.lock, Layout::SOURCES_LOCK);
        let edits = inherit("manual.edits", &base.config.manual.edits, Layout::MANUAL_EDITS);
        let inherited =
            Vec::from_iter(lock.into_iter().chain(edits.filter(|_| base.out.path(Layout::MANUAL_EDITS).exists())));
        let mut folders = HashSet::new();
        let mut planned = HashMap::new();
        let keys = Config::assignments(&sweep.run.set).filter_map(|assignment| Some(assignment.split_once('=')?.0));
        let mut overruled = Vec::from_iter(keys.filter_map(|key| Some((key, base.config.value(key)?))));
        // A file may serve several profiles, so the benchmark's objects always count.
        let mut held_out = BTreeSet::from_iter(Config::defaults()?.dataset.held_out);
        for (index, row) in plan.rows.clone().into_iter().enumerate() {
            let given = Some(sweep.seeds.clone()).filter(|seeds| !seeds.is_empty());
            let seeds = given.or(row.seeds).or(file.seeds.clone()).filter(|seeds| !seeds.is_empty());
            let names =
                (1..).map(|copy| folder_name(&row.name) + &if copy == 1 { String::new() } else { format!("-{copy}") });
            let folder = names.into_iter().find(|name| folders.insert(name.clone())).unwrap_or_default();
            for seed in BTreeSet::from_iter(seeds.unwrap_or(vec![base.config.train.seed])) {
                let name = format!("{folder}-seed{seed}");
                let seeded = format!("train.seed={seed} manual.seed={seed}");
                // A row that names a seed of its own keeps it.
                let set = [&inherited[..], std::slice::from_ref(&file.set), &sweep.run.set, &[seeded, row.set.clone()]]
                    .concat();
                let run = RunArgs { set, out: Some(plan.folder.join("cells").join(&name)), ..arguments.clone() };
                let config = checked(&run).map_err(|error| match error {
                    Error::Setting { key, problem, remedy } => {
                        Error::input(path, problem, remedy).at(format!("row `{}`, `{key}`", row.name))
                    }
                    other => other,
                })?;
                let last_job = plan.add_jobs(&name, &config, sweep.feature_jobs.get(), &mut planned)?;
                overruled.retain(|(key, asked)| config.value(key).as_ref() != Some(asked));
                held_out.extend(config.dataset.held_out);
                plan.cells.push(Cell { row: index, seed, run, last_job });
            }
        }
        if let Some((key, _)) = overruled.first() {
            let remedy = "leave it out, and give seeds as SEEDS. To change the rows, copy the sweep with `mcnoc init`";
            return Err(Error::setting(key, "it has no effect, since every cell of this sweep sets its own", remedy));
        }
        // A preset is another method, so a row that runs under one is no longer what its name says.
        for preset in overrides.iter().filter(|assignment| assignment.starts_with("preset=")) {
            plan.rows.iter_mut().for_each(|row| row.add_to_name(preset));
        }
        let held_out = Vec::from_iter(held_out.iter().map(String::as_str));
        for [_, figure] in &plan.columns {
            check_figure(figure, &held_out).map_err(|nearest| {
                let problem = format!("there is no figure `{figure}`");
                Error::input(path, problem, format!("did you mean `{nearest}`?")).at("`columns`")
            })?;
        }
        Ok(plan)
    }

    /// Fails if a cell is there from a sweep on another data set, unless the user asks to replace it.
    pub(super) fn require_same_data_set(&self, sweep: &SweepOptions) -> Result<()> {
        self.cells.iter().try_for_each(|cell| {
            RunArgs { replace: sweep.run.replace, ..cell.run.clone() }.require_same_data_set(&cell.run.resolve()?)
        })
    }

    /// Adds those of the next cell's jobs that no earlier cell has, and returns its last.
    fn add_jobs(
        &mut self,
        cell_name: &str,
        config: &Config,
        shares: usize,
        planned: &mut HashMap<String, Vec<usize>>,
    ) -> Result<usize> {
        let goal = if self.manual_only { "manual" } else { "evaluate" };
        let mut key = String::new();
        let mut after = Vec::new();
        let mut earlier = Vec::new();
        for (kind, job_stages) in stages_by_job(goal, config) {
            key += kind;
            for stage in &job_stages {
                key += &stage.settings_of(config)?.to_toml();
            }
            // The last job is the cell's own, even where another cell has the same settings.
            if kind == goal {
                key += cell_name;
            }
            key = seeded_rank(0, &key);
            let is_run = |stage: &&StageSpec| {
                earlier.contains(&stage.name) || job_stages.iter().any(|other| other.name == stage.name)
            };
            let stages = Vec::from_iter(STAGES.iter().filter(is_run).map(|stage| stage.name.to_owned()));
            let divides = job_stages.iter().any(|stage| stage.resources.divides);
            let add = |index: usize| {
                self.jobs.push(Job {
                    name: if divides { format!("{cell_name}.{kind}-{index}") } else { format!("{cell_name}.{kind}") },
                    kind: kind.to_owned(),
                    stages: stages.clone(),
                    share: divides.then(|| format!("{index}/{shares}")),
                    uses_device: job_stages.iter().any(|stage| stage.resources.takes_a_sweeps_device()),
                    cell: self.cells.len(),
                    after: after.clone(),
                });
                self.jobs.len() - 1
            };
            after = planned
                .entry(key.clone())
                .or_insert_with(|| (0..if divides { shares } else { 1 }).map(add).collect())
                .clone();
            earlier
                .extend(job_stages.iter().filter(|stage| stage.program != Program::NextStage).map(|stage| stage.name));
        }
        Ok(after[0])
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        json::read(path, "a sweep's plan")
    }

    /// Under a name that no other plan has, since jobs of an earlier one may still be queued.
    pub(super) fn save(&self) -> Result<PathBuf> {
        let hash = seeded_rank(0, &json!(self).to_string());
        let path = self.folder.join(Layout::STATE).join(format!("plan-{}.json", &hash[..12]));
        output::write_json(&path, self).map(|()| path)
    }

    pub(super) fn describe(&self) -> String {
        let line = |job: &Job| match job.after.first() {
            Some(&first) => format!("\n  {}, after {}", job.name, self.jobs[first].name),
            None => format!("\n  {}", job.name),
        };
        let jobs = String::from_iter(self.jobs.iter().map(line));
        format!("{} rows, {} cells and {} jobs:{jobs}", self.rows.len(), self.cells.len(), self.jobs.len())
    }

    pub(super) fn log(&self, job: &Job) -> PathBuf {
        self.folder.join(Layout::LOGS).join(format!("{}.log", job.name))
    }

    /// The file that says that `job` has succeeded since the sweep was last started.
    pub(super) fn mark(&self, job: &Job) -> PathBuf {
        self.folder.join(Layout::STATE).join("done").join(&job.name)
    }

    pub(crate) fn has_finished(&self, cell: &Cell) -> bool {
        self.mark(&self.jobs[cell.last_job]).exists()
    }

    /// The jobs that could run, and did not succeed.
    pub(super) fn failures(&self) -> impl Iterator<Item = &Job> {
        let is_done = |job: &Job| self.mark(job).exists();
        self.jobs.iter().filter(move |job| !is_done(job) && job.after.iter().all(|&other| is_done(&self.jobs[other])))
    }
}

/// A cell's settings, unless they ask for a method that its model could not do.
fn checked(cell: &RunArgs) -> Result<Config> {
    let config = cell.resolve()?.config;
    let Config { model, train, decode, .. } = &config;
    let lacking = match decode.method {
        // Such a model has its own shape.
        _ if !train.init_from.is_empty() => None,
        Method::Copy if model.copy_share == 0.0 && cell.names("decode.method")? => Some("model.copy_share"),
        Method::Replace | Method::Reconstruct if model.masked_classes == 0 => Some("model.masked_classes"),
        Method::Replace | Method::Reconstruct if train.position_weight == 0.0 => Some("train.position_weight"),
        _ => None,
    };
    match lacking {
        Some(key) => Err(Error::setting("decode.method", format!("it needs {key} above 0"), "change one of the two")),
        None => Ok(config),
    }
}

/// A name of characters that are safe in any file system, shell and scheduler.
fn folder_name(row: &str) -> String {
    let words = row.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = Vec::from_iter(words).join("-").to_lowercase().chars().take(NAME_LENGTH).collect();
    if name.is_empty() { "row".to_owned() } else { name }
}
