//! The TOML file that describes a sweep.

use std::collections::HashSet;
use std::path::Path;

use mcnoc_schemas::config::flatten;
use mcnoc_schemas::io::input;
use mcnoc_schemas::io::parse_toml;
use mcnoc_schemas::{Error, Result, Split};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

/// The name and the text of each sweep that is built in.
pub const SHIPPED: &[(&str, &str)] = &[
    ("table1", include_str!("../../../../data/sweeps/table1.toml")),
    ("table2", include_str!("../../../../data/sweeps/table2.toml")),
    ("table3", include_str!("../../../../data/sweeps/table3.toml")),
    ("table4", include_str!("../../../../data/sweeps/table4.toml")),
    ("table5", include_str!("../../../../data/sweeps/table5.toml")),
    ("table6", include_str!("../../../../data/sweeps/table6.toml")),
    ("generators", include_str!("../../../../data/sweeps/generators.toml")),
    ("text", include_str!("../../../../data/sweeps/text.toml")),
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
    /// Each heading, and the figure under it.
    #[serde(default)]
    pub(super) columns: Vec<[String; 2]>,
    #[serde(default)]
    rows: Vec<Row>,
    #[serde(default)]
    grid: Table,
}

/// One line of the results.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Row {
    #[serde(default)]
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) set: String,
    pub(crate) seeds: Option<Vec<u64>>,
}

impl SweepFile {
    /// `path` is a file, or the name of a shipped sweep.
    pub(super) fn read(path: &Path) -> Result<Self> {
        match SHIPPED.iter().find(|(name, _)| Path::new(name) == path) {
            Some((_, text)) => parse_toml(path, text),
            None if path.is_file() => parse_toml(path, &input::read_text(path)?),
            None => {
                let names = Vec::from_iter(SHIPPED.iter().map(|(name, _)| *name)).join(", ");
                let remedy = format!("name a .toml file, or one of: {names}");
                Err(Error::setting("SWEEP", format!("there is no sweep `{}`", path.display()), remedy))
            }
        }
    }

    /// Each listed row at each point of the grid. The first is the one that the others are compared with.
    pub(super) fn rows(&self, path: &Path) -> Result<Vec<Row>> {
        let mut rows = if self.rows.is_empty() { vec![Row::default()] } else { self.rows.clone() };
        rows.iter_mut().filter(|row| row.name.is_empty()).for_each(|row| row.name.clone_from(&row.set));
        for (key, values) in flatten("", self.grid.clone()) {
            let refuse = |problem, remedy| Error::input(path, problem, remedy).at(format!("`grid.{key}`"));
            let Some(values) = values.as_array().filter(|values| !values.is_empty()) else {
                return Err(refuse("it is not a list of values", "write them in brackets, as in [0.5, 1.0]"));
            };
            if rows.len() * values.len() > MOST_ROWS {
                return Err(refuse("the grid has more than 10,000 points", "try fewer values"));
            }
            let at = |row: &Row, value: &Value| Row {
                name: format!("{} {key}={}", row.name, value.as_str().map_or_else(|| value.to_string(), Into::into)),
                set: format!("{} {key}={value}", row.set),
                seeds: row.seeds.clone(),
            };
            rows = rows.iter().flat_map(|row| values.iter().map(|value| at(row, value))).collect();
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
            ("\nseed = [1]", "line 2, column 1: unknown field `seed`"),
        ] {
            let message = rows(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
