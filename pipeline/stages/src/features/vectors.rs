//! Gives each class a vector, from word vectors in GloVe's or fastText's text format, or else from the text tower.

use std::collections::HashSet;
use std::path::Path;

use mcnoc_compute::Device;
use mcnoc_schemas::table::{self, Class, ClassVector};
use mcnoc_schemas::{Error, Layout, Result, Role, Run, Stage};

use super::names;
use crate::classes;
use crate::dataset::word_vectors;

/// Writes `class-vectors.parquet`.
pub(super) fn run(run: &Run, device: Device) -> anyhow::Result<()> {
    let sources = run.sources()?;
    let classes = classes::read(run)?;
    let path = sources.optional(Role::WordVectors)?;
    let stage = Stage::new(run.out.root(), "class-vectors", 1).input("classes", &run.out.path(Layout::CLASSES));
    let stage = match path {
        Some(path) => stage.input(Role::WordVectors, path),
        None => stage.setting("model", &run.config.features.model),
    };
    stage.output(Layout::CLASS_VECTORS).run(|staging, counts| -> anyhow::Result<()> {
        let names = Vec::from_iter(classes.rows().iter().map(|class| class.name.clone()));
        let vectors = match path {
            Some(path) => look_up(path, classes.rows())?,
            None => names::encode(&names::model(run)?, &names, device)?,
        };
        counts.keep("vectors", vectors.len());
        let rows = names.into_iter().zip(vectors).map(|(name, vector)| ClassVector { name, vector });
        Ok(table::write(&staging.join(Layout::CLASS_VECTORS), rows)?)
    })?;
    Ok(())
}

fn look_up(path: &Path, classes: &[Class]) -> Result<Vec<Vec<f32>>> {
    let wanted: HashSet<String> = classes.iter().flat_map(spellings).flatten().collect();
    let vectors = word_vectors::read(path, usize::MAX, |word| wanted.contains(word))?;
    let vector_of = |class: &Class| {
        let found = |words: Vec<String>| words.iter().map(|word| vectors.get(word)).collect::<Option<Vec<_>>>();
        let missing = || {
            let remedy =
                format!("add a line for `{}`, or give the class a synonym that has one", class.name.replace(' ', "_"));
            Error::input(path, format!("there is no vector for the class `{}`", class.name), remedy)
        };
        Ok(unit_sum(&spellings(class).find_map(found).ok_or_else(missing)?))
    };
    classes.iter().map(vector_of).collect()
}

/// The entries that could stand for `class`, best first: each of its names whole, then word by word.
fn spellings(class: &Class) -> impl Iterator<Item = Vec<String>> {
    let names = || [&class.name].into_iter().chain(&class.spoken).chain(&class.synonyms);
    let whole = names().map(|name| vec![name.replace(' ', "_")]);
    whole.chain(names().map(|name| name.split(' ').map(str::to_owned).collect()))
}

fn unit_sum(parts: &[&Vec<f32>]) -> Vec<f32> {
    let sum: Vec<f32> = (0..parts[0].len()).map(|index| parts.iter().map(|part| part[index]).sum()).collect();
    let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    sum.iter().map(|x| x / length).collect()
}
