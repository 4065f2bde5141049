//! Stops a command that would turn an output folder into a run on another data set.

use std::collections::BTreeSet;

use mcnoc_schemas::{Config, Error, Layout, Result, Role, Sources};

use crate::inputs::Inputs;
use crate::record::{Origin, holds_a_run, recorded_settings};
use crate::{Manifest, Run};

/// The settings that say which images a run has.
const IMAGES: [&str; 5] = [
    "dataset.kind",
    "dataset.synthetic",
    "downloads.coco_captions",
    "downloads.coco_split",
    "downloads.nocaps_val_captions",
];
/// The settings that say which of those images are trained on. An override may change them, since it asks to.
const TRAINING_IMAGES: [&str; 2] = ["dataset.held_out", "dataset.train"];
/// The sources that say which images a run has.
const IMAGE_LISTS: [Role; 3] = [Role::CocoCaptions, Role::CocoSplit, Role::NocapsValCaptions];

/// How `wanted` has other images than `recorded`, if it has.
pub(crate) fn difference_in_images(recorded: &Config, wanted: &Config) -> Option<String> {
    IMAGES.into_iter().find_map(|key| difference(key, recorded, wanted))
}

fn difference(key: &str, recorded: &Config, wanted: &Config) -> Option<String> {
    let before = recorded.value(key)?;
    let after = wanted.value(key)?;
    (before != after).then(|| format!("`{key}` is {before} there, and would become {after}"))
}

/// Fails if the folder of `run` holds a run on another data set. `stated` are the keys of the command's overrides.
pub(crate) fn require_same(run: &Run, stated: &BTreeSet<String>) -> Result<()> {
    if !holds_a_run(&run.out) {
        return Ok(());
    }
    let has_record = run.out.path(Layout::RECORDED_SETTINGS).exists();
    // Without a record, only the shards' manifest says what the data set is.
    let built = run.as_built(&Inputs::through("shards")).map_or_else(|_| run.config.clone(), |built| built.config);
    let recorded = recorded_settings(&run.out).ok().flatten().filter(|_| has_record);
    let mut unstated = TRAINING_IMAGES.into_iter().filter(|&key| !stated.contains(key));
    let in_settings = difference_in_images(recorded.as_ref().unwrap_or(&built), &run.config)
        .or_else(|| unstated.find_map(|key| difference(key, &built, &run.config)));
    let Some(difference) = in_settings.map_or_else(|| difference_in_sources(run), |found| Ok(Some(found)))? else {
        return Ok(());
    };
    Err(Error::input(
        run.out.root(),
        format!("it holds a run on another data set, which this command would replace: {difference}"),
        "choose another OUT, or give OUT alone to go on with that run. To replace it, add REPLACE=1 (or --replace)",
    ))
}

/// A list of images that is edited in place is the same data set. One that another `SOURCES` file names is not.
fn difference_in_sources(run: &Run) -> Result<Option<String>> {
    let (Some(file), Ok(shards)) = (&run.sources_file, Manifest::read(&run.out.manifest("shards"))) else {
        return Ok(None);
    };
    let recorded = Origin::read(&run.out).ok().flatten().and_then(|origin| origin.sources?.path().canonicalize().ok());
    if recorded.is_some() && recorded == file.canonicalize().ok() {
        return Ok(None);
    }
    let sources = Sources::read(file)?;
    for role in IMAGE_LISTS {
        if let (Some(path), Some(built_from)) = (sources.optional(role)?, shards.inputs.get(role.name()))
            && run.hash(path)? != *built_from
        {
            return Ok(Some(format!("its shards were built from another `{role}` than {}", path.display())));
        }
    }
    Ok(None)
}
