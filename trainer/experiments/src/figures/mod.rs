//! Every figure of a finished run, by name, with the counts of each image behind it.

mod names;
mod summary;
mod tables;

use std::collections::BTreeMap;

use mcnoc_metrics::{SpiceJar, Statistic};
use mcnoc_runner::{Manifest, Run};
use mcnoc_schemas::table::{self, ManualEntry};
use mcnoc_schemas::{ClassTable, HeldOut, ImageId, Layout, Result, Split};
use mcnoc_train::Scored;

pub(crate) use names::{Column, DEFAULT_COLUMNS, check_figure, heading, official_spice_of, with_official_spice};
pub(crate) use summary::{BARE_DETECTOR, Seeds, summarise};
pub(crate) use tables::{csv, differences, plain, scores};

#[derive(Default)]
pub(crate) struct Figures {
    /// In the order that the statistics count them in.
    pub(crate) images: Vec<ImageId>,
    /// The hash of their references.
    references_hash: String,
    pub(crate) values: BTreeMap<String, f64>,
    /// The statistics of those figures that are measured on images.
    pub(crate) statistics: BTreeMap<String, Statistic>,
}

impl Figures {
    /// The manual's size, and the scores of `split` if there is one.
    pub(crate) fn read(run: &Run, split: Option<Split>, spice: Option<&SpiceJar>) -> Result<Self> {
        let scored = split.map(|split| mcnoc_train::statistics(run, split, spice)).transpose()?;
        let mut figures = scored.map(Self::new).unwrap_or_default();
        let sizes = Manifest::read(&run.out.manifest("manual"))?.counts.kept;
        for name in ["objects", "relations", "triplets"] {
            figures.values.insert(format!("manual.size.{name}"), sizes.get(name).map_or(0.0, |&size| size as f64));
        }
        if !run.config.dataset.held_out.is_empty() {
            figures.values.insert("manual.covered.held_out".to_owned(), covered(run)? as f64);
        }
        Ok(figures)
    }

    /// Whether both were measured on the same images. Two data sets may number theirs alike.
    pub(crate) fn has_same_images(&self, other: &Self) -> bool {
        self.images == other.images && self.references_hash == other.references_hash
    }

    fn new(Scored { images, references_hash, statistics }: Scored) -> Self {
        let values = statistics.iter().map(|(name, statistic)| (name.clone(), statistic.value())).collect();
        Self { images, references_hash, values, statistics }
    }

    /// The region accuracy of its detector, as that of a system which neither learns nor reasons. Nothing, if its
    /// features have no logits.
    pub(crate) fn of_bare_detector(&self) -> Option<Self> {
        let groups =
            self.statistics.iter().filter_map(|(name, statistic)| Some((name.strip_suffix(".detector")?, statistic)));
        let at_each_stage = |(group, statistic): (&str, &Statistic)| {
            ["detector", "before_reasoning", "after_reasoning"]
                .map(|stage| (format!("{group}.{stage}"), statistic.clone()))
        };
        let statistics = groups.flat_map(at_each_stage).collect();
        let scored = Scored { images: self.images.clone(), references_hash: self.references_hash.clone(), statistics };
        Some(Self::new(scored)).filter(|figures| !figures.values.is_empty())
    }
}

/// How many of the held-out objects have a triplet.
fn covered(run: &Run) -> Result<usize> {
    let classes = ClassTable::read(&run.out.path(Layout::CLASSES))?;
    let manual: Vec<ManualEntry> = table::read(&run.out.path(Layout::MANUAL))?;
    let has_triplet = |name: &String| manual.iter().any(|entry| entry.subject == *name || entry.object == *name);
    let held_out = HeldOut::new(&run.config.dataset, &classes)?;
    Ok(held_out.objects().iter().filter(|&&class| has_triplet(&classes[class].name)).count())
}
