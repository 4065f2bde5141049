//! Builds the model that a stage starts from, out of the small tables and one pass over the shards.

use std::collections::HashMap;

use mcnoc_captioner::{misfit, open_language_model, read_checkpoint, require_photo_tokens};
use mcnoc_model::{Architecture, Model, ModelSpec, Phase, StatsCollector, Tables};
use mcnoc_runner::Run;
use mcnoc_schemas::io::json;
use mcnoc_schemas::table::{self, Class, ClassVector, PhotolessText, Reader, Word, has_same_regions};
use mcnoc_schemas::{ClassTable, Config, Error, HeldOut, Layout, Result};

use super::plan::TrainingPlan;
use crate::shards::Shards;

/// It reads every training image, so that a bad one stops the run now.
pub(super) fn initial_model(plan: &TrainingPlan, shards: &Shards) -> Result<Model> {
    let config = &plan.run.config;
    let seed = plan.settings.seed;
    let spec_of = |mut architecture: Architecture, mut tables: Tables| {
        if plan.fits_reasoning() {
            architecture = architecture.with_object_settings(&config.objects);
            if let Some(path) = plan.sightings().filter(|_| config.train.init_from.is_empty()) {
                let sightings: HashMap<String, u64> = json::read(&path, "a count of each class")?;
                let count = |class: &Class| sightings.get(&class.name).copied().unwrap_or(0);
                tables.stats.sightings = tables.classes.iter().map(count).collect();
            }
        }
        // Otherwise it is fitted anew, after the weights.
        tables.mentions =
            tables.mentions.filter(|_| !config.train.init_from.is_empty() && config.objects.learn_mentions);
        // A stage without a manual keeps that of the model it starts from, and with it the relations' weights.
        if plan.manual.is_some() {
            tables.manual = plan.read_manual()?;
        }
        for path in plan.text()?.map(|folder| Layout::tables(&folder)).transpose()?.unwrap_or_default() {
            for text in Reader::<PhotolessText>::open(&path)?.rows() {
                tables.stats.described_images.extend(text?.image_id);
            }
        }
        let spec = ModelSpec::new(architecture, (&config.dataset).into(), tables)?;
        require_photo_tokens(&spec, shards.extractor(), &shards.folder)?;
        if plan.text()?.is_some() && !spec.takes_text() {
            let problem = "text without photos needs region features that share a space with the class names, and a \
                generator that does not see the photo";
            return Err(Error::setting(
                "text.sources",
                problem,
                "empty the list, or use OWL-ViT's features and vectors",
            ));
        }
        spec.with_masked_classes(config.model.masked_classes, seed)
    };
    let Some(path) = &plan.start else {
        config.require_memory_for_model()?;
        let mut architecture = Architecture::from(&config.model);
        let pretrained =
            config.generator.language_model().map(|name| open_language_model(name, &config.fetch)).transpose()?;
        if let Some(pretrained) = &pretrained {
            architecture = architecture.with_language_model(&config.generator, pretrained);
        }
        return Ok(Model::untrained(spec_of(architecture, Tables { pretrained, ..collect(plan.run, shards)? })?, seed));
    };
    let old = read_checkpoint(path, &config.fetch)?.model;
    let mut tables = old.spec().tables();
    if plan.phases != [Phase::Reasoning] {
        tables = merged(collect(plan.run, shards)?, &tables, config)?;
    } else if (tables.stats.ngrams.images() as usize) < shards.images() {
        // A stored checkpoint may have counted only some of the images.
        tables.stats.ngrams = collect(plan.run, shards)?.stats.ngrams;
    }
    let spec = spec_of(old.spec().architecture().with_text_settings(&config.model), tables)?;
    old.transferred(spec, seed).map_err(|problems| misfit(path, &problems))
}

fn collect(Run { out, config, .. }: &Run, shards: &Shards) -> Result<Tables> {
    let classes = ClassTable::read(&out.path(Layout::CLASSES))?;
    let vectors: Vec<ClassVector> = table::read(&out.path(Layout::CLASS_VECTORS))?;
    let width = vectors.first().map_or(0, |first| first.vector.len());
    let named = vectors.iter().filter(|row| row.vector.len() == width).map(|row| &row.name);
    if width == 0 || !named.eq(classes.rows().iter().map(|class| &class.name)) {
        let problem = "it does not have one vector for each class of the class table";
        return Err(Error::input(&out.path(Layout::CLASS_VECTORS), problem, "run `make features`"));
    }
    let held_out = HeldOut::new(&config.dataset, &classes)?;
    let mut collector = StatsCollector::new(&classes);
    shards.for_each(|example| {
        match example.annotations.captions.iter().find(|text| held_out.is_revealed_by(text)) {
            Some(caption) => Err(format!("the training caption {caption:?} names a held-out object")),
            None => collector.add(&example),
        }
    })?;
    Ok(Tables {
        extractor: shards.extractor().to_owned(),
        words: table::read(&out.path(Layout::VOCABULARY))?,
        classes: classes.rows().to_vec(),
        class_vectors: vectors.into_iter().map(|row| row.vector).collect(),
        manual: Vec::new(),
        stats: collector.finish(),
        pretrained: None,
        mentions: None,
    })
}

/// For fine-tuning: the new data's tables, together with all that the old model has seen.
fn merged(mut new: Tables, old: &Tables, config: &Config) -> Result<Tables> {
    let refuse = |problem: String, remedy| Err(Error::input(config.train.init_from.as_ref(), problem, remedy));
    let classes = ClassTable::new(new.classes.clone());
    let seen = &old.stats;
    let widths = |tables: &Tables| [tables.stats.feature_mean.len(), tables.class_vectors[0].len()];
    if !has_same_regions(&new.extractor, &old.extractor) || widths(&new) != widths(old) {
        let problem =
            format!("it was trained on features from {}, and the shards are from {}", old.extractor, new.extractor);
        return refuse(problem, "use the same extractor and word vectors for both");
    }
    let held_out = HeldOut::new(&config.dataset, &classes)?;
    for (class, &mentions) in old.classes.iter().zip(&seen.mentions).filter(|(_, mentions)| **mentions > 0) {
        match classes.find(&class.name) {
            Some(id) if held_out.objects().contains(&id) => {
                return refuse(
                    format!("its training captions named `{}`, which is now held out", class.name),
                    "start from another, or hold out other objects",
                );
            }
            Some(id) => new.stats.mentions[id.0] += mentions,
            None => {}
        }
    }
    let mut counts: HashMap<String, u64> = HashMap::new();
    new.words.iter().chain(&old.words).for_each(|row| *counts.entry(row.word.clone()).or_default() += row.count);
    new.words = counts.into_iter().map(|(word, count)| Word { word, count }).collect();
    new.words.sort_by(|a, b| (b.count, &a.word).cmp(&(a.count, &b.word)));
    let is_known = |name: &String| classes.find(name).is_some();
    new.manual =
        old.manual.iter().filter(|entry| is_known(&entry.subject) && is_known(&entry.object)).cloned().collect();
    new.pretrained.clone_from(&old.pretrained);
    let old_classes = ClassTable::new(old.classes.clone());
    let earlier = Vec::from_iter(new.classes.iter().map(|class| old_classes.find(&class.name)));
    for (sightings, class) in new.stats.sightings.iter_mut().zip(&earlier) {
        *sightings += class.and_then(|class| seen.sightings.get(class.0)).unwrap_or(&0);
    }
    // Fewer images than it has seen would tell it less of what deserves a mention, and of which phrases are common.
    if new.stats.images.len() < seen.images.len() {
        new.mentions = old.mentions.as_ref().map(|mentions| mentions.for_classes(&earlier));
        new.stats.ngrams.clone_from(&seen.ngrams);
    }
    new.stats.images.extend(&seen.images);
    new.stats.described_images.extend(&seen.described_images);
    new.stats.captions += seen.captions;
    // The old weights expect features on the old scale.
    new.stats.feature_mean.clone_from(&seen.feature_mean);
    new.stats.feature_spread.clone_from(&seen.feature_spread);
    Ok(new)
}
