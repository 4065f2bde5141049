//! Builds the manual: the triplets among known classes, under the most frequent relations.

mod count;
mod sample;

use std::collections::BTreeSet;

use anyhow::Result;
use mcnoc_schemas::table::{self, ManualEntry, Reader, Triplet};
use mcnoc_schemas::{Error, Layout, Run, Stage};

use crate::{classes, triplets};

/// Writes `manual.parquet`.
pub fn run(run: &Run) -> Result<()> {
    let settings = &run.config.manual;
    let (classes, parts) = (classes::read(run)?, triplets::tables(run)?);
    let stage = Stage::new(run.out.root(), "manual", 1).input("classes", &run.out.path(Layout::CLASSES));
    let stage = (0..).zip(&parts).fold(stage, |stage, (n, part)| stage.input(Layout::part(Layout::TRIPLETS, n), part));
    stage.setting("manual", settings).output(Layout::MANUAL).run(|staging, counts| -> Result<()> {
        let mut said = count::Mentions::default();
        for part in &parts {
            for triplet in Reader::<Triplet>::open(part)?.rows() {
                let triplet = triplet?;
                match (classes.fold(&triplet.subject), classes.fold(&triplet.object)) {
                    (Some(subject), Some(object)) => {
                        said.push(&classes[subject].name, triplet.relation, &classes[object].name, triplet.source);
                    }
                    _ => counts.discard("mentions with a name outside the class table", 1),
                }
            }
        }
        let total = said.len();
        let full = said.rank(settings)?;
        if full.is_empty() {
            let problem = format!("no relation between two classes is said {} times", settings.min_relation_count);
            return Err(Error::setting("manual.min_relation_count", problem, "lower it, or bring more text").into());
        }
        counts.discard(
            "mentions of a rare relation",
            total - full.iter().map(|entry| entry.count as usize).sum::<usize>(),
        );
        let size = full.len();
        let manual = sample::apply_control(sample::sample(full, settings.fraction, settings.seed), settings);
        counts.discard("triplets outside the sample or the control", size - manual.len());
        counts.keep("objects", objects(&manual).len());
        counts.keep("relations", manual.iter().map(|entry| &entry.relation).collect::<BTreeSet<_>>().len());
        counts.keep("triplets", manual.len());
        Ok(table::write(&staging.join(Layout::MANUAL), manual)?)
    })?;
    Ok(())
}

fn objects(manual: &[ManualEntry]) -> BTreeSet<String> {
    manual.iter().flat_map(|entry| [entry.subject.clone(), entry.object.clone()]).collect()
}
