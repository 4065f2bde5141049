//! `mcnoc-manual stats`: the sizes of the paper's Table 4, and the objects that the manual barely covers.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use mcnoc_runner::{Counts, Run};
use mcnoc_schemas::{Error, HeldOut};
use serde::Serialize;

use super::{objects, places, prepare, relations, sample, whole};

/// Names listed on one line of the summary. The JSON has them all.
const NAMES_SHOWN: usize = 12;

/// A manual's size and coverage.
#[derive(Debug, Serialize)]
pub struct Stats {
    sizes: Vec<Size>,
    /// Triplets that each source says.
    sources: BTreeMap<String, usize>,
    /// Triplets of each held-out object.
    held_out: BTreeMap<String, usize>,
    few: usize,
    /// Triplets of each class that has fewer than `few`.
    barely_covered: BTreeMap<String, usize>,
}

#[derive(Debug, Serialize)]
struct Size {
    percent: f64,
    objects: usize,
    relations: usize,
    triplets: usize,
}

/// Counts the run's manual, with its sample and its control, at each of `percents` of its objects.
pub fn stats(run: &Run, percents: &[f64], few: usize) -> Result<Stats> {
    if let Some(odd) = percents.iter().find(|percent| !(0.0..=100.0).contains(*percent)) {
        return Err(
            Error::setting("--sizes", format!("{odd} is out of range"), "give percentages, such as 100,50").into()
        );
    }
    let classes = prepare(run)?;
    let manual = sample::drawn(&whole(run, &classes, &mut Counts::default())?, &run.config)?;
    let size = |&percent: &f64| {
        let sample = sample::sample(&manual, percent / 100.0, run.config.manual.seed);
        Size {
            percent,
            objects: objects(&sample).len() - places(&sample, &classes),
            relations: relations(&sample).len(),
            triplets: sample.len(),
        }
    };
    let mut sources = BTreeMap::new();
    let mut covered = BTreeMap::from_iter(classes.rows().iter().map(|class| (class.name.clone(), 0)));
    for entry in &manual {
        entry.sources.iter().for_each(|source| *sources.entry(source.clone()).or_default() += 1);
        for name in objects(std::slice::from_ref(entry)) {
            *covered.entry(name.clone()).or_default() += 1;
        }
    }
    let held_out = HeldOut::new(&run.config.dataset, &classes)?;
    let held_out = held_out
        .objects()
        .iter()
        .map(|&class| &classes[class].name)
        .map(|name| (name.clone(), covered[name]))
        .collect();
    covered.retain(|name, triplets| *triplets < few && classes.find(name).is_none_or(|class| !classes.is_place(class)));
    Ok(Stats { sizes: percents.iter().map(size).collect(), sources, held_out, few, barely_covered: covered })
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  size  objects  relations  triplets")?;
        for Size { percent, objects, relations, triplets } in &self.sizes {
            writeln!(f, "{percent:>5}%  {objects:>7}  {relations:>9}  {triplets:>8}")?;
        }
        let list = |counts: &BTreeMap<String, usize>| {
            Vec::from_iter(counts.iter().map(|(name, n)| format!("{name} {n}"))).join(", ")
        };
        writeln!(f, "\nTriplets by source: {}", list(&self.sources))?;
        writeln!(f, "Triplets of held-out objects: {}", list(&self.held_out))?;
        write!(
            f,
            "\nContext can do little for the {} classes with fewer than {} triplets",
            self.barely_covered.len(),
            self.few
        )?;
        let mut by_count: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
        self.barely_covered.iter().for_each(|(name, &count)| by_count.entry(count).or_default().push(name));
        for (count, names) in by_count {
            write!(f, "\n{count:>3}: {}", names[..names.len().min(NAMES_SHOWN)].join(", "))?;
            if names.len() > NAMES_SHOWN {
                write!(f, " and {} more, which --json lists", names.len() - NAMES_SHOWN)?;
            }
        }
        Ok(())
    }
}
