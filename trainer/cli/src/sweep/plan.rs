//! A sweep as cells and a tree of jobs, in which work that cells have in common is one job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_schemas::{Config, Error, Layout, Result, RunArgs, Split, output, seeded_rank};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Request;
use super::file::{Row, SweepFile};
use crate::evaluate::default_splits;
use crate::train::template_settings;

/// Longer folder names are cut.
const NAME_LENGTH: usize = 60;

/// Everything that a job needs to know. Paths are as the user gave them, so jobs start in the same folder.
#[derive(Deserialize, Serialize)]
pub(crate) struct Plan {
    pub(crate) title: String,
    pub(crate) folder: PathBuf,
    pub(super) store: PathBuf,
    pub(crate) split: Split,
    pub(crate) manual_only: bool,
    pub(super) columns: Vec<[String; 2]>,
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
    pub(super) step: Step,
    /// The first cell that needs it, in whose folder it runs.
    pub(super) cell: usize,
    pub(super) after: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(super) enum Step {
    /// The sources, the class table and the triplets.
    Text,
    Manual,
    /// One share, and the number of shares.
    Features(usize, usize),
    Shards,
    Template,
    Train,
    Evaluate,
}

impl Step {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Manual => "manual",
            Self::Features(..) => "features",
            Self::Shards => "shards",
            Self::Template => "template",
            Self::Train => "train",
            Self::Evaluate => "evaluate",
        }
    }

    pub(super) fn uses_the_device(self) -> bool {
        !matches!(self, Self::Text | Self::Manual | Self::Shards)
    }
}

impl Plan {
    /// It checks the settings of every cell, so that a mistake shows before any work.
    pub(super) fn new(request: &Request) -> Result<Self> {
        let base = request.run.resolve()?;
        let path = Path::new(&request.sweep);
        let file = SweepFile::read(path)?;
        let name = path.file_stem().unwrap_or_default();
        let mut plan = Self {
            rows: file.rows(path)?,
            title: file.title.unwrap_or_else(|| name.to_string_lossy().into_owned()),
            folder: base.out.path("sweeps").join(name),
            store: base.out.path("store"),
            split: request.split.or(file.split).unwrap_or(default_splits(&base)[0]),
            manual_only: file.manual_only,
            columns: file.columns,
            cells: Vec::new(),
            jobs: Vec::new(),
        };
        // Cells use the lock file and the manual's edits of the run that they lie in.
        let inherit = |key: &str, own: &str, name: &str| {
            own.is_empty().then(|| format!("{key}={}", toml::Value::from(base.out.path(name).display().to_string())))
        };
        let lock = inherit("fetch.lock", &base.config.fetch.lock, Layout::SOURCES_LOCK);
        let edits = inherit("manual.edits", &base.config.manual.edits, Layout::MANUAL_EDITS);
        let inherited =
            Vec::from_iter(lock.into_iter().chain(edits.filter(|_| base.out.path(Layout::MANUAL_EDITS).exists())));
        let mut folders = HashSet::new();
        let mut planned = HashMap::new();
        for (index, row) in plan.rows.clone().into_iter().enumerate() {
            let given = Some(request.seeds.clone()).filter(|seeds| !seeds.is_empty());
            let seeds = given.or(row.seeds).or(file.seeds.clone()).filter(|seeds| !seeds.is_empty());
            let names =
                (1..).map(|copy| folder_name(&row.name) + &if copy == 1 { String::new() } else { format!("-{copy}") });
            let folder = names.into_iter().find(|name| folders.insert(name.clone())).unwrap_or_default();
            for seed in BTreeSet::from_iter(seeds.unwrap_or(vec![base.config.train.seed])) {
                let name = format!("{folder}-seed{seed}");
                let seeded = format!("train.seed={seed} manual.seed={seed}");
                // A row that names a seed of its own keeps it.
                let set =
                    [&inherited[..], std::slice::from_ref(&file.set), &request.run.set, &[seeded, row.set.clone()]]
                        .concat();
                let run = RunArgs { set, out: Some(plan.folder.join("cells").join(&name)), ..request.run.clone() };
                let config = run.resolve().map_err(|error| match error {
                    Error::Setting { key, problem, remedy } => {
                        Error::input(path, problem, remedy).at(format!("row `{}`, `{key}`", row.name))
                    }
                    other => other,
                })?;
                let last_job = plan.add_jobs(&name, &config.config, request.feature_jobs.get(), &mut planned)?;
                plan.cells.push(Cell { row: index, seed, run, last_job });
            }
        }
        Ok(plan)
    }

    /// Adds those of the next cell's jobs that no earlier cell has, and returns its last.
    fn add_jobs(
        &mut self,
        cell_name: &str,
        config: &Config,
        shares: usize,
        planned: &mut HashMap<String, Vec<usize>>,
    ) -> Result<usize> {
        let Config { dataset, demo, downloads, fetch, corpus, parser, manual, features, shards, model, train, .. } =
            config;
        let template = template_settings(train)?;
        let mut levels = vec![(vec![Step::Text], json!([dataset, demo, downloads, fetch, corpus, parser]))];
        if !self.manual_only {
            levels.push(((0..shares).map(|share| Step::Features(share, shares)).collect(), json!(features)));
            levels.push((vec![Step::Shards], json!(shards)));
            levels.extend((!train.joint).then(|| (vec![Step::Template], json!([model, template]))));
            levels.push((vec![Step::Train], json!([manual, model, train])));
        }
        // The last job is the cell's own, even where another cell has the same settings.
        levels.push((vec![if self.manual_only { Step::Manual } else { Step::Evaluate }], json!(cell_name)));
        let mut key = String::new();
        let mut after = Vec::new();
        for (steps, settings) in levels {
            key += &format!("{}{settings}", steps[0].name());
            let add = |step: Step| {
                let share = if let Step::Features(share, _) = step { format!("-{share}") } else { String::new() };
                let name = format!("{cell_name}.{}{share}", step.name());
                self.jobs.push(Job { name, step, cell: self.cells.len(), after: after.clone() });
                self.jobs.len() - 1
            };
            after = planned.entry(key.clone()).or_insert_with(|| steps.into_iter().map(add).collect()).clone();
        }
        Ok(after[0])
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
        self.folder.join("logs").join(format!("{}.log", job.name))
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

/// Of characters that are safe in any file system, shell and scheduler.
fn folder_name(row: &str) -> String {
    let words = row.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = Vec::from_iter(words).join("-").to_lowercase().chars().take(NAME_LENGTH).collect();
    if name.is_empty() { "row".to_owned() } else { name }
}
