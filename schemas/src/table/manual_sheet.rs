//! A manual as CSV or TSV, for people and spreadsheets.

use std::collections::HashSet;
use std::path::Path;

use crate::io::input;
use crate::io::input::{Row, Sheet};
use crate::io::output::unguarded;
use crate::table::{self, ManualEntry};
use crate::{ClassTable, Error, Result};

/// The header of an exported manual.
pub const COLUMNS: [&str; 5] = ["subject", "relation", "object", "count", "sources"];
const REQUIRED: [&[&str]; 3] = [&["subject"], &["relation", "predicate"], &["object"]];

/// An entry under [`COLUMNS`].
pub fn cells(entry: &ManualEntry) -> Vec<String> {
    let ManualEntry { subject, relation, object, count, sources } = entry.clone();
    vec![subject, relation, object, count.to_string(), sources.join(" ")]
}

/// The name of the class that `name`, in the file `path`, means.
pub fn class_named(classes: &ClassTable, name: &str, path: &Path) -> Result<String> {
    classes.require(name, "").map(|class| classes[class].name.clone()).map_err(|error| match error {
        Error::Setting { problem, remedy, .. } => Error::input(path, problem, remedy),
        other => other,
    })
}

/// A row of a manual that a person wrote.
pub struct Written {
    /// The line that it starts on.
    pub line: u64,
    /// Its count is 0 if none is given.
    pub entry: ManualEntry,
    /// Its cells in the other columns that were asked for.
    pub others: Vec<String>,
}

/// Reads the rows of `path`, with names folded by `classes` if they are given.
pub fn read(path: &Path, classes: Option<&ClassTable>, others: &[&str]) -> Result<Vec<Written>> {
    let sheet = Sheet::open(path, &REQUIRED)?;
    let [subject, relation, object] = REQUIRED.map(|names| sheet.column(names));
    let count = sheet.column(&["count"]);
    let sources = sheet.column(&["sources", "source"]);
    let others: Vec<Option<usize>> = others.iter().map(|&name| sheet.column(&[name])).collect();
    let rows = sheet.collect::<Result<Vec<_>>>()?;
    let counts = rows.iter().filter_map(|row| row.cells.as_ref().ok()?.get(count?)).filter(|text| !text.is_empty());
    let may_have_three_decimals = { counts }.all(|text| text.ends_with(".000") || text.ends_with(",000"));
    let parse = |line: u64, cells: Vec<String>| {
        let cell = |column: Option<usize>| unguarded(column.map_or("", |column| &cells[column]));
        let [subject, relation, object] = [subject, relation, object].map(cell);
        if let Some(empty) = [subject, relation, object].iter().position(|text| text.is_empty()) {
            return Err(Error::input(
                path,
                format!("the {} is empty", COLUMNS[empty]),
                "fill it in, or delete the row",
            ));
        }
        let not_a_count = || {
            Error::input(
                path,
                format!("the count `{}` is not a whole number, or may be one of two", cell(count)),
                "write digits alone, or nothing",
            )
        };
        let entry = ManualEntry {
            subject: ClassTable::normalise(subject),
            relation: relation_name(relation),
            object: ClassTable::normalise(object),
            count: whole_number(cell(count), may_have_three_decimals).ok_or_else(not_a_count)?,
            sources: cell(sources)
                .split([' ', ',', ';'])
                .filter(|name| !name.is_empty())
                .map(str::to_lowercase)
                .collect(),
        };
        Ok(Written { line, entry, others: others.iter().map(|&column| cell(column).to_owned()).collect() })
    };
    let read_row = |Row { line, cells }: Row| {
        let cells = cells.map_err(|problem| Error::input(path, problem, "mend that row, and save it as CSV in UTF-8"));
        cells.and_then(|cells| parse(line, cells)).map_err(|error| error.at(format!("line {line}")))
    };
    let mut rows = rows.into_iter().map(read_row).collect::<Result<Vec<_>>>()?;
    if let Some(classes) = classes {
        fold_names(path, classes, rows.iter_mut().map(|row| (format!("line {}", row.line), &mut row.entry)))?;
    }
    Ok(rows)
}

/// Gives each of `entries` its classes' names. It fails with every unknown name, and where each first stands.
fn fold_names<'a>(
    path: &Path,
    classes: &ClassTable,
    entries: impl Iterator<Item = (String, &'a mut ManualEntry)>,
) -> Result<()> {
    let mut unknown = Vec::new();
    let mut seen = HashSet::new();
    for (place, entry) in entries {
        for name in [&mut entry.subject, &mut entry.object] {
            match classes.find(name) {
                Some(class) => name.clone_from(&classes[class].name),
                None => unknown.extend(seen.insert(name.clone()).then(|| (name.clone(), place.clone()))),
            }
        }
    }
    let Some((first, place)) = unknown.first() else { return Ok(()) };
    let others = Vec::from_iter(unknown[1..].iter().map(|(name, place)| format!("`{name}` ({place})"))).join(", ");
    let problem =
        format!("`{first}` is not in the class table{}{others}", if others.is_empty() { "" } else { ", nor are " });
    Err(Error::input(path, problem, classes.remedy(&Vec::from_iter(unknown.iter().map(|(name, _)| &**name)))).at(place))
}

/// The entries of a Parquet, CSV or TSV manual, with names folded by `classes` if they are given.
pub fn read_any(path: &Path, classes: Option<&ClassTable>) -> Result<Vec<ManualEntry>> {
    if input::kind(path) != "parquet" {
        return Ok(read(path, classes, &[])?.into_iter().map(|row| row.entry).collect());
    }
    let mut entries = table::read::<ManualEntry>(path)?;
    if let Some(classes) = classes {
        fold_names(path, classes, entries.iter_mut().enumerate().map(|(row, entry)| (format!("row {row}"), entry)))?;
    }
    Ok(entries)
}

/// A relation as the manual writes it.
pub fn relation_name(text: &str) -> String {
    text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A count as a spreadsheet writes it: "12.0", "12,00", "1,234", "1 234,00" or "1.2E+03". "12.000" is twelve thousand,
/// unless its column `may_have_three_decimals`, and is then refused.
fn whole_number(text: &str, may_have_three_decimals: bool) -> Option<u64> {
    if text.contains(['e', 'E']) {
        let number: f64 = text.replace(',', ".").parse().ok()?;
        return (number >= 0.0 && number.fract() == 0.0).then_some(number as u64);
    }
    let mut groups = Vec::from_iter(text.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']));
    let has_only_zeros = |group: &str| group.bytes().all(|digit| digit == b'0');
    match groups[..] {
        [""] => return Some(0),
        [_, .., "000"] if may_have_three_decimals => return None,
        [_, .., last] if last.len() != 3 && has_only_zeros(last) => _ = groups.pop(),
        _ => {}
    }
    let is_grouped = matches!(groups[0].len(), 1..=3)
        && !groups[0].starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    groups.concat().parse().ok().filter(|_| groups.len() == 1 || is_grouped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::output::{Delimiter, sheet};

    #[test]
    fn counts_are_read_as_spreadsheets_write_them() {
        for text in
            ["1200", "1200.0", "1200,00", "1,200", "1.200", "1\u{a0}200", "1'200", "1,200.00", "1.2E+03", "1,20E+03"]
        {
            assert_eq!(whole_number(text, false), Some(1200), "{text}");
        }
        assert_eq!([whole_number("12,000", false), whole_number("12.000", true)], [Some(12_000), None]);
        assert_eq!(["1.5", "0.125", "12,34", "-3", "many"].map(|text| whole_number(text, false)), [None; 5]);
    }

    #[test]
    fn no_cell_is_a_formula_and_every_cell_comes_back() {
        let entry = |relation: &str| ManualEntry {
            subject: "cat".into(),
            relation: relation.into(),
            object: "bed".into(),
            count: 2,
            sources: vec!["domain".into(), "wiktionary".into()],
        };
        let manual = ["=1+1", "@", "'s", "on, \"under\""].map(entry);
        for delimiter in [Delimiter::Csv, Delimiter::Tsv] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let text = sheet(&COLUMNS, manual.iter().map(cells), delimiter);
            assert!(text.contains("'=1+1") && text.contains("'@"));
            std::fs::write(&file, text).unwrap();
            assert_eq!(Vec::from_iter(read(file.path(), None, &[]).unwrap().into_iter().map(|row| row.entry)), manual);
        }
    }
}
