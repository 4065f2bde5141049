//! Gives each class a vector, from word vectors in GloVe's or fastText's text format, or else from the text tower.

use std::collections::HashSet;
use std::path::Path;

use mcnoc_compute::Device;
use mcnoc_nets::owlvit::is_same_vector;
use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::table::{self, Class, ClassVector};
use mcnoc_schemas::{ClassTable, Error, HeldOut, Layout, Result, Role};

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
        None if Path::new(model).is_dir() => {
            stage.setting("weights", &mcnoc_runner::remembered_hash(&names::model(run)?.weights)?)
        }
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
            Some(path) => completed(look_up(path, classes.rows())?, path, &classes, run, device)?,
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

/// A class's vector in a file of word vectors.
enum Found {
    Whole(Vec<f32>),
    /// The sum of its words' vectors.
    ByWords(Vec<f32>),
    Nothing,
}

fn look_up(path: &Path, classes: &[Class]) -> Result<Vec<Found>> {
    let wanted: HashSet<String> = classes.iter().flat_map(spellings).flatten().collect();
    let vectors = word_vectors::read(path, usize::MAX, |word| wanted.contains(word))?;
    let vector_of = |class: &Class| {
        let found = |words: Vec<String>| words.iter().map(|word| vectors.get(word)).collect::<Option<Vec<_>>>();
        match spellings(class).find_map(found) {
            Some(parts) if parts.len() == 1 => Found::Whole(unit_sum(&parts)),
            Some(parts) => Found::ByWords(unit_sum(&parts)),
            None => Found::Nothing,
        }
    };
    Ok(classes.iter().map(vector_of).collect())
}

/// If the file lacks an object, and has the text tower's vectors, the tower makes all that it lacks. A place alone
/// is not worth that download, and gets zeros: the manual can have it, and no region is taken for it.
fn completed(
    mut found: Vec<Found>,
    path: &Path,
    classes: &ClassTable,
    run: &Run,
    device: Device,
) -> anyhow::Result<Vec<Vec<f32>>> {
    let whole = |(class, found): (&Class, &Found)| match found {
        Found::Whole(vector) => Some((class.name.clone(), vector.clone())),
        _ => None,
    };
    let (probe_name, probe) = classes.rows().iter().zip(&found).find_map(whole).unwrap_or_default();
    if let Some(missing) = classes.objects().find(|class| matches!(found[class.0], Found::Nothing)) {
        let name = &classes[missing].name;
        let refuse = |reason: &str| {
            let problem = format!("there is no vector for the class `{name}`, and {reason}");
            let line = name.replace(' ', "_");
            Error::input(path, problem, format!("add a line for `{line}`, or give the class a synonym that has one"))
        };
        let files = names::model(run).map_err(|_| refuse("the text tower of features.model cannot be had"))?;
        let lacking = Vec::from_iter(classes.ids().filter(|class| !matches!(found[class.0], Found::Whole(_))));
        let names = Vec::from_iter(lacking.iter().map(|&class| classes[class].name.clone()).chain([probe_name]));
        let mut made = names::encode(&files, &names, device)?;
        if !made.pop().is_some_and(|remade| is_same_vector(&remade, &probe)) {
            return Err(refuse("the file's vectors are not those of the text tower").into());
        }
        lacking.into_iter().zip(made).for_each(|(class, vector)| found[class.0] = Found::Whole(vector));
    }
    let vector = |found: Found| match found {
        Found::Whole(vector) | Found::ByWords(vector) => vector,
        Found::Nothing => vec![0.0; probe.len()],
    };
    Ok(found.into_iter().map(vector).collect())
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
