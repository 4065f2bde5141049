//! Joins captions, boxes, labels and features into the shards of each split.

mod audit;
mod join;
mod labels;
pub(crate) mod text;
mod vocabulary;

use std::path::{Path, PathBuf};

use mcnoc_language::tokenise;
use mcnoc_runner::{Counts, Run, Stage, is_planning};
use mcnoc_schemas::config::{DatasetKind, TrainingImages};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::captions::Described;
use mcnoc_schemas::{ClassTable, Error, HeldOut, Layout, Result, Role, Share, Sources, Split, first_few, table};
use tracing::info;

use crate::dataset::{Group, Images};
use crate::provenance::Provenance;
use crate::{classes, corpus, features};
use join::{Join, Part};
use text::TextWriter;
use vocabulary::WordCounts;

pub use audit::{Audit, stats, verify};

const WITHOUT_FEATURES: &str = "images without features";

/// The splits that a run has shards of.
pub(crate) fn splits(run: &Run) -> impl Iterator<Item = Split> {
    let dataset = &run.config.dataset;
    Split::ALL.into_iter().filter(|split| match split {
        Split::Train => dataset.train != TrainingImages::None,
        Split::Val => true,
        Split::Test => dataset.test || dataset.kind == DatasetKind::Split,
    })
}

/// Writes `shards/`. Nothing in `shards/train` names a held-out object.
pub fn run(run: &Run) -> Result<()> {
    run_share(run, Share::WHOLE)
}

/// Builds the shards among several workers. Each sets its share of the tables aside, and whoever finds them all there puts
/// `shards/` together. The bytes do not depend on the number of workers.
pub fn run_share(run: &Run, share: Share) -> Result<()> {
    let sources = run.sources()?;
    let classes = classes::read(run)?;
    let tables = Group::of(run).iter().map(|&group| features::tables(run, group)).collect::<Result<Vec<_>>>()?;
    let earlier = ["classes", &Layout::part(Group::of(run)[0].folder(), 0)];
    let (mut provenance, stage) = Provenance::of(run, declare(run, &sources, &tables)?, &earlier)?;
    let hashes = stage.planned()?.inputs;
    for (group, parts) in Group::of(run).iter().zip(&tables) {
        let hashes = Vec::from_iter((0..parts.len()).map(|part| hashes[&Layout::part(group.folder(), part)].clone()));
        provenance.add_features(group.roles()[1], &hashes);
    }
    let provenance = &provenance.json();
    let aside = stage.state_file()?;
    let held_out = HeldOut::new(&run.config.dataset, &classes)?;
    let job = Job { run, sources: &sources, classes: &classes, held_out: &held_out, tables: &tables, provenance };
    if share != Share::WHOLE && !is_planning() && !stage.is_built()? {
        let counts = &mut Counts::default();
        let join = Join::new(&job, job.choose(counts)?, counts)?;
        let parts = join.parts();
        let is_missing = |part: &&Part| !aside.join(part.file()).exists();
        join.write(&Vec::from_iter(parts[share.stretch(parts.len())].iter().filter(is_missing)), &aside)?;
        if let missing @ 1.. = parts.iter().filter(is_missing).count() {
            info!("shards: this share is done, and {missing} of {} tables are left to the others", parts.len());
            return Ok(());
        }
    }
    stage.run(|staging, counts| job.build(&aside, staging, counts))?;
    if !is_planning() {
        _ = std::fs::remove_dir_all(aside);
    }
    Ok(())
}

/// `tables` are the features of each group of images.
fn declare(run: &Run, sources: &Sources, tables: &[Vec<PathBuf>]) -> Result<Stage> {
    let config = &run.config;
    let mut stage = Stage::new(run.out.root(), "shards", 7)
        .input("classes", &run.out.path(Layout::CLASSES))
        .setting("dataset", &config.dataset)
        .caption_columns(config)
        .setting("shards", &config.shards)
        .setting("detector.noise", &config.detector.noise)
        .setting("text.sources", &config.text.sources)
        .output(Layout::SIGHTINGS)
        .output(Layout::VOCABULARY);
    if !config.text.sources.is_empty() {
        stage = stage.setting("corpus", &config.corpus);
        stage = stage.output(Layout::TEXT).output(Layout::TEXT_REJECTS);
        for role in corpus::photoless_roles(run).filter(|&role| role != Role::TextInstances || sources.names(role)) {
            stage = stage.input(role, sources.require(role)?);
        }
    }
    for role in [Role::CocoInstances, Role::CocoSplit] {
        stage = stage.optional_input(role, sources.optional(role)?);
    }
    for (&group, parts) in Group::of(run).iter().zip(tables) {
        let list = group.roles()[0];
        stage = stage.input(list, sources.require(list)?);
        stage = (0..).zip(parts).fold(stage, |stage, (n, part)| stage.input(Layout::part(group.folder(), n), part));
    }
    Ok(splits(run).fold(stage, |stage, split| stage.output(&Layout::shards(split))))
}

struct Job<'a> {
    run: &'a Run,
    sources: &'a Sources,
    classes: &'a ClassTable,
    held_out: &'a HeldOut,
    /// The features of each group of images.
    tables: &'a [Vec<PathBuf>],
    /// As JSON.
    provenance: &'a str,
}

impl Job<'_> {
    /// The images of each group.
    fn choose(&self, counts: &mut Counts) -> Result<Vec<Images>> {
        Group::of(self.run)
            .iter()
            .map(|&group| choose_captions(self.run, self.sources, group, self.held_out, counts))
            .collect()
    }

    /// It takes the tables that workers have set `aside`, and writes the others.
    fn build(&self, aside: &Path, staging: &Path, counts: &mut Counts) -> Result<()> {
        let Self { run, sources, classes, held_out, provenance, .. } = *self;
        let chosen = self.choose(counts)?;
        let mut words = WordCounts::new(classes);
        let training = chosen.iter().flat_map(Images::values).filter(|(split, _)| *split == Split::Train);
        training.flat_map(|(_, image)| &image.captions).for_each(|caption| words.add(caption));
        if !run.config.text.sources.is_empty() {
            let trained = chosen[0].keys().copied().collect();
            TextWriter { run, sources, classes, held_out, trained, provenance }.write(staging, &mut words, counts)?;
        }
        let words = words.into_rows();
        counts.keep("words", words.len());
        table::write(&staging.join(Layout::VOCABULARY), words)?;

        let join = Join::new(self, chosen, counts)?;
        output::write_json(&staging.join(Layout::SIGHTINGS), &join.sightings)?;
        let is_taken = |part: &Part| {
            let target = staging.join(part.file());
            output::create_parent(&target).is_ok() && std::fs::rename(aside.join(part.file()), target).is_ok()
        };
        join.write(&Vec::from_iter(join.parts().iter().filter(|part| !is_taken(part))), staging)
    }
}

/// The images of `group` that go into a shard, with the captions that they keep.
fn choose_captions(
    run: &Run,
    sources: &Sources,
    group: Group,
    held_out: &HeldOut,
    counts: &mut Counts,
) -> Result<Images> {
    let mut chosen = Images::new();
    let mut missing = Vec::new();
    for (id, (split, mut image)) in group.images(run, sources)? {
        let mut captions = std::mem::take(&mut image.captions);
        let mut discard = |captions: &mut Vec<String>, reason: &str, unfit: &dyn Fn(&str) -> bool| {
            counts.discard(reason, captions.extract_if(.., |caption| unfit(caption)).count());
        };
        discard(&mut captions, "captions without a word", &|caption| tokenise(caption).is_empty());
        if captions.is_empty() && group != Group::NocapsTest {
            missing.push(image.label(id));
            continue;
        }
        if split == Split::Train {
            let excluded = captions.iter().any(|caption| held_out.excludes_image(caption));
            if !excluded {
                let reason = "training captions with a synonym or a kind of a held-out object";
                discard(&mut captions, reason, &|caption| held_out.is_revealed_by(caption));
            }
            if excluded || captions.is_empty() {
                counts.discard("training images that name a held-out object", 1);
                continue;
            }
        }
        chosen.insert(id, (split, Described { captions, ..image }));
    }
    if !missing.is_empty() {
        let problem = format!("there is no caption for the images {}", first_few(&missing));
        let remedy = "add them, or take those images out of the split";
        return Err(Error::input(sources.require(group.roles()[0])?, problem, remedy));
    }
    if group == Group::Coco && !chosen.values().any(|(split, _)| *split == Split::Train) {
        return Err(Error::setting(
            "dataset.held_out",
            "every training image names one of these",
            "hold out fewer objects",
        ));
    }
    Ok(chosen)
}
