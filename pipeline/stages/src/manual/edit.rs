//! `mcnoc-manual import` and `add`: both record edits, and then build the manual again.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_compute::OpenDevice;
use mcnoc_runner::{Counts, Run};
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::{ManualEntry, Sentence, manual_sheet as sheet};
use mcnoc_schemas::{ClassTable, Error};
use tracing::warn;

use super::edits::{Edit, Edits, USER, completed};
use super::{Key, diff, key, prepare, sample, select, sheets, whole};
use crate::corpus::domain;
use crate::dataset::Evaluated;
use crate::triplets;
use mcnoc_prose::ParserFiles;

/// An import that removes more than this many triplets, and more than this share of the manual, is a mass removal.
const FEW_REMOVALS: usize = 3;
const MASS_REMOVAL_SHARE: f64 = 0.1;

fn by_key(manual: Vec<ManualEntry>) -> BTreeMap<Key, ManualEntry> {
    manual.into_iter().map(|entry| (key(&entry), entry)).collect()
}

/// Records `edits`, builds the manual, and says how it differs from `before`.
fn commit(run: &Run, classes: &ClassTable, before: &[ManualEntry], edits: &Edits) -> Result<String> {
    edits.write(run)?;
    super::run(run)?;
    let changes = diff::describe(before, &whole(run, classes, &mut Counts::default())?);
    Ok(format!("{changes}\nEvery build applies the {} edits in {}", edits.0.len(), Edits::path(run).display()))
}

/// Makes the manual what the CSV or TSV file `path` says. A mass removal needs `remove_missing`.
pub fn import(run: &Run, path: &Path, remove_missing: bool) -> Result<String> {
    if sample::is_partial(&run.config) {
        let problem = "a file replaces the whole manual, not a sample or a control, as this run has";
        let remedy = "run `make manual` with manual.fraction=1, manual.control=none and no sample.*, and export, edit \
            and import that. Set them again afterwards";
        return Err(Error::setting("manual", problem, remedy).into());
    }
    let classes = prepare(run)?;
    let rows = sheet::read(path, Some(&classes), &[])?;
    if rows.is_empty() {
        let remedy = "for a run without a manual, set manual.control=empty";
        return Err(Error::input(path, "there is no row under the header", remedy).into());
    }
    let _lock = Edits::lock(run)?;
    let earlier = Edits::read(run, &classes)?;
    let parsed = select::select(run, &classes, &mut Counts::default())?;
    let before = earlier.apply(parsed.clone(), &mut Counts::default());
    let known = by_key(before.clone());
    let parsed = by_key(parsed);

    let mut wanted = BTreeMap::new();
    for mut entry in rows.into_iter().map(|row| row.entry) {
        // Cells left empty keep what the manual has.
        if let Some(known) = known.get(&key(&entry)) {
            entry.count = if entry.count == 0 { known.count } else { entry.count };
            entry
                .sources
                .extend(known.sources.iter().filter(|_| entry.sources.is_empty()).cloned().collect::<Vec<_>>());
        }
        wanted.entry(key(&entry)).or_insert(completed(entry));
    }
    let removals = known.keys().filter(|key| !wanted.contains_key(*key)).count();
    if !remove_missing && removals > FEW_REMOVALS && removals as f64 > MASS_REMOVAL_SHARE * known.len() as f64 {
        let problem = format!("it lacks {removals} of the manual's {} triplets, which an import removes", known.len());
        let remedy = "to add its rows, use `manual add --triplets FILE`. To remove the others, add --remove-missing";
        return Err(Error::input(path, problem, remedy).into());
    }
    let mut edits = Edits::default();
    let removed = parsed.iter().filter(|(key, _)| !wanted.contains_key(*key)).map(|(key, entry)| (true, key, entry));
    let set =
        wanted.iter().filter(|&(key, entry)| parsed.get(key) != Some(entry)).map(|(key, entry)| (false, key, entry));
    for (removes, key, entry) in removed.chain(set) {
        let example = earlier.0.get(key).map(|edit| edit.example.clone()).unwrap_or_default();
        edits.insert(Edit { removes, entry: entry.clone(), example });
    }
    commit(run, &classes, &before, &edits).inspect(|_| sheets::remember(path))
}

/// What `mcnoc-manual add` is given.
#[derive(Debug, clap::Args)]
#[group(required = true)]
pub struct Additions {
    /// Sentences to parse, such as "an orca swims beside a boat"
    #[arg(value_name = "SENTENCE")]
    pub sentences: Vec<String>,
    /// A triplet, such as --triplet whale "swim beside" boat
    #[arg(long, num_args = 3, value_names = ["SUBJECT", "RELATION", "OBJECT"])]
    pub triplet: Vec<String>,
    /// A file of sentences: plain, JSON Lines, CSV or CoNLL-U
    #[arg(long, value_name = "FILE")]
    pub text: Vec<PathBuf>,
    /// A CSV or TSV file of triplets
    #[arg(long, value_name = "FILE")]
    pub triplets: Vec<PathBuf>,
}

/// Adds triplets to the manual, whatever their relation. One that it has already is counted again.
pub fn add(run: &Run, additions: &Additions) -> Result<String> {
    let classes = prepare(run)?;
    let mut new = parse_sentences(run, &classes, additions)?;
    for [subject, relation, object] in additions.triplet.as_chunks().0 {
        let name = |name: &str| classes.require(name, "--triplet").map(|class| classes[class].name.clone());
        let subject = name(subject)?;
        let relation = sheet::relation_name(relation);
        let object = name(object)?;
        if relation.is_empty() {
            return Err(Error::setting("--triplet", "the relation is empty", "give a verb or a preposition").into());
        }
        new.push((ManualEntry { subject, relation, object, ..ManualEntry::default() }, String::new()));
    }
    for path in &additions.triplets {
        new.extend(sheet::read(path, Some(&classes), &[])?.into_iter().map(|row| (row.entry, String::new())));
    }
    if new.is_empty() {
        let remedy =
            "name two classes in one sentence, or use --triplet. A new class goes in the source `extra_classes`";
        return Err(Error::setting("add", "there is no triplet between two classes to add", remedy).into());
    }

    let _lock = Edits::lock(run)?;
    let mut edits = Edits::read(run, &classes)?;
    let before = whole(run, &classes, &mut Counts::default())?;
    let mut manual = by_key(before.clone());
    for (added, mut example) in new {
        let entry =
            manual.entry(key(&added)).or_insert_with(|| ManualEntry { count: 0, sources: Vec::new(), ..added.clone() });
        entry.count = entry.count.saturating_add(added.count.max(1));
        entry.sources.push(USER.to_owned());
        entry.sources.sort();
        entry.sources.dedup();
        if let Some(earlier) = edits.0.get(&key(entry)).filter(|_| example.is_empty()) {
            example.clone_from(&earlier.example);
        }
        edits.insert(Edit { removes: false, entry: entry.clone(), example });
    }
    commit(run, &classes, &before, &edits)
}

/// Each triplet between two classes, with its sentence. What cannot be used is reported.
fn parse_sentences(run: &Run, classes: &ClassTable, additions: &Additions) -> Result<Vec<(ManualEntry, String)>> {
    let mut sentences =
        Vec::from_iter(additions.sentences.iter().map(|text| Sentence { text: text.clone(), ..Sentence::default() }));
    for path in &additions.text {
        let _ = domain::read(path, &run.config.corpus.text_column, &mut |record| {
            sentences.extend(record.map_err(|damage| damage.error("mend that place"))?);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    if sentences.is_empty() {
        return Ok(Vec::new());
    }
    let evaluated = Evaluated::read(run, &run.sources()?, true)?;
    sentences.retain_mut(|sentence| {
        sentence.source = TextSource::Domain.name().to_owned();
        let is_about_one = evaluated.has_image(sentence.image_id);
        let rest = if is_about_one { Some(String::new()) } else { evaluated.without_repeats(&sentence.text) };
        let Some(rest) = rest else { return true };
        warn!("add: left out what {:?} says about a val or test image", sentence.text);
        sentence.text = rest;
        !sentence.text.is_empty() && sentence.conllu.is_none()
    });
    let parsers = ParserFiles::read(&run.config.parser)?.load(&run.config, &OpenDevice::CPU)?;
    let parsed =
        triplets::extract(&parsers, &sentences, |problem| Error::setting("--text", problem, "mend that tree"))?;
    let mut found = Vec::new();
    for (sentence, parsed) in sentences.iter().zip(parsed) {
        if parsed.is_empty() {
            warn!("add: no triplet in {:?}", sentence.text);
        }
        for triplet in parsed {
            match super::count::fold(classes, &triplet).map(|pair| pair.map(|class| classes[class].name.clone())) {
                Some([subject, object]) => {
                    let relation = select::written(&run.config, triplet.relation);
                    let entry = ManualEntry { subject, relation, object, ..ManualEntry::default() };
                    found.push((entry, triplet.sentence));
                }
                None => warn!(
                    "add: left out ⟨{}, {}, {}⟩, which names no two classes",
                    triplet.subject, triplet.relation, triplet.object
                ),
            }
        }
    }
    Ok(found)
}
