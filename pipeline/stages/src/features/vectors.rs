//! Gives each class a vector, from word vectors in GloVe's or fastText's text format, or else from the text tower.

use std::collections::HashSet;
use std::path::Path;

use mcnoc_compute::Device;
use mcnoc_schemas::table::{self, Class, ClassVector};
use mcnoc_schemas::{Error, HeldOut, Layout, Result, Role, Run, Stage};

use super::{names, weaken};
use crate::classes;
use crate::dataset::word_vectors;

/// Writes `class-vectors.parquet`.
pub(super) fn run(run: &Run, device: Device) -> anyhow::Result<()> {
    let sources = run.sources()?;
    let classes = classes::read(run)?;
    let path = sources.optional(Role::WordVectors)?;
    let stage = Stage::new(run.out.root(), "class-vectors", 1).input("classes", &run.out.path(Layout::CLASSES));
    let model = &run.config.features.model;
    let stage = match path {
        Some(path) => stage.input(Role::WordVectors, path),
        None if Path::new(model).is_dir() => stage.setting("weights", &names::model(run)?.weights_hash()?),
        None => stage.setting("model", model),
    };
    let blur = run.config.detector.name_blur;
    let mut stage = stage.setting("detector.name_blur", &blur);
    if blur > 0.0 {
        stage = stage.setting("dataset", &run.config.dataset);
    }
    stage.output(Layout::CLASS_VECTORS).run(|staging, counts| -> anyhow::Result<()> {
        let names = Vec::from_iter(classes.rows().iter().map(|class| class.name.clone()));
        let mut vectors = match path {
            Some(path) => look_up(path, classes.rows())?,
            None => names::encode(&names::model(run)?, &names, device)?,
        };
        if blur > 0.0 {
            weaken::blur_names(&mut vectors, &classes, &HeldOut::new(&run.config.dataset, &classes)?, blur as f32);
        }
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
