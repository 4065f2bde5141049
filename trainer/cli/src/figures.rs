//! Every figure of a finished run, by name, with the counts of each image behind it.

use std::collections::{BTreeMap, HashMap};

use mcnoc_metrics::{MeteorData, Statistic};
use mcnoc_model::checkpoint::Stored;
use mcnoc_schemas::coco::Caption;
use mcnoc_schemas::{ImageId, Layout, Manifest, Result, Run, Split, json};

use crate::evaluate::{item, scorer};
use crate::regions::RegionCounts;
use crate::shards::Shards;

#[derive(Default)]
pub(crate) struct Figures {
    /// In the order that the statistics count them in.
    pub(crate) images: Vec<ImageId>,
    pub(crate) values: BTreeMap<String, f64>,
    /// Of those figures that are measured on images.
    pub(crate) statistics: BTreeMap<String, Statistic>,
}

impl Figures {
    /// The manual's size, and the scores of `split` if there is one.
    pub(crate) fn read(run: &Run, split: Option<Split>) -> Result<Self> {
        let mut figures = split.map(|split| Self::scored(run, split)).transpose()?.unwrap_or_default();
        let sizes = Manifest::read(&run.out.manifest("manual"))?.counts.kept;
        for name in ["objects", "relations", "triplets"] {
            figures.values.insert(format!("manual.size.{name}"), sizes.get(name).map_or(0.0, |&size| size as f64));
        }
        Ok(figures)
    }

    fn scored(Run { out, config, .. }: &Run, split: Split) -> Result<Self> {
        let predictions: Vec<Caption> = json::read(&out.path(&Layout::predictions(split)), "a predictions file")?;
        let mut annotations = HashMap::new();
        Shards::open(out, split)?.for_each(|example| {
            annotations.insert(example.image.image_id, example.annotations);
            Ok(())
        })?;
        let items =
            predictions.iter().map(|ours| item(&ours.caption, annotations.remove(&ours.image_id).unwrap_or_default()));
        let meteor = if config.dataset.synthetic { None } else { MeteorData::locate(None)? };
        let scorer = scorer(&Stored::read(&out.path(Layout::CHECKPOINT))?.knowledge, meteor);
        let mut statistics = BTreeMap::from_iter(scorer.measure(&Vec::from_iter(items))?.statistics());

        let regions: Vec<RegionCounts> = json::read_lines(&out.path(&Layout::regions(split)), "a count of regions")?;
        let all = Vec::from_iter(0..regions.len());
        for (group, is_held_out) in [("all", false), ("held_out", true)] {
            let counts =
                Vec::from_iter(regions.iter().map(|image| if is_held_out { image.held_out } else { image.all }));
            for (when, index) in [("before_reasoning", 1), ("after_reasoning", 2)] {
                let share = Statistic::ratio(&all, |image| [counts[image][index], counts[image][0]].map(f64::from));
                statistics
                    .extend(counts.iter().any(|own| own[0] > 0).then(|| (format!("regions.{group}.{when}"), share)));
            }
        }
        let values = statistics.iter().map(|(name, statistic)| (name.clone(), statistic.value())).collect();
        Ok(Self { images: predictions.iter().map(|ours| ours.image_id).collect(), values, statistics })
    }
}
