//! The TOML file that describes a sweep.

use std::collections::HashSet;
use std::path::Path;

use mcnoc_schemas::config::flatten;
use mcnoc_schemas::io::input;
use mcnoc_schemas::io::parse_toml;
use mcnoc_schemas::{Error, Result, Split};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::figures::Column;

/// The name and the text of each sweep that is built in.
pub const SHIPPED: &[(&str, &str)] = &[
    ("table1", include_str!("../../../../data/sweeps/table1.toml")),
    ("table2", include_str!("../../../../data/sweeps/table2.toml")),
    ("table3", include_str!("../../../../data/sweeps/table3.toml")),
    ("table4", include_str!("../../../../data/sweeps/table4.toml")),
    ("table5", include_str!("../../../../data/sweeps/table5.toml")),
    ("table6", include_str!("../../../../data/sweeps/table6.toml")),
    ("controls", include_str!("../../../../data/sweeps/controls.toml")),
    ("noise", include_str!("../../../../data/sweeps/noise.toml")),
    ("names", include_str!("../../../../data/sweeps/names.toml")),
    ("generators", include_str!("../../../../data/sweeps/generators.toml")),
    ("vision", include_str!("../../../../data/sweeps/vision.toml")),
    ("text", include_str!("../../../../data/sweeps/text.toml")),
    ("recipe", include_str!("../../../../data/sweeps/recipe.toml")),
    ("variants", include_str!("../../../../data/sweeps/variants.toml")),
];
/// A larger grid is surely a mistake.
const MOST_ROWS: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SweepFile {
    pub(super) title: Option<String>,
    pub(super) split: Option<Split>,
    /// Whether the cells stop at the manual.
    #[serde(default)]
    pub(super) manual_only: bool,
    /// Overrides for every row, as in `SET`.
    #[serde(default)]
    pub(super) set: String,
    pub(super) seeds: Option<Vec<u64>>,
    #[serde(default)]
    pub(super) columns: Vec<Column>,
    /// A key of the grid. Rows are compared at each of its values, and plotted against it.
    pub(super) curve: Option<String>,
    #[serde(default)]
    rows: Vec<ListedRow>,
    #[serde(default)]
    grid: Table,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedRow {
    #[serde(default)]
    name: String,
    #[serde(default)]
    set: String,
    seeds: Option<Vec<u64>>,
}

/// One line of the results.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Row {
    pub(crate) name: String,
    pub(super) set: String,
    pub(super) seeds: Option<Vec<u64>>,
    /// The index of the row that it is compared with, which for such a row is its own.
    pub(super) baseline: usize,
    pub(super) point: Option<CurvePoint>,
}

/// Where a row lies on a sweep's curve.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct CurvePoint {
    /// The name that the row has at every point.
    pub(super) series: String,
    /// `KEY=VALUE`.
    label: String,
    pub(super) value: f64,
}

impl Row {
    /// A row of that name, at the same point of the curve and with the same baseline.
    pub(super) fn in_series(&self, series: &str) -> Self {
        let point = self.point.clone().map(|point| CurvePoint { series: series.to_owned(), ..point });
        let name = point.as_ref().map_or(series.to_owned(), |point| format!("{series} {}", point.label));
        Self { name, point, baseline: self.baseline, ..Self::default() }
    }

    /// Says in its name, and in that of its curve, that it runs with `assignment` too.
    pub(super) fn add_to_name(&mut self, assignment: &str) {
        let series = self.point.as_mut().map(|point| &mut point.series);
        series.into_iter().chain([&mut self.name]).for_each(|name| *name += &format!(" + {assignment}"));
    }

    fn with(&self, key: &str, value: &Value) -> Self {
        let name = format!("{} {}", self.name, label(key, value));
        Self { name, set: format!("{} {key}={value}", self.set), ..self.clone() }
    }
}

fn label(key: &str, value: &Value) -> String {
    format!("{key}={}", value.as_str().map_or_else(|| value.to_string(), Into::into))
}

impl SweepFile {
    /// `path` is a name in `sweeps/`, the name of a shipped sweep, or a file.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let local = Path::new("sweeps").join(path).with_added_extension("toml");
        match SHIPPED.iter().find(|(name, _)| Path::new(name) == path) {
            _ if local.is_file() => parse_toml(&local, &input::read_text(&local)?),
            Some((_, text)) => parse_toml(path, text),
            None if path.is_file() => parse_toml(path, &input::read_text(path)?),
            None => {
                let names = Vec::from_iter(SHIPPED.iter().map(|(name, _)| *name)).join(", ");
                let remedy = format!("name a .toml file, a file in sweeps/ without its ending, or one of: {names}");
                Err(Error::setting("SWEEP", format!("there is no sweep `{}`", path.display()), remedy))
            }
        }
    }

    /// Each listed row at each point of the grid. The others are compared with the first, or on a curve with the first
    /// at their own point of it.
    pub(super) fn rows(&self, path: &Path) -> Result<Vec<Row>> {
        let listed = if self.rows.is_empty() { vec![ListedRow::default()] } else { self.rows.clone() };
        let row = |ListedRow { name, set, seeds }| Row {
            name: if String::is_empty(&name) { String::clone(&set) } else { name },
            set,
            seeds,
            ..Row::default()
        };
        let mut rows = Vec::from_iter(listed.into_iter().map(row));
        let mut grid = flatten("", self.grid.clone());
        if self.curve.as_ref().is_some_and(|curve| grid.iter().all(|(key, _)| key != curve)) {
            return Err(Error::input(path, "it is no key of the grid", "name one, or add it to [grid]").at("`curve`"));
        }
        grid.sort_by_key(|(key, _)| Some(key) == self.curve.as_ref());
        for (key, values) in grid {
            let refuse = |problem, remedy| Error::input(path, problem, remedy).at(format!("`grid.{key}`"));
            let Some(values) = values.as_array().filter(|values| !values.is_empty()) else {
                return Err(refuse("it is not a list of values", "write them in brackets, as in [0.5, 1.0]"));
            };
            if rows.len() * values.len() > MOST_ROWS {
                return Err(refuse("the grid has more than 10,000 points", "try fewer values"));
            }
            rows = if Some(&key) == self.curve.as_ref() {
                along_curve(&rows, &key, values).ok_or_else(|| refuse("a curve needs numbers", "name another key"))?
            } else {
                rows.iter().flat_map(|row| values.iter().map(|value| row.with(&key, value))).collect()
            };
        }
        let mut names = HashSet::new();
        for row in &mut rows {
            row.name = Some(row.name.trim()).filter(|name| !name.is_empty()).unwrap_or("default").to_owned();
            if !names.insert(row.name.clone()) {
                return Err(Error::input(path, format!("two rows are named `{}`", row.name), "rename or remove one"));
            }
        }
        Ok(rows)
    }
}

/// All of `rows` at each of `values`. Nothing, if one is no number.
fn along_curve(rows: &[Row], key: &str, values: &[Value]) -> Option<Vec<Row>> {
    let mut placed = Vec::new();
    for value in values {
        let number =
            value.as_float().or(value.as_integer().map(|whole| whole as f64)).filter(|value| value.is_finite())?;
        let baseline = placed.len();
        for row in rows {
            let point = CurvePoint { series: row.name.trim().to_owned(), label: label(key, value), value: number };
            placed.push(Row { baseline, point: Some(point), ..row.with(key, value) });
        }
    }
    Some(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Result<Vec<Row>> {
        parse_toml::<SweepFile>(Path::new("s.toml"), text)?.rows(Path::new("s.toml"))
    }

    #[test]
    fn the_grid_multiplies_the_rows() {
        let rows = rows("rows = [{ name = 'a' }, { set = 'decode.beam=1' }]\ngrid.manual.control = ['none', 'empty']");
        let rows = rows.unwrap();
        assert_eq!((rows.len(), &*rows[1].name), (4, "a manual.control=empty"));
        assert_eq!(rows[2].set, "decode.beam=1 manual.control=\"none\"");
    }

    #[test]
    fn mistakes_are_placed() {
        for (text, expected) in [
            ("grid.decode.beam = 3", "`grid.decode.beam`: it is not a list"),
            ("grid.decode.beam = [3, 3]", "two rows are named `decode.beam=3`"),
            ("curve = 'decode.beam'", "`curve`: it is no key of the grid"),
            ("curve = 'manual.control'\ngrid.manual.control = ['none']", "a curve needs numbers"),
            ("\nseed = [1]", "line 2, column 1: unknown field `seed`"),
        ] {
            let message = rows(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
