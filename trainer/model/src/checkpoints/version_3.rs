//! The current version. Whatever grows with the data or the manual is a tensor, since the header may have only 100 MB.

use std::collections::BTreeSet;
use std::path::Path;

use mcnoc_metrics::DocumentFrequencies;
use mcnoc_schemas::table::{Class, ManualEntry, Word};
use mcnoc_schemas::{ImageId, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Contents;
use crate::spec::{Architecture, DatasetStats, MentionModel, ModelSpec, Protocol, Tables};
use mcnoc_compute::training::tensor_file::{Storage, TensorFile, TensorWriter};
use mcnoc_compute::training::weights::Weights;

pub(super) const VERSION: u32 = 3;

#[derive(Deserialize, Serialize)]
struct Header {
    format_version: u32,
    architecture: Architecture,
    protocol: Protocol,
    extractor: String,
    words: Vec<Word>,
    classes: Vec<Class>,
    masked_classes: Vec<String>,
    manual: ManualNames,
    stats: StatsHeader,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mentions: Option<MentionModel>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    training: Value,
}

/// What the numbers in `manual.triplets` and `manual.sources` stand for. Each list is sorted.
#[derive(Deserialize, Serialize)]
struct ManualNames {
    objects: Vec<String>,
    relations: Vec<String>,
    source_sets: Vec<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
struct StatsHeader {
    captions: u64,
    has_logits: bool,
    /// The images that `stats.document_frequencies` counts.
    documents: u32,
}

pub(super) fn write(
    path: &Path,
    spec: &ModelSpec,
    weights: &[&Weights],
    training: Value,
    storage: Storage,
) -> Result<()> {
    let mut file = TensorWriter::default();
    for (name, array) in weights.iter().copied().flatten() {
        file.floats(name, &array.shape, &array.values, storage);
    }
    file.floats("class_vectors", &[spec.classes.len(), spec.classes.width()], &spec.classes.vectors.concat(), storage);
    let header = Header {
        format_version: VERSION,
        architecture: spec.architecture.clone(),
        protocol: spec.protocol.clone(),
        extractor: spec.extractor.clone(),
        words: spec.words.clone(),
        classes: spec.classes().rows().to_vec(),
        masked_classes: spec.masked().iter().map(|&class| spec.classes()[class].name.clone()).collect(),
        manual: write_manual(&mut file, spec.manual()),
        stats: write_stats(&mut file, &spec.stats),
        mentions: spec.mentions.clone(),
        training,
    };
    file.finish(path, &header)
}

pub(super) fn read(file: &mut TensorFile) -> Result<Contents> {
    let Header {
        architecture,
        protocol,
        extractor,
        words,
        classes,
        masked_classes,
        manual,
        stats,
        mentions,
        training,
        ..
    } = file.header()?;
    let tables = Tables {
        extractor,
        words,
        classes,
        class_vectors: file.float_rows("class_vectors")?,
        manual: read_manual(file, &manual)?,
        stats: read_stats(file, &stats)?,
        pretrained: None,
        mentions,
    };
    Ok(Contents { architecture, protocol, tables, masked_classes, notes: training })
}

fn distinct<'a, T: Clone + Ord + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().cloned().collect()
}

fn index_of<T: Ord>(sorted: &[T], item: &T) -> i64 {
    sorted.partition_point(|other| other < item) as i64
}

fn at<T: Clone>(list: &[T], index: i64) -> Option<T> {
    list.get(usize::try_from(index).ok()?).cloned()
}

fn write_manual(file: &mut TensorWriter, entries: &[ManualEntry]) -> ManualNames {
    let objects = distinct(entries.iter().flat_map(|entry| [&entry.subject, &entry.object]));
    let relations = distinct(entries.iter().map(|entry| &entry.relation));
    let source_sets = distinct(entries.iter().map(|entry| &entry.sources));
    let triplet = |entry: &ManualEntry| {
        [index_of(&objects, &entry.subject), index_of(&relations, &entry.relation), index_of(&objects, &entry.object)]
    };
    file.integer_rows("manual.triplets", entries.iter().map(triplet));
    file.integer_rows("manual.counts", entries.iter().map(|entry| [entry.count as i64]));
    file.integer_rows("manual.sources", entries.iter().map(|entry| [index_of(&source_sets, &entry.sources)]));
    ManualNames { objects, relations, source_sets }
}

fn read_manual(file: &mut TensorFile, names: &ManualNames) -> Result<Vec<ManualEntry>> {
    let triplets = file.integer_rows::<3>("manual.triplets")?;
    let counts = file.integer_rows::<1>("manual.counts")?;
    let sources = file.integer_rows::<1>("manual.sources")?;
    let entry = |(row, &[subject, relation, object]): (usize, &[i64; 3])| {
        Some(ManualEntry {
            subject: at(&names.objects, subject)?,
            relation: at(&names.relations, relation)?,
            object: at(&names.objects, object)?,
            count: counts.get(row)?[0] as u64,
            sources: at(&names.source_sets, sources.get(row)?[0])?,
        })
    };
    let entries = triplets.iter().enumerate().map(entry).collect::<Option<_>>();
    entries.ok_or_else(|| file.damaged("the manual's tensors disagree with each other, or with its names"))
}

/// Only a model that has learned from text without photos, or has been fine-tuned, has this tensor.
const DESCRIBED_IMAGES: &str = "stats.described_images";

fn write_stats(file: &mut TensorWriter, stats: &DatasetStats) -> StatsHeader {
    let DatasetStats {
        images,
        described_images,
        captions,
        mentions,
        sightings,
        feature_mean,
        feature_spread,
        has_logits,
        ngrams,
    } = stats;
    file.integer_rows("stats.images", images.iter().map(|id| [id.0]));
    if !described_images.is_empty() {
        file.integer_rows(DESCRIBED_IMAGES, described_images.iter().map(|id| [id.0]));
    }
    file.integer_rows("stats.mentions", mentions.iter().map(|&count| [count as i64]));
    file.integer_rows("stats.sightings", sightings.iter().map(|&count| [count as i64]));
    // The hash keeps its 32 bits, as a signed number.
    file.integer_rows(
        "stats.document_frequencies",
        ngrams.entries().map(|(hash, count)| [hash.cast_signed().into(), count.into()]),
    );
    file.floats("stats.feature_mean", &[feature_mean.len()], feature_mean, Storage::Float32);
    file.floats("stats.feature_std", &[feature_spread.len()], feature_spread, Storage::Float32);
    StatsHeader { captions: *captions, has_logits: *has_logits, documents: ngrams.images() }
}

fn read_stats(file: &mut TensorFile, header: &StatsHeader) -> Result<DatasetStats> {
    let counts = |rows: Vec<[i64; 1]>| rows.into_iter().map(|[count]| count as u64).collect();
    let frequencies = file.integer_rows("stats.document_frequencies")?;
    let described = if file.has(DESCRIBED_IMAGES) { file.integer_rows(DESCRIBED_IMAGES)? } else { Vec::new() };
    Ok(DatasetStats {
        images: file.integer_rows("stats.images")?.into_iter().map(|[id]| ImageId(id)).collect(),
        captions: header.captions,
        described_images: described.into_iter().map(|[id]| ImageId(id)).collect(),
        mentions: counts(file.integer_rows("stats.mentions")?),
        sightings: counts(file.integer_rows("stats.sightings")?),
        feature_mean: file.floats("stats.feature_mean")?.values,
        feature_spread: file.floats("stats.feature_std")?.values,
        has_logits: header.has_logits,
        ngrams: DocumentFrequencies::from_entries(
            header.documents,
            frequencies.into_iter().map(|[hash, count]| (hash as u32, count as u32)),
        ),
    })
}
