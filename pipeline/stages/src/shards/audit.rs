//! `mcnoc-shards stats` and `verify`: what a set of shards holds, and whether it can be trusted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use mcnoc_runner::{Manifest, Run};
use mcnoc_schemas::table::photo_names::PhotoName;
use mcnoc_schemas::table::{EXTRACTOR_KEY, Example, Reader};
use mcnoc_schemas::{Error, HeldOut, ImageId, Layout, Result, Split, first_few};
use serde::Serialize;

use super::labels;
use crate::classes;
use crate::dataset::Group;

/// The counts of each split, and what is wrong.
#[derive(Debug, Default, Serialize)]
pub struct Audit {
    splits: BTreeMap<String, Tally>,
    extractors: BTreeSet<String>,
    feature_widths: BTreeSet<usize>,
    /// The images that have each kind of fault.
    faults: BTreeMap<String, Vec<ImageId>>,
}

#[derive(Debug, Default, Serialize)]
struct Tally {
    shards: usize,
    images: usize,
    captions: usize,
    regions: usize,
    labelled_regions: usize,
    /// The images whose captions name a held-out object.
    novel_images: usize,
    images_without_regions: usize,
    domains: BTreeMap<String, usize>,
}

/// Reads every row of every shard.
pub fn stats(run: &Run) -> Result<Audit> {
    let classes = classes::read(run)?;
    let held_out = HeldOut::new(&run.config.dataset, &classes)?;
    let forms = run.config.dataset.scored_forms();
    let mut audit = Audit::default();
    let mut splits_of = HashMap::new();
    for split in super::splits(run) {
        let tally = audit.splits.entry(split.to_string()).or_default();
        for path in Layout::tables(&run.out.existing(&Layout::shards(split), "shards")?)? {
            let reader = Reader::<Example>::open(&path)?;
            audit.extractors.insert(reader.metadata(EXTRACTOR_KEY).unwrap_or_default().to_owned());
            tally.shards += 1;
            for example in reader.rows() {
                let Example { image, annotations } = example?;
                let captions = &annotations.captions;
                let labels = image.labels.iter().flatten();
                tally.images += 1;
                tally.captions += captions.len();
                tally.regions += image.boxes.len();
                tally.labelled_regions += labels.clone().count();
                tally.novel_images +=
                    usize::from(forms.iter().any(|(_, forms)| captions.iter().any(|text| forms.named_in(text))));
                tally.images_without_regions += usize::from(image.boxes.is_empty());
                if let Some(domain) = annotations.domain {
                    *tally.domains.entry(domain).or_default() += 1;
                }
                audit.feature_widths.insert(image.image_feature.0.len());

                let mut fault = |what: String| audit.faults.entry(what).or_default().push(image.image_id);
                match splits_of.insert((annotations.dataset, image.image_id), split) {
                    Some(other) if other == split => fault(format!("twice in {split}")),
                    Some(other) => fault(format!("in both {other} and {split}")),
                    None => {}
                }
                let is_hidden = |name: &String| classes.find(name).is_some_and(|class| held_out.hides(class));
                if split == Split::Train
                    && (captions.iter().any(|text| held_out.is_revealed_by(text)) || labels.clone().any(is_hidden))
                {
                    fault("in train with a held-out word or label".to_owned());
                }
            }
        }
    }
    Ok(audit)
}

/// Fails unless the shards are as they were written, complete, joined as their file names say, of one extractor, and free of leaks.
pub fn verify(run: &Run) -> Result<String> {
    let manifest = Manifest::read(&run.out.manifest("shards"))?;
    let mut problems = Vec::from_iter(
        manifest.changed_outputs(run.out.root()).iter().map(|name| format!("{name} differs from its checksum")),
    );
    match stats(run) {
        Ok(audit) => {
            problems.extend(audit.faults.iter().map(|(what, ids)| format!("the images {} are {what}", first_few(ids))));
            if audit.extractors.len() > 1 || audit.feature_widths.len() > 1 {
                problems.push(format!(
                    "features are mixed: {:?}, with the widths {:?}",
                    audit.extractors, audit.feature_widths
                ));
            }
        }
        Err(error) => problems.push(error.to_string().lines().next().unwrap_or_default().to_owned()),
    }
    let mut verdict =
        "The shards match their checksums, every image has features, and nothing leaks between splits".to_owned();
    match misjoins(run) {
        Ok(found) => problems.extend(found),
        Err(error) => verdict += &format!(". The joins are not checked, since their sources cannot be read: {error}"),
    }
    problems.extend(
        manifest
            .counts
            .dropped
            .get(super::WITHOUT_FEATURES)
            .map(|count| format!("{count} listed images have no features")),
    );
    if problems.is_empty() {
        return Ok(verdict);
    }
    let problem =
        problems.iter().fold("the shards are not sound".to_owned(), |text, problem| text + "\n    " + problem);
    Err(Error::input(&run.out.path("shards"), problem, "mend the sources if need be, and run `make shards`"))
}

/// Where the shards contradict the file names of their sources.
fn misjoins(run: &Run) -> Result<Vec<String>> {
    if Group::of(run)[0] != Group::Coco {
        return Ok(Vec::new());
    }
    let sources = run.sources()?;
    let classes = classes::read(run)?;
    let images = Group::Coco.images(run, &sources)?;
    let boxes = labels::boxes(&sources, &classes, &images)?;
    if boxes.as_ref().is_some_and(HashMap::is_empty) {
        return Ok(vec![labels::NO_MATCH.to_owned()]);
    }
    let mut faults = BTreeMap::<&str, Vec<String>>::new();
    for split in super::splits(run) {
        for path in Layout::tables(&run.out.path(&Layout::shards(split)))? {
            for example in Reader::<Example>::open(&path)?.rows() {
                let Example { image, annotations } = example?;
                let Some((_, listed)) = images.get(&image.image_id).filter(|_| annotations.dataset.is_none()) else {
                    continue;
                };
                let mut fault = |what| faults.entry(what).or_default().push(listed.label(image.image_id));
                let [ours, theirs] = [&image.file_name, &listed.file_name]
                    .map(|name| name.as_deref().map(PhotoName::parse).filter(PhotoName::is_a_path));
                if ours.zip(theirs).is_some_and(|(ours, theirs)| !ours.agrees_with(&theirs)) {
                    fault("the features");
                }
                let annotated = boxes
                    .as_ref()
                    .map(|boxes| boxes.get(&image.image_id).map(|objects| objects.names(&classes)).unwrap_or_default());
                let boxed = image.labels.iter().zip(&annotations.label_from_box).filter(|(_, from_box)| **from_box);
                if annotated
                    .is_some_and(|annotated| boxed.flat_map(|(label, _)| label).any(|label| !annotated.contains(label)))
                {
                    fault("the boxes");
                }
            }
        }
    }
    Ok(faults
        .iter()
        .map(|(what, images)| format!("the images {} have {what} of other photos", first_few(images)))
        .collect())
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "split  shards   images    novel  captions   regions  labelled")?;
        for (split, tally) in Split::ALL.iter().filter_map(|split| self.splits.get_key_value(&split.to_string())) {
            let Tally { shards, images, novel_images, captions, regions, labelled_regions, .. } = tally;
            write!(
                f,
                "\n{split:<5} {shards:>7} {images:>8} {novel_images:>8} {captions:>9} {regions:>9} {labelled_regions:>9}"
            )?;
            tally.domains.iter().try_for_each(|(domain, images)| write!(f, "\n  {domain:<11} {images:>8}"))?;
        }
        let widths = Vec::from_iter(self.feature_widths.iter().map(usize::to_string)).join(" and ");
        write!(
            f,
            "\n\nFeatures are {widths} wide, from {}",
            Vec::from_iter(self.extractors.iter().cloned()).join(" and ")
        )
    }
}
