//! The names that the extractor looks for, and their vectors from the text tower.

use std::collections::BTreeSet;
use std::path::Path;

use mcnoc_compute::Device;
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles};
use mcnoc_runner::Run;
use mcnoc_schemas::config::FetchSettings;
use mcnoc_schemas::io::{Reads, output};
use mcnoc_schemas::table::{self, Word};
use mcnoc_schemas::{ClassTable, Error, Layout, Result, Role};
use tracing::info;

use crate::classes::{self, open_images};
use crate::corpus::records;

/// The class table's objects if the run asks for those. Otherwise `features.classes`, or else the names of COCO and
/// Open Images, in order of name.
pub(super) fn looked_for(run: &Run) -> Result<Vec<String>> {
    if run.config.features.from_class_table {
        let classes = classes::read(run)?;
        return Ok(classes.objects().map(|class| classes[class].name.clone()).collect());
    }
    let names = match &*run.config.features.classes {
        "" => {
            let listed = run
                .sources()?
                .optional(Role::OpenImagesClasses)?
                .map(|path| open_images::read(path, None))
                .transpose()?;
            mcnoc_schemas::table::join::coco_names()
                .into_iter()
                .chain(listed.into_iter().flatten().map(|class| class.name))
                .collect()
        }
        file => read_names(file.as_ref())?,
    };
    Ok(BTreeSet::from_iter(names.iter().map(|name| ClassTable::normalise(name))).into_iter().collect())
}

fn read_names(path: &Path) -> Result<Vec<String>> {
    Ok(records::names(path)?.into_iter().map(|(_, name)| name).collect())
}

pub(super) fn model(run: &Run) -> Result<OwlVitFiles> {
    let model = &run.config.features.model;
    OwlVitFiles::in_folder(&mcnoc_download::model_folder(model, "features.model", &fetch_settings(run))?, model)
}

/// The run's settings for downloads, which a plan may not start.
pub(super) fn fetch_settings(run: &Run) -> FetchSettings {
    FetchSettings { offline: run.config.fetch.offline || mcnoc_runner::is_planning(), ..run.config.fetch.clone() }
}

/// The text tower's vector of each of `names`.
pub(super) fn encode(files: &OwlVitFiles, names: &[String], device: Device) -> anyhow::Result<Vec<Vec<f32>>> {
    Ok(NameEncoder::load(files, &device.open()?)?.vectors(names))
}

/// Writes vectors in GloVe's text format: of the names in `words`, or else of the run's classes and vocabulary.
pub fn write_vectors(run: &Run, words: Option<&Path>, path: &Path, device: Device) -> anyhow::Result<()> {
    let reads = Reads::watch();
    let mut names = BTreeSet::new();
    if let Some(words) = words {
        names.extend(read_names(words)?.iter().map(|name| name.to_lowercase()));
    } else {
        names.extend(classes::read(run)?.rows().iter().map(|class| class.name.clone()));
        let vocabulary = Some(run.out.path(Layout::VOCABULARY)).filter(|path| path.exists());
        names.extend(
            vocabulary.map(|path| table::read::<Word>(&path)).transpose()?.into_iter().flatten().map(|row| row.word),
        );
    }
    if path.is_dir() {
        return Err(Error::input(path, "this is a folder", "name a file for the vectors").into());
    }
    let names = Vec::from_iter(names);
    let line = |(name, vector): (&String, Vec<f32>)| {
        vector.iter().fold(name.split_whitespace().collect::<Vec<_>>().join("_"), |line, x| line + &format!(" {x:.5}"))
            + "\n"
    };
    let files = model(run)?;
    reads.refuse_to_replace(path)?;
    output::write(path, names.iter().zip(encode(&files, &names, device)?).map(line).collect::<String>())?;
    info!("vectors: {} names in {}", names.len(), path.display());
    Ok(())
}
