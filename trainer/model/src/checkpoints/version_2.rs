//! Reads versions 1 and 2, which have all the tables and every setting in their header.
//!
//! The keys here are those of the files, and never change. Any other setting is passed over.

use std::collections::BTreeMap;

use mcnoc_schemas::Result;
use mcnoc_schemas::table::{Class, ManualEntry, Word};
use serde::Deserialize;
use serde_json::Value;

use super::Contents;
use crate::spec::{Architecture, DatasetStats, Protocol, Tables};
use mcnoc_compute::training::tensor_file::TensorFile;

#[derive(Deserialize)]
struct Header {
    /// As TOML.
    settings: String,
    masked_classes: Vec<String>,
    facts: StoredFacts,
    #[serde(default)]
    training: Value,
}

#[derive(Deserialize)]
struct StoredFacts {
    extractor: String,
    words: Vec<Word>,
    classes: Vec<Class>,
    manual: Vec<ManualEntry>,
    survey: DatasetStats,
}

#[derive(Deserialize)]
struct StoredSettings {
    dataset: DatasetSection,
    model: ModelSection,
}

#[derive(Deserialize)]
struct DatasetSection {
    synthetic: bool,
    held_out: Vec<String>,
    #[serde(default)]
    forms: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct ModelSection {
    embedding: usize,
    hidden: usize,
    attention: usize,
    projection: usize,
    class_rank: usize,
    geometry: usize,
    min_word_count: u64,
    max_words: usize,
    masked_words: String,
    // Version 1 may lack these three.
    #[serde(default)]
    class_weights: String,
    #[serde(default)]
    copy_share: f64,
    #[serde(default)]
    tags: bool,
}

pub(super) fn read(file: &mut TensorFile, version: u32) -> Result<Contents> {
    let Header { settings, masked_classes, facts, training } = file.header()?;
    let StoredSettings { mut dataset, model } =
        toml::from_str(&settings).map_err(|cause| file.damaged(cause.message()))?;
    let architecture = Architecture {
        embedding_width: model.embedding,
        hidden_width: model.hidden,
        attention_width: model.attention,
        region_width: model.projection,
        geometry_width: model.geometry,
        class_rank: model.class_rank,
        has_literal_classes: model.class_weights == "literal",
        has_tags: version > 1 && model.tags,
        has_stand_ins: model.masked_words == "stand-in",
        copy_probability: if version > 1 { model.copy_share } else { 0.0 },
        least_count: model.min_word_count,
        longest_caption: model.max_words,
        language_model: None,
        names_take_place: false,
        is_calibrated: false,
        weighs_by_count: false,
    };
    dataset.forms.retain(|object, _| dataset.held_out.contains(object));
    let protocol =
        Protocol { held_out_objects: dataset.held_out, word_forms: dataset.forms, is_synthetic: dataset.synthetic };
    let StoredFacts { extractor, words, classes, manual, survey: stats } = facts;
    let tables = Tables {
        extractor,
        words,
        classes,
        class_vectors: file.float_rows("class_vectors")?,
        manual,
        stats,
        pretrained: None,
        mentions: None,
    };
    Ok(Contents { architecture, protocol, tables, masked_classes, notes: training })
}
