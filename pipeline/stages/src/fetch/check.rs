//! Looks into each source, so that a bad one stops the run before any long work.

use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::table::coco::Instances;
use mcnoc_schemas::{Layout, Result, Role};

use super::Goal;
use crate::classes::open_images;
use crate::corpus;
use crate::dataset::feature_kind::FeatureKind;
use crate::dataset::{Group, split, word_vectors};

/// How much of a long source is read ahead. The stage that streams it checks the rest.
const RECORDS_SAMPLED: usize = 100;

pub(super) fn run(run: &Run, goal: Goal) -> Result<()> {
    // These read their sources whole before they start.
    if !goal.is_of_the_pipeline() {
        return Ok(());
    }
    let sources = run.sources()?;
    let mut stage = Stage::new(run.out.root(), "fetch", 1).caption_columns(&run.config);
    let mut files = 0;
    // Photos are many, and each is checked as it is decoded.
    for role in goal.roles(run, &sources).into_iter().filter(|role| !role.name().ends_with("_photos")) {
        if let Some(path) = sources.optional(role)? {
            (stage, files) = (stage.input(role, path), files + 1);
        }
    }
    stage.run(|_, counts| {
        counts.keep("sources", files);
        sources.optional(Role::CocoSplit)?.map(split::read).transpose()?;
        if let Some(list) = sources.optional(Role::OpenImagesClasses)? {
            open_images::read(list, sources.optional(Role::OpenImagesHierarchy)?)?;
        }
        if goal != Goal::Shards {
            corpus::sample(run, RECORDS_SAMPLED)?;
        }
        if goal != Goal::Manual {
            let mut tables = Vec::new();
            for group in Group::of(run) {
                group.images(run, &sources)?;
                tables.extend(sources.optional(group.roles()[1])?.map(Layout::tables).transpose()?.unwrap_or_default());
            }
            (!tables.is_empty()).then(|| FeatureKind::of_all(&tables)).transpose()?;
            sources
                .optional(Role::WordVectors)?
                .map(|path| word_vectors::read(path, RECORDS_SAMPLED, |_| true))
                .transpose()?;
        }
        sources.optional(Role::CocoInstances)?.map(Instances::read).transpose().map(drop)
    })?;
    Ok(())
}
