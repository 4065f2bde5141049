//! Looks into each source, so that a bad one stops the run before any long work.

use mcnoc_schemas::{Result, Role, Run, Stage, coco};

use super::Goal;
use crate::classes::open_images;
use crate::features::{self, FeatureKind};
use crate::instances::Instances;
use crate::{corpus, split, vectors};

/// How much of a long source is read ahead. The stage that streams it checks the rest.
const RECORDS_SAMPLED: usize = 100;

pub(super) fn run(run: &Run, goal: Goal) -> Result<()> {
    // Fitting reads its sources whole before it starts.
    if goal == Goal::Parser {
        return Ok(());
    }
    let sources = run.sources()?;
    let (mut stage, mut files) = (Stage::new(run.out.root(), "fetch", 1), 0);
    for role in goal.roles(run) {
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
        corpus::sample(run, RECORDS_SAMPLED)?;
        if goal == Goal::All {
            FeatureKind::of_all(&features::source_tables(run)?)?;
            vectors::read(sources.require(Role::WordVectors)?, RECORDS_SAMPLED, |_| true)?;
            coco::read_captions(sources.require(Role::CocoCaptions)?)?;
        }
        Instances::read(sources.require(Role::CocoInstances)?).map(drop)
    })?;
    Ok(())
}
