//! Every figure of a finished run, by name, with the counts of each image behind it.

use std::collections::BTreeMap;

use mcnoc_metrics::Statistic;
use mcnoc_schemas::{ImageId, Manifest, Result, Run, Split};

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

    fn scored(run: &Run, split: Split) -> Result<Self> {
        let (images, statistics) = mcnoc_train::statistics(run, split)?;
        let values = statistics.iter().map(|(name, statistic)| (name.clone(), statistic.value())).collect();
        Ok(Self { images, values, statistics })
    }
}
