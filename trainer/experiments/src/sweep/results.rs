//! Gathers the figures of a sweep's cells: means over seeds, intervals over images, and paired differences.

use std::collections::BTreeMap;

use anyhow::Result;
use mcnoc_metrics::{Resampling, Statistic, Table};
use mcnoc_schemas::Layout;
use mcnoc_schemas::io::output;
use mcnoc_schemas::io::output::{Delimiter, sheet};
use mcnoc_schemas::table::{self, SweepResult};

use super::figures::Figures;
use super::plan::SweepPlan;
use crate::page::SYNTHETIC;

pub(super) const MARKDOWN: &str = "results.md";
const RESAMPLES: usize = 1000;
/// For a file that names none.
const COLUMNS: [[&str; 2]; 6] = [
    ["Mean F1", "held_out_f1.mean.f1"],
    ["CIDEr-D, novel", "captions.novel.CIDEr"],
    ["CIDEr-D, out-domain", "captions.out-domain.CIDEr"],
    ["CIDEr-D, all", "captions.overall.CIDEr"],
    ["Region accuracy", "regions.all.after_reasoning"],
    ["Triplets", "manual.size.triplets"],
];
const METHOD: &str = "Each figure is the mean over the row's seeds, ± their standard deviation. Parentheses hold 95% \
    intervals from 1,000 resamples of the images. Differences are paired by image, and by seed where two rows share any.";

/// What a sweep found, laid out.
pub(crate) struct Results {
    pub(crate) all: Vec<SweepResult>,
    /// The headings and figures that were asked for and measured.
    pub(crate) columns: Vec<[String; 2]>,
    /// Each with its heading.
    pub(crate) tables: Vec<(String, Table)>,
    pub(crate) notes: Vec<String>,
}

/// Writes the tables, from the cells that have finished.
pub(super) fn write(plan: &SweepPlan) -> Result<Results> {
    let mut rows = Vec::from_iter(plan.rows.iter().map(|_| BTreeMap::new()));
    for cell in plan.cells.iter().filter(|cell| plan.has_finished(cell)) {
        let split = Some(plan.split).filter(|_| !plan.manual_only);
        rows[cell.row].insert(cell.seed, Figures::read(&cell.run.resolve()?, split)?);
    }
    let all = plan.rows.iter().zip(&rows).flat_map(|(row, seeds)| summarise(&row.name, seeds, &rows[0]));
    let results = Results::new(plan, all.collect());

    let parquet = plan.folder.join(Layout::STATE).join("results.parquet");
    table::write(&parquet, results.all.iter().cloned())?;
    output::write(&plan.folder.join("results.parquet"), std::fs::read(&parquet)?)?;
    output::write(&plan.folder.join("results.csv"), csv(&results.all))?;
    let tables = results.tables.iter().map(|(heading, table)| format!("## {heading}\n\n{}\n\n", table.markdown()));
    let text = format!("# {}\n\n{}{}\n", plan.title, String::from_iter(tables), results.notes.join("\n\n"));
    output::write(&plan.folder.join(MARKDOWN), text)?;
    Ok(results)
}

/// Every figure that all of a row's seeds have.
fn summarise(row: &str, seeds: &BTreeMap<u64, Figures>, first_row: &BTreeMap<u64, Figures>) -> Vec<SweepResult> {
    let Some(first) = seeds.values().next() else { return Vec::new() };
    let resampling = Resampling::new(first.images.len(), RESAMPLES, 0);
    let is_paired = !std::ptr::eq(seeds, first_row) && first_row.values().all(|other| other.images == first.images);
    let shares_seeds = seeds.keys().any(|seed| first_row.contains_key(seed));
    let is_compared = |seed: &u64| !shares_seeds || (seeds.contains_key(seed) && first_row.contains_key(seed));
    let result = |figure: &String| {
        let values: Vec<f64> = seeds.values().map(|own| own.values.get(figure).copied()).collect::<Option<_>>()?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let pooled = |row: &BTreeMap<u64, Figures>, counts: &dyn Fn(&u64) -> bool| {
            let parts = row.iter().filter(|(seed, _)| counts(seed)).map(|(_, own)| own.statistics.get(figure).cloned());
            parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty()).map(Statistic::Mean)
        };
        let interval = pooled(seeds, &|_| true).map(|own| resampling.interval(&own));
        let pair = pooled(seeds, &is_compared).zip(pooled(first_row, &is_compared)).filter(|_| is_paired);
        let against = pair.map(|(ours, theirs)| resampling.compare(&ours, &theirs));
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
            difference_low: against.as_ref().map(|against| against.interval[0]),
            difference_high: against.as_ref().map(|against| against.interval[1]),
            p: against.map(|against| against.p),
        })
    };
    first.values.keys().filter_map(result).collect()
}

impl Results {
    fn new(plan: &SweepPlan, all: Vec<SweepResult>) -> Self {
        let asked = if plan.columns.is_empty() {
            COLUMNS.map(|pair| pair.map(Into::into)).to_vec()
        } else {
            plan.columns.clone()
        };
        let (columns, absent): (Vec<_>, Vec<_>) =
            asked.into_iter().partition(|[_, figure]| all.iter().any(|result| result.figure == *figure));
        let table = |skipped: usize, cell: &dyn Fn(&SweepResult) -> Option<String>| {
            let header =
                ["", "Seeds"].map(str::to_owned).into_iter().chain(columns.iter().map(|[heading, _]| heading.clone()));
            let line = |name: &String| {
                let own = Vec::from_iter(all.iter().filter(|result| result.row == *name));
                let seeds = own.first().map_or("failed".to_owned(), |result| result.seeds.len().to_string());
                let figure = |[_, figure]: &[String; 2]| {
                    own.iter().find(|result| result.figure == *figure).and_then(|&result| cell(result))
                };
                [name.clone(), seeds]
                    .into_iter()
                    .chain(columns.iter().map(|column| figure(column).unwrap_or_default()))
                    .collect()
            };
            Table {
                rows: [header.collect()]
                    .into_iter()
                    .chain(plan.rows.iter().skip(skipped).map(|row| line(&row.name)))
                    .collect(),
            }
        };
        let score = |result: &SweepResult| {
            let digits = usize::from(result.low.is_some());
            let spread = result
                .spread
                .filter(|&spread| spread > 0.0 || digits > 0)
                .map(|spread| format!(" ± {spread:.digits$}"));
            let interval = result.low.zip(result.high).map(|(low, high)| format!(" ({low:.1}, {high:.1})"));
            Some(format!("{:.digits$}{}{}", result.mean, spread.unwrap_or_default(), interval.unwrap_or_default()))
        };
        let difference = |result: &SweepResult| {
            Some(format!(
                "{:+.1} ({:+.1}, {:+.1})",
                result.difference?, result.difference_low?, result.difference_high?
            ))
        };
        let heading = if plan.manual_only { "Manuals".to_owned() } else { format!("Scores on {}", plan.split) };
        let mut tables = vec![(heading, table(0, &score))];
        let mut notes = Vec::new();
        if all.iter().any(|result| result.difference.is_some()) {
            tables.push(("Differences from the first row".to_owned(), table(1, &difference)));
        }
        if !plan.manual_only {
            notes.push(METHOD.to_owned());
        }
        if !absent.is_empty() && !plan.columns.is_empty() {
            let names = Vec::from_iter(absent.iter().map(|[_, figure]| &**figure)).join(", ");
            notes.push(format!("Not measured on this data: {names}. results.csv names every figure that was."));
        }
        if plan.cells.iter().any(|cell| cell.run.resolve().is_ok_and(|run| run.config.dataset.synthetic)) {
            notes.push(SYNTHETIC.to_owned());
        }
        Self { all, columns, tables, notes }
    }
}

fn csv(results: &[SweepResult]) -> String {
    let header = [
        "row",
        "figure",
        "seeds",
        "mean",
        "spread",
        "low",
        "high",
        "difference",
        "difference_low",
        "difference_high",
        "p",
    ];
    let line = |own: &SweepResult| {
        let numbers = [
            Some(own.mean),
            own.spread,
            own.low,
            own.high,
            own.difference,
            own.difference_low,
            own.difference_high,
            own.p,
        ];
        let numbers = numbers.map(|number| number.map_or_else(String::new, |number| format!("{number:.4}")));
        [own.row.clone(), own.figure.clone(), own.seeds.len().to_string()].into_iter().chain(numbers).collect()
    };
    sheet(&header, results.iter().map(line), Delimiter::Csv)
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::ImageId;

    use super::*;

    /// Right on the first `right` of 200 images.
    fn figures(right: usize) -> Figures {
        let share = Statistic::ratio(&Vec::from_iter(0..200), |image| [f64::from(image < right), 1.0]);
        let images = (0..200).map(ImageId).collect();
        let values = [("share".to_owned(), share.value())].into();
        Figures { images, values, statistics: [("share".to_owned(), share)].into() }
    }

    #[test]
    fn seeds_are_averaged_and_only_shared_ones_are_compared() {
        let first = BTreeMap::from([(0, figures(100)), (1, figures(120)), (2, figures(140))]);
        let own = summarise("first", &first, &first).remove(0);
        assert_eq!((own.mean, own.spread, own.difference), (60.0, Some(10.0), None));
        assert!(own.low.unwrap() < 57.0 && own.high.unwrap() > 63.0);

        let other = summarise("other", &BTreeMap::from([(0, figures(110))]), &first).remove(0);
        assert_eq!((other.mean, other.spread, other.difference), (55.0, None, Some(5.0)));
        assert!(other.difference_low.unwrap() > 0.0 && other.p.unwrap() < 0.01);
    }
}
