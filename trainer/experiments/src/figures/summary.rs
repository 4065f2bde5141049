//! One system's figures over its seeds: means, intervals, and paired differences from a baseline.

use std::collections::BTreeMap;

use mcnoc_metrics::{Metric, Resampling, Statistic};
use mcnoc_schemas::table::SweepResult;

use super::Figures;

const RESAMPLES: usize = 1000;
/// The row that every table with region accuracy ends with.
pub(crate) const BARE_DETECTOR: &str = "Bare detector";

/// A system's runs, by seed.
pub(crate) type Seeds = BTreeMap<u64, Figures>;

/// Every figure that all of `seeds` have. A `baseline` of other images is not compared with.
pub(crate) fn summarise(row: &str, seeds: &Seeds, baseline: Option<&Seeds>) -> Vec<SweepResult> {
    let Some(first) = seeds.values().next() else { return Vec::new() };
    let resampling = Resampling::new(first.images.len(), RESAMPLES, 0);
    let has_same_images = |runs: &&Seeds| runs.values().all(|other| other.has_same_images(first));
    let baseline = baseline.filter(has_same_images);
    let is_shared = |seed: &u64| seeds.contains_key(seed) && baseline.is_some_and(|other| other.contains_key(seed));
    let share_seeds = seeds.keys().any(is_shared);
    let result = |figure: &String| {
        let values: Vec<f64> =
            seeds.values().map(|of_seed| of_seed.values.get(figure).copied()).collect::<Option<_>>()?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let statistics = |runs: &Seeds, only_shared: bool| {
            let runs = runs.iter().filter(|(seed, _)| !only_shared || is_shared(seed));
            let parts: Option<Vec<Statistic>> =
                runs.map(|(_, of_seed)| of_seed.statistics.get(figure).cloned()).collect();
            parts.filter(|parts| !parts.is_empty())
        };
        let interval = statistics(seeds, false).filter(|_| has_same_images(&seeds));
        let interval = interval.map(|by_seed| resampling.interval_over_seeds(&by_seed));
        let pair = statistics(seeds, share_seeds).zip(baseline.and_then(|runs| statistics(runs, share_seeds)));
        let against =
            interval.and(pair).map(|(ours, theirs)| resampling.compare_over_seeds(&ours, &theirs, share_seeds));
        // Student's t has no ends, and a score has.
        let highest = if figure.ends_with(Metric::Cider.key()) { 1000.0 } else { 100.0 };
        let interval = interval.map(|ends| ends.map(|end| end.clamp(0.0, highest)));
        let gap_interval = against.as_ref().map(|against| against.interval.map(|end| end.clamp(-highest, highest)));
        Some(SweepResult {
            row: row.to_owned(),
            figure: figure.clone(),
            seeds: seeds.keys().copied().collect(),
            values,
            mean,
            spread: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()),
            low: interval.map(|[low, _]| low),
            high: interval.map(|[_, high]| high),
            difference: against.as_ref().map(|against| against.difference),
            difference_low: gap_interval.map(|[low, _]| low),
            difference_high: gap_interval.map(|[_, high]| high),
            p: against.map(|against| against.p),
        })
    };
    first.values.keys().filter_map(result).collect()
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::ImageId;

    use super::*;

    /// Right on the first `right` of 200 images.
    fn figures(right: usize) -> Figures {
        let share = Statistic::ratio(&Vec::from_iter(0..200), |image| [f64::from(image < right), 1.0]);
        Figures::new(mcnoc_train::Scored {
            images: (0..200).map(ImageId).collect(),
            references_hash: String::new(),
            statistics: [("share".to_owned(), share)].into(),
        })
    }

    #[test]
    fn an_interval_stays_within_the_scores_that_can_be() {
        let wide = summarise("wide", &BTreeMap::from([(0, figures(40)), (1, figures(190))]), None).remove(0);
        assert_eq!((wide.low, wide.high), (Some(0.0), Some(100.0)));
    }

    #[test]
    fn seeds_are_averaged_and_only_shared_ones_are_compared() {
        let first = BTreeMap::from([(0, figures(100)), (1, figures(120)), (2, figures(140))]);
        let alone = summarise("first", &first, None).remove(0);
        assert_eq!((alone.mean, alone.spread, alone.difference), (60.0, Some(10.0), None));
        // The images alone would give about 54 to 66.
        assert!(alone.low.unwrap() < 40.0 && alone.high.unwrap() > 80.0);

        let other = summarise("other", &BTreeMap::from([(0, figures(110))]), Some(&first)).remove(0);
        assert_eq!((other.mean, other.spread, other.difference), (55.0, None, Some(5.0)));
        assert!(other.difference_low.unwrap() > 0.0 && other.p.unwrap() < 0.01);
    }

    #[test]
    fn a_gain_that_one_seed_of_three_has_is_no_finding() {
        let [first, other] = [[100, 100, 100], [100, 100, 160]].map(|right| (0..).zip(right.map(figures)).collect());
        let gain = summarise("other", &other, Some(&first)).remove(0);
        assert!(gain.difference == Some(10.0) && gain.difference_low.unwrap() < 0.0);
    }
}
