//! Builds what a model knows, from the small tables and one pass over the shards.

use std::collections::HashMap;

use mcnoc_model::checkpoint::Stored;
use mcnoc_model::{Facts, Knowledge, Phase, Surveyor};
use mcnoc_schemas::config::ModelSettings;
use mcnoc_schemas::table::{self, ClassVector, Word};
use mcnoc_schemas::{ClassTable, Config, Error, HeldOut, Layout, Result, Run};

use super::Plan;
use crate::shards::Shards;

/// It reads every training image, so that a bad one stops the run now.
pub(super) fn knowledge(plan: &Plan, shards: &Shards, start: Option<&Stored>) -> Result<Knowledge> {
    let Config { dataset, model, .. } = plan.run.config.clone();
    let mut config = Config { dataset, model, train: plan.settings.clone(), ..Config::defaults()? };
    let mut facts = match start {
        Some(template) if plan.phases == [Phase::Reasoning] => template.knowledge.facts.clone(),
        Some(old) => merged(survey(plan.run, shards)?, &old.knowledge, &config)?,
        None => survey(plan.run, shards)?,
    };
    if let Some(old) = start {
        let ModelSettings { min_word_count, max_words, masked_classes, masked_words, .. } = config.model;
        config.model = ModelSettings {
            min_word_count,
            max_words,
            masked_classes,
            masked_words,
            ..old.knowledge.config.model.clone()
        };
    }
    // A stage without a manual keeps that of the model it starts from, and with it the relations' weights.
    if plan.manual.is_some() {
        facts.manual = plan.manual()?;
    }
    Knowledge::new(config, facts)
}

fn survey(Run { out, config, .. }: &Run, shards: &Shards) -> Result<Facts> {
    let classes = ClassTable::read(&out.path(Layout::CLASSES))?;
    let vectors: Vec<ClassVector> = table::read(&out.path(Layout::CLASS_VECTORS))?;
    let width = vectors.first().map_or(0, |first| first.vector.len());
    let named = vectors.iter().filter(|row| row.vector.len() == width).map(|row| &row.name);
    if width == 0 || !named.eq(classes.rows().iter().map(|class| &class.name)) {
        let problem = "it does not have one vector for each class of the class table";
        return Err(Error::input(&out.path(Layout::CLASS_VECTORS), problem, "run `make features`"));
    }
    let held_out = HeldOut::new(&config.dataset, &classes)?;
    let mut surveyor = Surveyor::new(&classes);
    shards.for_each(|example| {
        match example.annotations.captions.iter().find(|text| held_out.is_revealed_by(text)) {
            Some(caption) => Err(format!("the training caption {caption:?} names a held-out object")),
            None => surveyor.add(&example),
        }
    })?;
    Ok(Facts {
        extractor: shards.extractor().to_owned(),
        words: table::read(&out.path(Layout::VOCABULARY))?,
        classes: classes.rows().to_vec(),
        class_vectors: vectors.into_iter().map(|row| row.vector).collect(),
        manual: Vec::new(),
        survey: surveyor.finish(),
    })
}

/// For fine-tuning: the new data's facts, together with all that the old model has seen.
fn merged(mut new: Facts, old: &Knowledge, config: &Config) -> Result<Facts> {
    let refuse = |problem: String, remedy| Err(Error::input(config.train.init_from.as_ref(), problem, remedy));
    let classes = ClassTable::new(new.classes.clone());
    let seen = &old.facts.survey;
    let widths = |facts: &Facts| [facts.survey.feature_mean.len(), facts.class_vectors[0].len()];
    if new.extractor != old.facts.extractor || widths(&new) != widths(&old.facts) {
        let problem = format!(
            "it was trained on features from {}, and the shards are from {}",
            old.facts.extractor, new.extractor
        );
        return refuse(problem, "use the same extractor and word vectors for both");
    }
    let held_out = HeldOut::new(&config.dataset, &classes)?;
    for (class, &mentions) in old.facts.classes.iter().zip(&seen.mentions).filter(|(_, mentions)| **mentions > 0) {
        match classes.find(&class.name) {
            Some(id) if held_out.objects().contains(&id) => {
                return refuse(
                    format!("its training captions named `{}`, which is now held out", class.name),
                    "start from another, or hold out other objects",
                );
            }
            Some(id) => new.survey.mentions[id.0] += mentions,
            None => {}
        }
    }
    let mut counts: HashMap<String, u64> = HashMap::new();
    new.words.iter().chain(&old.facts.words).for_each(|row| *counts.entry(row.word.clone()).or_default() += row.count);
    new.words = counts.into_iter().map(|(word, count)| Word { word, count }).collect();
    new.words.sort_by(|a, b| (b.count, &a.word).cmp(&(a.count, &b.word)));
    let is_known = |name: &String| classes.find(name).is_some();
    new.manual =
        old.facts.manual.iter().filter(|entry| is_known(&entry.subject) && is_known(&entry.object)).cloned().collect();
    new.survey.images.extend(&seen.images);
    new.survey.captions += seen.captions;
    // The old weights expect features on the old scale.
    (new.survey.feature_mean, new.survey.feature_spread) = (seen.feature_mean.clone(), seen.feature_spread.clone());
    Ok(new)
}
