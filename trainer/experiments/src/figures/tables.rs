//! Summaries laid out as tables. Each column is a heading and a figure.

use mcnoc_metrics::Table;
use mcnoc_schemas::io::output::{Delimiter, sheet};
use mcnoc_schemas::table::SweepResult;

/// In place of the number of seeds, for a row that has none.
const FAILED: &str = "failed";

/// Each mean, its standard deviation over seeds, and its interval.
pub(crate) fn scores(results: &[SweepResult], rows: &[&str], columns: &[[String; 2]]) -> Table {
    table(results, rows, columns, |result| {
        let digits = digits(result);
        let spread = result.spread.filter(|&spread| spread > 0.0 || result.low.is_some());
        let spread = spread.map(|spread| format!(" ± {spread:.digits$}"));
        let interval = result.low.zip(result.high).map(|(low, high)| format!(" ({low:.1}, {high:.1})"));
        Some(format!("{:.digits$}{}{}", result.mean, spread.unwrap_or_default(), interval.unwrap_or_default()))
    })
}

/// A count that is large, or the same under every seed, has no decimals.
fn digits(result: &SweepResult) -> usize {
    let is_whole = result.low.is_none()
        && (result.mean >= 100.0 || result.mean.fract() == 0.0 && result.spread.is_none_or(|spread| spread == 0.0));
    usize::from(!is_whole)
}

/// A table for a paper: the means alone, the best of each score in bold, and no setting's syntax in the rows' names.
pub(crate) fn plain(results: &[SweepResult], rows: &[&str], columns: &[[String; 2]]) -> Table {
    let mut table = table(results, rows, columns, |result| Some(format!("{:.*}", digits(result), result.mean)));
    for row in &mut table.rows {
        let seeds = row.remove(1);
        row[0] = readable(&row[0]) + if seeds == FAILED { " (failed)" } else { "" };
    }
    for (column, [_, figure]) in (1..).zip(columns).filter(|(_, [_, figure])| !figure.starts_with("manual.")) {
        table.embolden_best(column, figure.starts_with("faults."));
    }
    table
}

/// "Half decode.beam=3" becomes "Half, decode beam 3".
fn readable(name: &str) -> String {
    let mut text = String::new();
    for word in name.replace(" + preset=", " preset=").split_whitespace() {
        let is_a_key = |key: &str| key == "preset" || key.contains('.');
        let (joint, words) = match word.split_once('=').filter(|(key, _)| is_a_key(key)) {
            Some((key, value)) => (", ", format!("{} {}", key.replace(['.', '_'], " "), value.replace('"', ""))),
            None => (" ", word.to_owned()),
        };
        text += if text.is_empty() { "" } else { joint };
        text += &words;
    }
    text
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
        let seeds = of_row.first().map_or(FAILED.to_owned(), |result| result.seeds.len().to_string());
        let figure = |[_, figure]: &[String; 2]| {
            of_row.iter().find(|result| result.figure == *figure).and_then(|&result| cell(result)).unwrap_or_default()
        };
        [name.to_owned(), seeds].into_iter().chain(columns.iter().map(figure)).collect()
    };
    Table::new([header.collect()].into_iter().chain(rows.iter().map(line)).collect())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rows_settings_become_words() {
        assert_eq!(readable("Half decode.beam=3 + preset=mc-noc"), "Half, decode beam 3, preset mc-noc");
        assert_eq!(readable("manual.control=\"empty\""), "manual control empty");
        assert_eq!(readable("Tags + copying, k=3"), "Tags + copying, k=3");
    }
}
