//! Joins captions, boxes, labels and features into the shards of each split.

mod audit;
mod labels;
pub(crate) mod text;
mod vocabulary;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_language::tokenise;
use mcnoc_schemas::config::{DatasetKind, MissingFeatures};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{self, Annotations, Example, ImageFeatures, PartWriter, Reader};
use mcnoc_schemas::{ClassTable, Counts, Error, HeldOut, ImageId, Layout, Result, Role, Run, Sources, Split, Stage};

pub use audit::{Audit, stats, verify};

use crate::dataset::feature_kind::FeatureKind;
use crate::dataset::{Group, Images};
use crate::{classes, features};
use mcnoc_schemas::table::captions::Described;
use mcnoc_schemas::table::coco::{Instances, Objects};
use text::TextWriter;
use vocabulary::WordCounts;

const WITHOUT_FEATURES: &str = "images without features";

/// The splits that a run has shards of.
fn splits(run: &Run) -> impl Iterator<Item = Split> {
    let dataset = &run.config.dataset;
    Split::ALL.into_iter().filter(|&split| split != Split::Test || dataset.test || dataset.kind == DatasetKind::Split)
}

/// Writes `shards/`. Nothing in `shards/train` names a held-out object.
pub fn run(run: &Run) -> Result<()> {
    let sources = run.sources()?;
    let config = &run.config;
    let classes = classes::read(run)?;
    let mut stage = Stage::new(run.out.root(), "shards", 4)
        .input("classes", &run.out.path(Layout::CLASSES))
        .setting("dataset", &config.dataset)
        .setting("shards", &config.shards)
        .setting("detector.noise", &config.detector.noise)
        .setting("text.sources", &config.text.sources)
        .output(Layout::SIGHTINGS)
        .output(Layout::VOCABULARY);
    let has_text = !config.text.sources.is_empty();
    if has_text {
        stage = stage.setting("corpus", &config.corpus);
        stage = stage.output(Layout::TEXT).output(Layout::TEXT_REJECTS);
        for role in text::roles(run).filter(|&role| role != Role::TextInstances || sources.names(role)) {
            stage = stage.input(role, sources.require(role)?);
        }
    }
    let mut tables = Vec::new();
    for role in [Role::CocoInstances, Role::CocoSplit] {
        stage = stage.optional_input(role, sources.optional(role)?);
    }
    for &group in Group::of(run) {
        let list = group.roles()[0];
        let parts = features::tables(run, group)?;
        stage = stage.input(list, sources.require(list)?);
        stage = (0..).zip(&parts).fold(stage, |stage, (n, part)| stage.input(Layout::part(group.folder(), n), part));
        tables.push(parts);
    }
    splits(run).fold(stage, |stage, split| stage.output(&Layout::shards(split))).run(|staging, counts| {
        let held_out = HeldOut::new(&config.dataset, &classes)?;
        let choose = |&group: &Group| choose_captions(run, &sources, group, &held_out, counts);
        let chosen = Group::of(run).iter().map(choose).collect::<Result<Vec<_>>>()?;

        let mut words = WordCounts::new(&classes);
        let training = chosen.iter().flat_map(Images::values).filter(|(split, _)| *split == Split::Train);
        training.flat_map(|(_, image)| &image.captions).for_each(|caption| words.add(caption));
        if has_text {
            let trained = chosen[0].keys().copied().collect();
            TextWriter { run, sources: &sources, classes: &classes, held_out: &held_out, trained }
                .write(staging, &mut words, counts)?;
        }
        let words = words.into_rows();
        counts.keep("words", words.len());
        table::write(&staging.join(Layout::VOCABULARY), words)?;

        let instances = sources.optional(Role::CocoInstances)?.map(Instances::read).transpose()?;
        let objects = instances.map(|instances| instances.by_image(&classes)).unwrap_or_default();
        let sightings = BTreeMap::new();
        let mut join = Join { run, sources: &sources, classes: &classes, held_out: &held_out, objects, sightings };
        let extractor = FeatureKind::of_all(&tables.concat())?.extractor;
        let size = config.shards.images_per_shard;
        let mut writers =
            Split::ALL.map(|split| PartWriter::new(staging, &Layout::shards(split), size, Some(&extractor)));
        for ((&group, parts), images) in Group::of(run).iter().zip(&tables).zip(chosen) {
            join.write(group, parts, images, &mut writers, counts)?;
        }
        output::write_json(&staging.join(Layout::SIGHTINGS), &join.sightings)?;
        splits(run).zip(writers).try_for_each(|(split, writer)| {
            writer.finish().map(|images| counts.keep(&format!("{split} images"), images))
        })
    })?;
    Ok(())
}

/// The images of `group` that go into a shard, with the captions that they keep.
fn choose_captions(
    run: &Run,
    sources: &Sources,
    group: Group,
    held_out: &HeldOut,
    counts: &mut Counts,
) -> Result<Images> {
    let mut chosen = Images::new();
    let mut missing = Vec::new();
    for (id, (split, mut image)) in group.images(run, sources)? {
        let mut captions = std::mem::take(&mut image.captions);
        let mut discard = |captions: &mut Vec<String>, reason: &str, unfit: &dyn Fn(&str) -> bool| {
            counts.discard(reason, captions.extract_if(.., |caption| unfit(caption)).count());
        };
        discard(&mut captions, "captions without a word", &|caption| tokenise(caption).is_empty());
        if captions.is_empty() && group != Group::NocapsTest {
            missing.push(image.label(id));
            continue;
        }
        if split == Split::Train {
            let excluded = captions.iter().any(|caption| held_out.excludes_image(caption));
            if !excluded {
                let reason = "training captions with a synonym or a kind of a held-out object";
                discard(&mut captions, reason, &|caption| held_out.is_revealed_by(caption));
            }
            if excluded || captions.is_empty() {
                counts.discard("training images that name a held-out object", 1);
                continue;
            }
        }
        chosen.insert(id, (split, Described { captions, ..image }));
    }
    if !missing.is_empty() {
        let problem = format!("there is no caption for the images {}", ImageId::list(&missing));
        let remedy = "add them, or take those images out of the split";
        return Err(Error::input(sources.require(group.roles()[0])?, problem, remedy));
    }
    if group == Group::Coco && !chosen.values().any(|(split, _)| *split == Split::Train) {
        return Err(Error::setting(
            "dataset.held_out",
            "every training image names one of these",
            "hold out fewer objects",
        ));
    }
    Ok(chosen)
}

struct Join<'a> {
    run: &'a Run,
    sources: &'a Sources,
    classes: &'a ClassTable,
    held_out: &'a HeldOut,
    objects: HashMap<ImageId, Objects>,
    /// The training images that show each class.
    sightings: BTreeMap<String, u64>,
}

impl Join<'_> {
    /// Streams the features, and writes each chosen image to its split.
    fn write(
        &mut self,
        group: Group,
        parts: &[PathBuf],
        mut chosen: Images,
        writers: &mut [PartWriter<Example>],
        counts: &mut Counts,
    ) -> Result<()> {
        let [_, features, photos] = group.roles();
        let source: &Path = self.sources.require(if self.sources.names(features) { features } else { photos })?;
        let mut seen = HashSet::new();
        for part in parts {
            for image in Reader::<ImageFeatures>::open(part)?.rows() {
                let image = image?;
                if !seen.insert(image.image_id) {
                    return Err(Error::input(source, "it has features twice", "keep one row an image")
                        .at(format!("image {}", image.image_id)));
                }
                if let Some((split, described)) = chosen.remove(&image.image_id) {
                    writers[split as usize].push(self.example(group, image, split, described, counts))?;
                }
            }
        }
        if !chosen.is_empty() && self.run.config.dataset.missing_features == MissingFeatures::Fail {
            let problem = format!(
                "there are no features for the images {}",
                ImageId::list(&Vec::from_iter(chosen.iter().map(|(&id, (_, image))| image.label(id))))
            );
            return Err(Error::input(
                source,
                problem,
                "bring them, or leave them out with dataset.missing_features=skip",
            ));
        }
        counts.discard(WITHOUT_FEATURES, chosen.len());
        Ok(())
    }

    fn example(
        &mut self,
        group: Group,
        mut image: ImageFeatures,
        split: Split,
        described: Described,
        counts: &mut Counts,
    ) -> Example {
        let min_iou = self.run.config.shards.min_iou as f32;
        let is_coco = group == Group::Coco;
        let drawn = self.objects.get(&image.image_id).filter(|_| is_coco);
        let objects = drawn.filter(|_| split != Split::Train).map_or_else(Vec::new, |drawn| drawn.names(self.classes));
        let mut labels = labels::assign(&image, drawn, self.classes, min_iou);
        if split == Split::Train {
            let hidden = labels.iter_mut().filter_map(|label| label.take_if(|(class, _)| self.held_out.hides(*class)));
            counts.discard("training labels of a held-out class", hidden.count());
            for class in labels::sighted(&image, &labels, self.classes) {
                *self.sightings.entry(self.classes[class].name.clone()).or_default() += 1;
            }
        }
        if self.run.config.detector.noise > 0.0 {
            features::weaken::add_noise(&mut image, self.run.config.detector.noise as f32);
        }
        image.features.width = image.image_feature.0.len();
        image.labels = labels.iter().map(|label| label.map(|(class, _)| self.classes[class].name.clone())).collect();
        let label_from_box = labels.iter().map(|label| label.is_some_and(|(_, from_box)| from_box)).collect();
        let Described { captions, domain, .. } = described;
        let dataset = (!is_coco).then(|| "nocaps".to_owned());
        Example { image, annotations: Annotations { captions, label_from_box, dataset, domain, objects } }
    }
}
