//! Joins captions, boxes, labels and features into the shards of each split.

mod labels;
mod vocabulary;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use mcnoc_language::tokenise;
use mcnoc_schemas::table::{self, Annotations, Example, ImageFeatures, PartWriter, Reader};
use mcnoc_schemas::{ClassTable, Counts, Error, HeldOut, ImageId, Layout, Result, Role, Run, Split, Stage, coco};

use crate::features::{self, FeatureKind};
use crate::instances::{Instances, Objects};
use crate::{classes, split};
use vocabulary::WordCounts;

/// Writes `shards/`. Nothing in `shards/train` names a held-out object.
pub fn run(run: &Run) -> Result<()> {
    let (sources, config) = (run.sources()?, &run.config);
    let (classes, parts) = (classes::read(run)?, features::tables(run)?);
    let mut stage = Stage::new(run.out.root(), "shards", 1)
        .input("classes", &run.out.path(Layout::CLASSES))
        .setting("dataset", &config.dataset)
        .setting("shards", &config.shards)
        .output(Layout::VOCABULARY);
    for role in [Role::CocoCaptions, Role::CocoInstances, Role::CocoSplit] {
        stage = stage.input(role, sources.require(role)?);
    }
    stage = (0..).zip(&parts).fold(stage, |stage, (n, part)| stage.input(Layout::part(Layout::FEATURES, n), part));
    stage = Split::ALL.iter().fold(stage, |stage, &split| stage.output(&Layout::shards(split)));
    stage.run(|staging, counts| {
        let held_out = HeldOut::new(&config.dataset, &classes)?;
        let captions = sources.require(Role::CocoCaptions)?;
        let chosen = choose_captions(captions, sources.require(Role::CocoSplit)?, &held_out, counts)?;

        let mut words = WordCounts::new(&classes);
        let training = chosen.values().filter(|(split, _)| *split == Split::Train);
        training.flat_map(|(_, captions)| captions).for_each(|caption| words.add(caption));
        let words = words.into_rows();
        counts.keep("words", words.len());
        table::write(&staging.join(Layout::VOCABULARY), words)?;

        let objects = Instances::read(sources.require(Role::CocoInstances)?)?.by_image(&classes);
        let join = Join { run, classes: &classes, held_out: &held_out, objects };
        join.write(staging, &parts, chosen, counts)
    })?;
    Ok(())
}

/// The split and the captions of each image that goes into a shard.
type Chosen = BTreeMap<ImageId, (Split, Vec<String>)>;

fn choose_captions(captions_path: &Path, split_path: &Path, held_out: &HeldOut, counts: &mut Counts) -> Result<Chosen> {
    let mut all_captions = coco::read_captions(captions_path)?;
    let (mut chosen, mut missing) = (Chosen::new(), Vec::new());
    for (id, split) in split::read(split_path)? {
        let mut captions = all_captions.remove(&id).unwrap_or_default();
        let mut discard = |captions: &mut Vec<String>, reason: &str, unfit: &dyn Fn(&str) -> bool| {
            counts.discard(reason, captions.extract_if(.., |caption| unfit(caption)).count());
        };
        discard(&mut captions, "captions without a word", &|caption| tokenise(caption).is_empty());
        if captions.is_empty() {
            missing.push(id);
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
        chosen.insert(id, (split, captions));
    }
    if !missing.is_empty() {
        let problem = format!("there is no caption for the images {}", ImageId::list(&missing));
        return Err(Error::input(
            captions_path,
            problem,
            format!("add them, or take them out of {}", split_path.display()),
        ));
    }
    if !chosen.values().any(|(split, _)| *split == Split::Train) {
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
    classes: &'a ClassTable,
    held_out: &'a HeldOut,
    objects: HashMap<ImageId, Objects>,
}

impl Join<'_> {
    /// Streams the features, and writes each chosen image to its split.
    fn write(&self, staging: &Path, parts: &[PathBuf], mut chosen: Chosen, counts: &mut Counts) -> Result<()> {
        let extractor = FeatureKind::of_all(parts)?.extractor;
        let size = self.run.config.shards.images_per_shard;
        let mut writers =
            Split::ALL.map(|split| PartWriter::new(staging, &Layout::shards(split), size, Some(&extractor)));
        let mut seen = HashSet::new();
        for (part, source) in parts.iter().zip(features::source_tables(self.run)?) {
            for (row, image) in Reader::<ImageFeatures>::open(part)?.rows().enumerate() {
                let image = image?;
                if !seen.insert(image.image_id) {
                    let problem = format!("image {} has features twice", image.image_id);
                    return Err(Error::input(&source, problem, "keep one row an image").at(format!("row {row}")));
                }
                if let Some((split, captions)) = chosen.remove(&image.image_id) {
                    writers[split as usize].push(self.example(image, split, captions, counts))?;
                }
            }
        }
        if !chosen.is_empty() {
            let problem =
                format!("there are no features for the images {}", ImageId::list(&Vec::from_iter(chosen.into_keys())));
            let remedy = "extract them, or take them out of `coco_split`";
            return Err(Error::input(self.run.sources()?.require(Role::CocoFeatures)?, problem, remedy));
        }
        for (split, writer) in Split::ALL.into_iter().zip(writers) {
            counts.keep(&format!("{split} images"), writer.finish()?);
        }
        Ok(())
    }

    fn example(&self, mut image: ImageFeatures, split: Split, captions: Vec<String>, counts: &mut Counts) -> Example {
        let min_iou = self.run.config.shards.min_iou as f32;
        let mut labels = labels::assign(&image, self.objects.get(&image.image_id), self.classes, min_iou);
        if split == Split::Train {
            let hidden = labels.iter_mut().filter_map(|label| label.take_if(|(class, _)| self.held_out.hides(*class)));
            counts.discard("training labels of a held-out class", hidden.count());
        }
        image.features.width = image.image_feature.0.len();
        image.labels = labels.iter().map(|label| label.map(|(class, _)| self.classes[class].name.clone())).collect();
        let label_from_box = labels.iter().map(|label| label.is_some_and(|(_, from_box)| from_box)).collect();
        Example { image, annotations: Annotations { captions, label_from_box } }
    }
}
