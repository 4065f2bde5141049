//! Puts the sources in place, and looks into each before any long work starts.

use std::ops::ControlFlow;

use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::{Result, Role, Run, Sources, Stage, coco};

use crate::classes::open_images;
use crate::corpus::{self, visual_genome, wiktextract};
use crate::features::{self, FeatureKind};
use crate::instances::Instances;
use crate::{demo, split, vectors};

const ALWAYS_READ: [Role; 5] =
    [Role::CocoCaptions, Role::CocoInstances, Role::CocoSplit, Role::CocoFeatures, Role::WordVectors];
const READ_IF_NAMED: [Role; 2] = [Role::OpenImagesClasses, Role::OpenImagesHierarchy];
/// How much of a long source is read ahead. The stage that streams it checks the rest.
const RECORDS_SAMPLED: usize = 100;

/// Generates the demo's sources if the run has no others, and checks every source that it needs.
pub fn run(run: &Run) -> Result<()> {
    if run.generates_sources() {
        demo::run(run)?;
    }
    let sources = run.sources()?;
    let mut stage = Stage::new(run.out.root(), "fetch", 1);
    let text_roles = run.config.corpus.sources.iter().flat_map(|&source| corpus::roles(source));
    for &role in ALWAYS_READ.iter().chain(text_roles) {
        stage = stage.input(role, sources.require(role)?);
    }
    for role in READ_IF_NAMED {
        stage = sources.optional(role)?.iter().fold(stage, |stage, path| stage.input(role, path));
    }
    stage.run(|_, counts| {
        counts.keep("images", split::read(sources.require(Role::CocoSplit)?)?.len());
        check(run, &sources)
    })?;
    Ok(())
}

fn check(run: &Run, sources: &Sources) -> Result<()> {
    FeatureKind::of_all(&features::source_tables(run)?)?;
    vectors::read(sources.require(Role::WordVectors)?, RECORDS_SAMPLED, |_| true)?;
    if let Some(list) = sources.optional(Role::OpenImagesClasses)? {
        open_images::read(list, sources.optional(Role::OpenImagesHierarchy)?)?;
    }
    for source in &run.config.corpus.sources {
        let mut read = 0;
        let mut sample = |_| {
            read += 1;
            Ok(if read < RECORDS_SAMPLED { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        match source {
            TextSource::Wiktionary => wiktextract::read(sources.require(Role::Wiktionary)?, &mut sample)?,
            TextSource::VisualGenome => {
                let coco_ids = visual_genome::read_coco_ids(sources.require(Role::VgImages)?)?;
                visual_genome::read_phrases(sources.require(Role::VgRegions)?, &coco_ids, &mut sample)?;
            }
        }
    }
    coco::read_captions(sources.require(Role::CocoCaptions)?)?;
    Instances::read(sources.require(Role::CocoInstances)?).map(drop)
}
