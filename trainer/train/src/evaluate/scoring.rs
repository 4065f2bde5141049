//! Scores a run's captions.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use mcnoc_captioner::read_checkpoint;
use mcnoc_metrics::{Item, Measured, MeteorData, Objects, Scorer, SpiceJar, Statistic};
use mcnoc_model::ModelSpec;
use mcnoc_runner::Run;
use mcnoc_schemas::io::{json, sha256};
use mcnoc_schemas::table::Annotations;
use mcnoc_schemas::table::coco::Caption;
use mcnoc_schemas::{ImageId, Layout, Result, Split};

use super::regions::{self, RegionCounts};
use crate::shards::Shards;

pub(crate) fn item(prediction: &str, Annotations { captions, domain, objects, .. }: Annotations) -> Item {
    Item { prediction: prediction.to_owned(), references: captions, domain, objects }
}

pub(super) fn meteor_data(run: &Run) -> Result<Option<MeteorData>> {
    if run.config.dataset.synthetic { Ok(None) } else { MeteorData::locate(None) }
}

pub(crate) fn scorer(spec: &ModelSpec, meteor: Option<MeteorData>) -> Scorer {
    let objects = Objects { classes: spec.classes().clone(), training_mentions: Some(spec.stats().mentions.clone()) };
    Scorer {
        held_out: spec.protocol().scored_forms(),
        by_domain: true,
        meteor,
        objects: Some(objects),
        ..Scorer::default()
    }
}

/// A split that was evaluated.
pub struct Scored {
    /// Its images, in the order that the statistics count them in.
    pub images: Vec<ImageId>,
    /// The hash of their references, which tells them from other images with the same ids.
    pub references_hash: String,
    /// Each figure by its name, with the counts of those images behind it.
    pub statistics: BTreeMap<String, Statistic>,
}

/// Scores the captions that the run has for `split` again, keeping each image's counts. With `spice`, the official SPICE is among them.
pub fn statistics(run: &Run, split: Split, spice: Option<&SpiceJar>) -> Result<Scored> {
    let out = &run.out;
    let predictions: Vec<Caption> = json::read(&out.path(&Layout::predictions(split)), "a predictions file")?;
    let mut annotations = HashMap::new();
    for reader in &Shards::open(out, split)?.readers {
        annotations.extend(reader.annotations()?);
    }
    let items =
        predictions.iter().map(|ours| item(&ours.caption, annotations.remove(&ours.image_id).unwrap_or_default()));
    let scorer =
        scorer(read_checkpoint(&out.path(Layout::CHECKPOINT), &run.config.fetch)?.model.spec(), meteor_data(run)?);
    let items = Vec::from_iter(items);
    let measured = Scorer { spice: spice.cloned(), ..scorer }.measure(&items)?;
    let regions: Vec<RegionCounts> = json::read_lines(&out.path(&Layout::regions(split)), "a count of regions")?;
    let references = Vec::from_iter(items.iter().map(|item| BTreeSet::from_iter(&item.references)));
    Ok(Scored {
        images: predictions.iter().map(|ours| ours.image_id).collect(),
        references_hash: sha256(serde_json::json!(references).to_string()),
        statistics: named_statistics(&measured, &regions),
    })
}

/// Both must be of the same images, in one order.
pub(super) fn named_statistics(measured: &Measured, regions: &[RegionCounts]) -> BTreeMap<String, Statistic> {
    measured.statistics().into_iter().chain(regions::statistics(regions)).collect()
}
