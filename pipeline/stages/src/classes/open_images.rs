//! Open Images' class list and hierarchy.

use std::collections::HashMap;
use std::path::Path;

use mcnoc_schemas::io::{input, json};
use mcnoc_schemas::table::join::Listed;
use mcnoc_schemas::{Error, Result, Role};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an object with `LabelName`")]
struct Node {
    label_name: String,
    #[serde(default)]
    subcategory: Vec<Node>,
}

/// The classes in the list's order. One with several parents takes the first.
pub(crate) fn read(list: &Path, hierarchy: Option<&Path>) -> Result<Vec<Listed>> {
    let names = read_names(list)?;
    let mut parents = HashMap::new();
    if let Some(path) = hierarchy {
        let root: Node = json::read(path, Role::OpenImagesHierarchy.description())?;
        root.subcategory.iter().for_each(|node| collect_parents(node, &mut parents));
    }
    let name_of: HashMap<&String, &String> = names.iter().map(|(label, name)| (label, name)).collect();
    let listed = |(label, name): &(String, String)| Listed {
        name: name.clone(),
        parent: parents.get(label).and_then(|parent| name_of.get(parent)).map(|&name| name.clone()),
    };
    Ok(names.iter().map(listed).collect())
}

fn read_names(path: &Path) -> Result<Vec<(String, String)>> {
    let remedy = "give each line a label and a name, as in `/m/01,Sea turtle`";
    let mut names = Vec::new();
    for record in csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(input::open(path)?).records()
    {
        let record = record.map_err(|cause| Error::input(path, cause, remedy))?;
        match record.iter().map(str::trim).collect::<Vec<_>>()[..] {
            ref cells if cells.iter().all(|cell| cell.is_empty()) => {}
            [label, ..] if label.eq_ignore_ascii_case("LabelName") => {}
            [label, name, ..] if !name.is_empty() => names.push((label.to_owned(), name.to_owned())),
            _ => {
                let line = record.position().map_or(0, csv::Position::line);
                return Err(Error::input(path, "there is no name after a comma", remedy).at(format!("line {line}")));
            }
        }
    }
    Ok(names)
}

fn collect_parents(node: &Node, parents: &mut HashMap<String, String>) {
    for child in &node.subcategory {
        parents.entry(child.label_name.clone()).or_insert_with(|| node.label_name.clone());
        collect_parents(child, parents);
    }
}
