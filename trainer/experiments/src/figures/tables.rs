//! Summaries laid out as tables. Each column is a heading and a figure.

use mcnoc_metrics::Table;
use mcnoc_schemas::io::output::{Delimiter, sheet};
use mcnoc_schemas::table::SweepResult;

/// Each mean, its standard deviation over seeds, and its interval.
pub(crate) fn scores(results: &[SweepResult], rows: &[&str], columns: &[[String; 2]]) -> Table {
    table(results, rows, columns, |result| {
        let is_whole = result.low.is_none()
            && (result.mean >= 100.0 || result.mean.fract() == 0.0 && result.spread.is_none_or(|spread| spread == 0.0));
        let digits = usize::from(!is_whole);
        let spread = result.spread.filter(|&spread| spread > 0.0 || result.low.is_some());
        let spread = spread.map(|spread| format!(" ± {spread:.digits$}"));
        let interval = result.low.zip(result.high).map(|(low, high)| format!(" ({low:.1}, {high:.1})"));
        Some(format!("{:.digits$}{}{}", result.mean, spread.unwrap_or_default(), interval.unwrap_or_default()))
    })
}

/// Each difference from the baseline, and its interval. Rows and columns without any are left out.
pub(crate) fn differences(results: &[SweepResult], rows: &[&str], columns: &[[String; 2]]) -> Option<Table> {
    let compared = || results.iter().filter(|result| result.difference.is_some());
    let columns =
        Vec::from_iter(columns.iter().filter(|[_, figure]| compared().any(|result| result.figure == *figure)).cloned());
    let rows = Vec::from_iter(rows.iter().copied().filter(|&row| compared().any(|result| result.row == row)));
    let cell = |result: &SweepResult| {
        Some(format!("{:+.1} ({:+.1}, {:+.1})", result.difference?, result.difference_low?, result.difference_high?))
    };
    (!columns.is_empty()).then(|| table(results, &rows, &columns, cell))
}

fn table(
    results: &[SweepResult],
    rows: &[&str],
    columns: &[[String; 2]],
    cell: impl Fn(&SweepResult) -> Option<String>,
) -> Table {
    let header = ["", "Seeds"].into_iter().chain(columns.iter().map(|[heading, _]| &**heading)).map(str::to_owned);
    let line = |&name: &&str| {
        let of_row = Vec::from_iter(results.iter().filter(|result| result.row == name));
        let seeds = of_row.first().map_or("failed".to_owned(), |result| result.seeds.len().to_string());
        let figure = |[_, figure]: &[String; 2]| {
            of_row.iter().find(|result| result.figure == *figure).and_then(|&result| cell(result)).unwrap_or_default()
        };
        [name.to_owned(), seeds].into_iter().chain(columns.iter().map(figure)).collect()
    };
    Table { rows: [header.collect()].into_iter().chain(rows.iter().map(line)).collect() }
}

/// A line for each of `results`.
pub(crate) fn csv(results: &[SweepResult]) -> String {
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
    let line = |result: &SweepResult| {
        let numbers = [
            Some(result.mean),
            result.spread,
            result.low,
            result.high,
            result.difference,
            result.difference_low,
            result.difference_high,
            result.p,
        ];
        let numbers = numbers.map(|number| number.map_or_else(String::new, |number| format!("{number:.4}")));
        [result.row.clone(), result.figure.clone(), result.seeds.len().to_string()].into_iter().chain(numbers).collect()
    };
    sheet(&header, results.iter().map(line), Delimiter::Csv)
}
