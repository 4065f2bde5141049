//! `mcnoc-manual show`: an object's triplets, and the sentences that put them in the manual.

use std::collections::HashMap;
use std::path::PathBuf;

use mcnoc_runner::{Manifest, Run};
use mcnoc_schemas::table::{self, ManualEntry, Reader, Triplet};
use mcnoc_schemas::{ClassId, ClassTable, Config, Layout, Result};
use rayon::prelude::*;
use serde::Serialize;

use super::edits::{Edits, USER};
use super::select::written;
use super::{Key, count, key};
use crate::classes;

#[derive(Serialize)]
struct Example {
    sentence: String,
    source: String,
    origin: String,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    entry: &'a ManualEntry,
    examples: Vec<Example>,
}

/// The triplets of `object`, the most often said first, each with up to `examples` sentences from each source.
pub fn show(run: &Run, object: &str, examples: usize, as_json: bool) -> Result<String> {
    let classes = classes::read(run)?;
    let class = classes.require(object, "OBJECT")?;
    let name = &classes[class].name;
    let mut manual: Vec<ManualEntry> = table::read(&run.out.existing(Layout::MANUAL, "manual")?)?;
    manual.retain(|entry| entry.subject == *name || entry.object == *name);
    manual.sort_by_key(|entry| std::cmp::Reverse(entry.count));

    let built_with = Manifest::read(&run.out.manifest("manual"))?.settings;
    let is_shuffled = built_with.get("manual").is_some_and(|settings| settings["control"] == "shuffled");
    let parts = if examples == 0 || is_shuffled { Vec::new() } else { count::tables(run)? };
    let mut found = find_examples(&parts, &run.config, &classes, class, examples)?;
    let edits = Edits::read(run, &classes)?;
    let with_examples = |entry| {
        let mut said = found.remove(&key(entry)).unwrap_or_default();
        said.retain(|example| entry.sources.contains(&example.source));
        let added = edits.0.get(&key(entry)).filter(|edit| !edit.example.is_empty() && examples > 0);
        said.extend(added.map(|edit| Example {
            sentence: edit.example.clone(),
            source: USER.into(),
            origin: Layout::MANUAL_EDITS.into(),
        }));
        Shown { entry, examples: said }
    };
    let shown: Vec<Shown> = manual.iter().map(with_examples).collect();
    if as_json {
        return Ok(format!("{:#}", serde_json::json!(shown)));
    }
    let mut text = format!(
        "{name}: {} triplets{}",
        shown.len(),
        if is_shuffled { ", shuffled, so no sentence says them" } else { "" }
    );
    for Shown { entry, examples } in &shown {
        text += &format!("\n{:>6}  ⟨{}⟩  {}", entry.count, key(entry).join(", "), entry.sources.join(", "));
        text.extend(
            examples.iter().map(|said| format!("\n          “{}” ({}: {})", said.sentence, said.source, said.origin)),
        );
    }
    Ok(text)
}

/// The first `most` different sentences that each source has for each triplet of `class`.
fn find_examples(
    parts: &[PathBuf],
    config: &Config,
    classes: &ClassTable,
    class: ClassId,
    most: usize,
) -> Result<HashMap<Key, Vec<Example>>> {
    let offer = |found: &mut HashMap<Key, Vec<Example>>, key: Key, example: Example| {
        let known = found.entry(key).or_default();
        let is_new = known.iter().all(|other| other.sentence != example.sentence);
        if is_new && known.iter().filter(|other| other.source == example.source).count() < most {
            known.push(example);
        }
    };
    let search = |part: &PathBuf| {
        let mut found = HashMap::new();
        for triplet in Reader::<Triplet>::open(part)?.rows() {
            let triplet = triplet?;
            if let Some([subject, object]) = count::fold(classes, &triplet).filter(|pair| pair.contains(&class)) {
                let Triplet { relation, sentence, source, origin, .. } = triplet;
                offer(
                    &mut found,
                    [classes[subject].name.clone(), written(config, relation), classes[object].name.clone()],
                    Example { sentence, source, origin },
                );
            }
        }
        Ok(found)
    };
    let mut all = HashMap::new();
    for (key, examples) in parts.par_iter().map(search).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        examples.into_iter().for_each(|example| offer(&mut all, key.clone(), example));
    }
    Ok(all)
}
