//! `mcnoc-classes suggest`: the commonest objects of the user's text that are no classes yet.

use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_compute::OpenDevice;
use mcnoc_language::Mention;
use mcnoc_runner::Run;
use mcnoc_schemas::table::unknown::{UnknownObject, UnknownObjects};
use mcnoc_schemas::table::{Class, Sentence, Triplet, UserObject, join};
use mcnoc_schemas::{ClassTable, Error, Result, Role, Sources};
use toml::Value;
use tracing::info;

use crate::corpus::domain;
use crate::triplets;
use mcnoc_prose::ParserFiles;

/// Sentences parsed at once.
const BATCH: usize = 4096;
const HEADER: &str = "\
# Objects of your text that are no classes. Delete any that is no object, and give a place `parent = \"place\"`.
# This file serves as `extra_classes` in SOURCES, and as `--objects` of `mcnoc caption`.
# SET=classes.accept_suggestions=true takes them all without it.";

/// The suggestions for `text`, or else for the source `domain_text`, as a file for the source `extra_classes`.
pub fn suggest(run: &Run, text: Option<&Path>) -> Result<String> {
    let is_bare = text.is_some() && run.sources_file.is_none() && !run.out.root().exists();
    let sources = if is_bare { Sources::default() } else { run.sources()? };
    if !sources.names(Role::OpenImagesClasses) {
        info!("only COCO's classes are known here. After `make classes`, --out names a run that has Open Images' too");
    }
    let classes = super::listed(&sources)?;
    let found = unknown_objects(run, &classes, text.map_or_else(|| sources.require(Role::DomainText), Ok)?)?;
    if found.is_empty() {
        return Ok("# Each object in the triplets of your text is a class already.".to_owned());
    }
    let entry = |object: &UnknownObject| {
        let examples =
            object.examples.iter().map(|sentence| format!("#   {}\n", sentence.replace(char::is_control, " ")));
        let parent = class_of(object, &classes).parent.map(|parent| format!("\nparent = {}", Value::from(parent)));
        let sentences = if object.count == 1 { "sentence" } else { "sentences" };
        let name = Value::from(&*object.written);
        format!(
            "\n\n# In {} {sentences}:\n{}[{name}]{}",
            object.count,
            String::from_iter(examples),
            parent.unwrap_or_default()
        )
    };
    Ok(HEADER.to_owned() + &String::from_iter(found.iter().map(entry)))
}

/// The objects that `text` suggests, as rows of the class table.
pub(super) fn classes(run: &Run, classes: &ClassTable, text: &Path) -> Result<Vec<Class>> {
    Ok(unknown_objects(run, classes, text)?.iter().map(|object| class_of(object, classes)).collect())
}

/// A "charging station" is an object, though a station is a place.
fn class_of(object: &UnknownObject, classes: &ClassTable) -> Class {
    let parent = object.kind.filter(|&kind| !classes.is_place(kind)).map(|kind| classes[kind].name.clone());
    Class { parent, ..join::new_class(&UserObject::named(&object.name)) }
}

fn unknown_objects(run: &Run, classes: &ClassTable, path: &Path) -> Result<Vec<UnknownObject>> {
    let parsers = ParserFiles::read(&run.config.parser)?.load(&run.config, &OpenDevice::CPU)?;
    let mut unknown = UnknownObjects::new(classes);
    let mut count = |batch: Vec<Sentence>| {
        let parsed = triplets::extract(&parsers, &batch, |problem| Error::input(path, problem, "mend that tree"))?;
        for (sentence, found) in batch.iter().zip(parsed) {
            unknown.add(&sentence.text, found.into_iter().flat_map(mentions));
        }
        Ok::<_, Error>(ControlFlow::Continue(()))
    };
    let mut batch = Vec::new();
    let _ = domain::read(path, &run.config.corpus.text_column, &mut |record| {
        // The corpus lists each damaged record.
        batch.extend(record.unwrap_or_default());
        if batch.len() < BATCH { Ok(ControlFlow::Continue(())) } else { count(std::mem::take(&mut batch)) }
    })?;
    let _ = count(batch)?;
    Ok(unknown.finish().into_iter().take(run.config.classes.suggestions).collect())
}

fn mentions(triplet: Triplet) -> [Mention; 2] {
    [(triplet.subject, triplet.subject_phrase), (triplet.object, triplet.object_phrase)]
        .map(|(name, phrase)| Mention { name, phrase })
}
