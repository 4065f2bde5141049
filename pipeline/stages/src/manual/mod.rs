//! Builds the manual, and the commands that inspect and edit one.
//!
//! ```text
//! triplets ────┬─ count ── select ── the user's edits ── sample ── control ── manual.parquet
//! definitions ─┘
//! ```
//!
//! Counting is a stage of its own, so every later step can be redone in a moment.

mod count;
mod definitions;
mod diff;
mod domain_report;
mod edit;
mod edits;
mod evidence;
mod export;
mod junk;
mod sample;
mod select;
mod sheets;
mod show;
mod sources;
mod stats;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_runner::{Counts, Outcome, Run, Stage};
use mcnoc_schemas::io::{Reads, note_read, output};
use mcnoc_schemas::table::{ManualEntry, Writer, relations};
use mcnoc_schemas::{ClassTable, Layout};
use tracing::info;

use crate::classes;
use crate::provenance::Provenance;
use edits::Edits;

pub use diff::diff;
pub use edit::{Additions, add, import};
pub use evidence::evidence;
pub use export::export;
pub use show::show;
pub use sources::sources;
pub use stats::{Stats, stats};

/// Writes `triplet-counts.parquet` and `manual.parquet`, and for the user's own text `domain-report.csv`.
pub fn run(run: &Run) -> Result<()> {
    let classes = prepare(run)?;
    let (provenance, stage) = declare(run)?;
    let outcome =
        stage.run(|staging, counts| write(run, &classes, &provenance, &staging.join(Layout::MANUAL), counts))?;
    if outcome == Outcome::Built {
        sources::summary(run, &classes)?.iter().for_each(|line| info!("  {line}"));
    }
    domain_report::run(run, &classes)
}

/// The manual's stage, and what its file says of itself.
fn declare(run: &Run) -> Result<(Provenance, Stage)> {
    let stage = with_inputs(Stage::new(run.out.root(), "manual", 3), run)?.output(Layout::MANUAL);
    Ok(Provenance::of(run, stage, &["classes", "corpus", &Layout::part(Layout::TRIPLETS, 0)])?)
}

/// Declares all that the manual is made from.
fn with_inputs(stage: Stage, run: &Run) -> Result<Stage> {
    let settings = &run.config.manual;
    Ok(stage
        .input("classes", &run.out.path(Layout::CLASSES))
        .input("counts", &run.out.path(Layout::TRIPLET_COUNTS))
        .optional_input("edits", Edits::existing(run)?.as_deref())
        .optional_input("objects", (!settings.objects_file.is_empty()).then(|| settings.objects_file.as_ref()))
        .built_in("relations.toml", relations::GROUPS)
        .setting("manual", settings)
        .setting("recipe", &run.config.recipe)
        .setting("sample", &run.config.sample))
}

/// Writes the manual to `path`, and leaves the run's own as it is.
pub fn write_copy(run: &Run, path: &Path) -> Result<()> {
    let mut counts = Counts::default();
    let reads = Reads::watch();
    let unwritable = |cause| mcnoc_schemas::Error::writing(path, cause);
    let scratch = tempfile::tempdir().map_err(unwritable)?;
    write_to(run, &scratch.path().join(Layout::MANUAL), &mut counts)?;
    refuse_to_replace(&reads, run, path)?;
    output::write(path, std::fs::read(scratch.path().join(Layout::MANUAL)).map_err(unwritable)?)?;
    info!("{}: {counts}", path.display());
    Ok(())
}

/// Writes the manual to a `path` that nothing else needs.
pub(crate) fn write_to(run: &Run, path: &Path, counts: &mut Counts) -> Result<()> {
    let classes = prepare(run)?;
    write(run, &classes, &declare(run)?.0, path, counts)
}

/// The file of the user's edits, if there is one.
pub(crate) fn edits_file(run: &Run) -> mcnoc_schemas::Result<Option<PathBuf>> {
    Edits::existing(run)
}

/// Fails if `path` has been read, or is the run's manual or a file that this is made from.
fn refuse_to_replace(reads: &Reads, run: &Run, path: &Path) -> mcnoc_schemas::Result<()> {
    let sources = run.sources().unwrap_or_default();
    let files = [run.out.path(Layout::MANUAL), Edits::path(run), run.config.manual.objects_file.clone().into()];
    files.iter().map(AsRef::as_ref).chain(sources.listed().map(|(_, file)| file)).for_each(note_read);
    reads.refuse_to_replace(path)
}

/// Brings the counts up to date, and returns the class table.
fn prepare(run: &Run) -> Result<ClassTable> {
    let classes = classes::read(run)?;
    definitions::run(run, &classes)?;
    count::run(run, &classes).map(|()| classes)
}

/// The manual before sampling: what the settings select, with the user's edits.
fn whole(run: &Run, classes: &ClassTable, counts: &mut Counts) -> Result<Vec<ManualEntry>> {
    let edits = Edits::read(run, classes)?;
    Ok(edits.apply(select::select(run, classes, counts)?, counts))
}

fn write(run: &Run, classes: &ClassTable, provenance: &Provenance, path: &Path, counts: &mut Counts) -> Result<()> {
    let whole = whole(run, classes, counts)?;
    let manual = sample::drawn(&whole, &run.config)?;
    counts.discard("triplets outside the sample or the control", whole.len() - manual.len());
    let places = places(&manual, classes);
    counts.keep("objects", objects(&manual).len() - places);
    if places > 0 {
        counts.keep("places", places);
    }
    counts.keep("relations", relations(&manual).len());
    counts.keep("triplets", manual.len());
    let mut writer = Writer::new(path, None).with_provenance(&provenance.json());
    manual.into_iter().try_for_each(|entry| writer.push(entry))?;
    Ok(writer.finish()?)
}

/// Subject, relation and object, by which a manual is sorted.
type Key = [String; 3];

fn key(entry: &ManualEntry) -> Key {
    [entry.subject.clone(), entry.relation.clone(), entry.object.clone()]
}

fn objects(manual: &[ManualEntry]) -> BTreeSet<&String> {
    manual.iter().flat_map(|entry| [&entry.subject, &entry.object]).collect()
}

fn relations(manual: &[ManualEntry]) -> BTreeSet<&String> {
    manual.iter().map(|entry| &entry.relation).collect()
}

/// How many of its [`objects`] are places.
fn places(manual: &[ManualEntry], classes: &ClassTable) -> usize {
    objects(manual).into_iter().filter_map(|name| classes.find(name)).filter(|&class| classes.is_place(class)).count()
}
