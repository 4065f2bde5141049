//! Accounts for the user's own text: each of its triplets is in the manual, or listed with the reason why not.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use mcnoc_runner::{Counts, Manifest, Run, Stage, is_planning};
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::io::output::{self, Delimiter};
use mcnoc_schemas::table::{self, Reader, Sentence, Triplet};
use mcnoc_schemas::{ClassTable, Layout, Role};
use tracing::warn;

use super::edits::Edits;
use super::select::{Loss, Selection, written};
use super::{Key, count, key, with_inputs};
use crate::triplets;

const NAME: &str = "domain-report";
const HEADER: [&str; 8] = ["in_manual", "reason", "subject", "relation", "object", "count", "origin", "sentence"];
const KEPT: &str = "triplets in the manual";
const UNKNOWN: &str = "triplets with a name that is no class";
const OTHERWISE_LOST: &str = "triplets by a setting or an edit";
const BARREN: &str = "sentences without a triplet";
/// More would tell nothing new, and all are counted.
const MOST_BARREN_LISTED: usize = 1000;

/// One triplet, where it is first said.
struct Said {
    /// Whichever of its two names that are no classes.
    unknown: Vec<String>,
    count: usize,
    origin: String,
    sentence: String,
}

/// Writes `domain-report.csv` if the corpus has domain text. It warns of what was lost, even if that is not new.
pub(super) fn run(run: &Run, classes: &ClassTable) -> Result<()> {
    let manifest = run.out.manifest(NAME);
    let report = run.out.path(Layout::DOMAIN_REPORT);
    let corpus = Manifest::read(&run.out.manifest("corpus"));
    if !corpus.is_ok_and(|corpus| corpus.inputs.contains_key(&Role::DomainText.to_string())) {
        if !is_planning() && std::fs::remove_file(manifest).is_ok() {
            _ = std::fs::remove_file(report);
        }
        return Ok(());
    }
    let parts = Vec::from_iter(Layout::tables(&run.out.path(Layout::CORPUS))?.into_iter().zip(triplets::tables(run)?));
    let stage = with_inputs(Stage::new(run.out.root(), NAME, 1), run)?
        .input("corpus", &run.out.path(Layout::CORPUS))
        .input("triplets", &run.out.path(Layout::TRIPLETS));
    stage.output(Layout::DOMAIN_REPORT).run(|staging, counts| -> Result<()> {
        let sheet = output::sheet(&HEADER, rows(run, classes, &parts, counts)?.into_iter(), Delimiter::Csv);
        Ok(output::write(&staging.join(Layout::DOMAIN_REPORT), sheet)?)
    })?;
    let Counts { kept, dropped } = Manifest::read(&manifest)?.counts;
    let [unknown, others] = [UNKNOWN, OTHERWISE_LOST].map(|reason| dropped.get(reason).copied().unwrap_or(0));
    if unknown + others > 0 {
        let all = unknown + others + kept.get(KEPT).unwrap_or(&0);
        let remedy = "\n  remedy: `mcnoc classes suggest` lists the objects that are no classes, and \
            SET=classes.accept_suggestions=true adds them";
        warn!(
            "the manual lacks {} of the {all} triplets of your text, and {} says why{}",
            unknown + others,
            report.display(),
            if unknown > 0 && !run.config.classes.accept_suggestions { remedy } else { "" }
        );
    }
    Ok(())
}

/// The triplets that the manual lacks come first. Each of `parts` is a table of sentences, and that of their triplets.
fn rows(
    run: &Run,
    classes: &ClassTable,
    parts: &[(PathBuf, PathBuf)],
    counts: &mut Counts,
) -> Result<Vec<Vec<String>>> {
    let source = TextSource::Domain.name();
    let mut said = BTreeMap::<Key, Said>::new();
    let mut rows = Vec::new();
    for (sentences, triplets) in parts {
        let mut fruitful = HashSet::new();
        for triplet in Reader::<Triplet>::open(triplets)?.rows() {
            let triplet = triplet?;
            if triplet.source == source {
                fruitful.insert(triplet.sentence.clone());
                let (key, first) = folded(run, classes, triplet);
                said.entry(key).or_insert(first).count += 1;
            }
        }
        for sentence in Reader::<Sentence>::open(sentences)?.rows() {
            let Sentence { text, origin, source: found_in, .. } = sentence?;
            if found_in == source && !fruitful.contains(&text) {
                counts.discard(BARREN, 1);
                let cells = ["no", "the parser found no triplet", "", "", "", "", &origin, &text];
                rows.extend((rows.len() < MOST_BARREN_LISTED).then(|| cells.map(str::to_owned).to_vec()));
            }
        }
    }

    let manual = HashSet::<Key>::from_iter(table::read(&run.out.path(Layout::MANUAL))?.iter().map(key));
    let lost = Selection::new(run, classes)?.lost.into_iter().filter(|(row, _)| row.source == source);
    let lost = HashMap::<Key, Loss>::from_iter(lost.map(|(row, loss)| ([row.subject, row.relation, row.object], loss)));
    let edits = Edits::read(run, classes)?;
    counts.keep(KEPT, 0);
    for (key, Said { unknown, count, origin, sentence }) in said {
        let reason = match lost.get(&key) {
            _ if manual.contains(&key) => String::new(),
            _ if !unknown.is_empty() => format!("no class: {}", unknown.join(", ")),
            Some(loss) => format!("mentions {} are dropped: see {}", loss.reason(), loss.setting()),
            None if edits.0.contains_key(&key) => "an edit removes it".to_owned(),
            None => "it is outside the sample or the control".to_owned(),
        };
        match (reason.is_empty(), unknown.is_empty()) {
            (true, _) => counts.keep(KEPT, 1),
            (false, true) => counts.discard(OTHERWISE_LOST, 1),
            (false, false) => counts.discard(UNKNOWN, 1),
        }
        let verdict = if reason.is_empty() { "yes" } else { "no" }.to_owned();
        rows.push([verdict, reason].into_iter().chain(key).chain([count.to_string(), origin, sentence]).collect());
    }
    rows.sort_by_key(|row| row[0] == "yes");
    Ok(rows)
}

/// Under its classes' names, and as written where it has none.
fn folded(run: &Run, classes: &ClassTable, triplet: Triplet) -> (Key, Said) {
    let [subject, object] = count::fold_each(classes, &triplet);
    let mut unknown = Vec::new();
    let [subject, object] =
        [(subject, triplet.subject_phrase), (object, triplet.object_phrase)].map(|(class, phrase)| {
            unknown.extend(class.is_none().then(|| phrase.clone()));
            class.map_or(phrase, |class| classes[class].name.clone())
        });
    let said = Said { unknown, count: 0, origin: triplet.origin, sentence: triplet.sentence };
    ([subject, written(&run.config, triplet.relation), object], said)
}
