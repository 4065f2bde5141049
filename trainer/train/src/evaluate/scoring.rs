//! Scores a run's captions.

use std::collections::{BTreeMap, HashMap};

use mcnoc_metrics::{Item, MeteorData, Objects, Scorer, Statistic};
use mcnoc_model::ModelSpec;
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::Annotations;
use mcnoc_schemas::table::coco::Caption;
use mcnoc_schemas::{ImageId, Layout, Result, Run, Split};

use super::regions::{RegionCounts, Tally};
use crate::checkpoints::read_checkpoint;
use crate::shards::Shards;

pub(super) fn item(prediction: &str, Annotations { captions, domain, objects, .. }: Annotations) -> Item {
    Item { prediction: prediction.to_owned(), references: captions, domain, objects }
}

pub(super) fn meteor_data(run: &Run) -> Result<Option<MeteorData>> {
    if run.config.dataset.synthetic { Ok(None) } else { MeteorData::locate(None) }
}

pub(super) fn scorer(spec: &ModelSpec, meteor: Option<MeteorData>) -> Scorer {
    let objects = Objects { classes: spec.classes().clone(), training_mentions: Some(spec.stats().mentions.clone()) };
    Scorer {
        held_out: spec.protocol().scored_forms(),
        by_domain: true,
        meteor,
        objects: Some(objects),
        ..Scorer::default()
    }
}

/// The images of a split that was evaluated, and each of its figures by name, with the counts of those images behind it.
pub fn statistics(run: &Run, split: Split) -> Result<(Vec<ImageId>, BTreeMap<String, Statistic>)> {
    let out = &run.out;
    let predictions: Vec<Caption> = json::read(&out.path(&Layout::predictions(split)), "a predictions file")?;
    let mut annotations = HashMap::new();
    Shards::open(out, split)?.for_each(|example| {
        annotations.insert(example.image.image_id, example.annotations);
        Ok(())
    })?;
    let items =
        predictions.iter().map(|ours| item(&ours.caption, annotations.remove(&ours.image_id).unwrap_or_default()));
    let scorer =
        scorer(read_checkpoint(&out.path(Layout::CHECKPOINT), &run.config.fetch)?.model.spec(), meteor_data(run)?);
    let mut statistics = BTreeMap::from_iter(scorer.measure(&Vec::from_iter(items))?.statistics());

    let regions: Vec<RegionCounts> = json::read_lines(&out.path(&Layout::regions(split)), "a count of regions")?;
    let everyone = Vec::from_iter(0..regions.len());
    let all = Vec::from_iter(regions.iter().map(|image| image.all));
    let held_out = Vec::from_iter(regions.iter().map(|image| image.held_out));
    for (group, tallies) in [("all", all), ("held_out", held_out)] {
        if tallies.iter().any(|tally| tally.regions > 0) {
            let share = |right: fn(Tally) -> u32| {
                Statistic::ratio(&everyone, |image| [right(tallies[image]), tallies[image].regions].map(f64::from))
            };
            statistics.insert(format!("regions.{group}.before_reasoning"), share(|tally| tally.right_before));
            statistics.insert(format!("regions.{group}.after_reasoning"), share(|tally| tally.right_after));
        }
    }
    Ok((predictions.iter().map(|ours| ours.image_id).collect(), statistics))
}
