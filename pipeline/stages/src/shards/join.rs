//! Gives each image its place in a shard, from the small columns of the features alone, and then writes any of the shards.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use mcnoc_runner::{Counts, note_progress};
use mcnoc_schemas::config::MissingFeatures;
use mcnoc_schemas::table::captions::Described;
use mcnoc_schemas::table::coco::Objects;
use mcnoc_schemas::table::photo_names::{ImageLabel, join_images};
use mcnoc_schemas::table::{Annotations, Example, ImageFeatures, Reader, Writer};
use mcnoc_schemas::{Error, ImageId, Layout, Result, Role, Split, first_few};
use rayon::prelude::*;
use tracing::warn;

use super::labels::{self, Label};
use super::{Job, WITHOUT_FEATURES, splits};
use crate::dataset::feature_kind::FeatureKind;
use crate::dataset::{Group, Images};
use crate::features::weaken;

/// One table of the shards.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct Part {
    split: Split,
    index: usize,
}

impl Part {
    pub(super) fn file(self) -> String {
        Layout::part_file(&Layout::shards(self.split), self.index)
    }
}

/// An image, where its features lie, and where it goes.
struct Placed {
    /// In its list.
    id: ImageId,
    group: Group,
    table: usize,
    row_group: usize,
    row: usize,
    part: Part,
    described: Described,
}

/// If the boxes of more than this share of the images contradict their photos, the others cannot be trusted either.
const MOST_MISSHAPEN_SHARE: f64 = 0.05;

/// For each row of `tables`, the id of its image among `listed`, if it is there. Features that the user has `brought`
/// may have been numbered apart from the list, and so are joined by name too.
fn listed_ids(
    tables: &[Reader<ImageFeatures>],
    listed: &Images,
    brought: bool,
    source: &Path,
) -> Result<Vec<Option<ImageId>>> {
    let mut rows = Vec::new();
    for table in tables {
        for row_group in 0..table.group_count() {
            rows.extend(
                table
                    .outlines(row_group)?
                    .into_iter()
                    .map(|image| (image.image_id, image.file_name.filter(|_| brought))),
            );
        }
    }
    let offered = Vec::from_iter(rows.iter().map(|(id, name)| ImageLabel { id: *id, name: name.as_deref() }));
    let wanted = Vec::from_iter(listed.iter().map(|(&id, (_, image))| image.image_label(id)));
    let found = join_images(&wanted, &offered).map_err(|ambiguity| match ambiguity.repeated() {
        Some(image) => {
            let remedy = "keep one row an image. If these are photos from several folders, extract them again";
            Error::input(source, "it has features twice", remedy).at(format!("image {image}"))
        }
        None => ambiguity.error(source),
    })?;
    let mut ids = vec![None; rows.len()];
    wanted
        .iter()
        .zip(found)
        .filter_map(|(label, row)| Some((label.id, row?)))
        .for_each(|(id, row)| ids[row] = Some(id));
    Ok(ids)
}

pub(super) struct Join<'a> {
    job: &'a Job<'a>,
    kind: FeatureKind,
    objects: HashMap<ImageId, Objects>,
    tables: Vec<Reader<ImageFeatures>>,
    /// In the order of the features.
    placed: Vec<Placed>,
    /// The images of each split.
    sizes: [usize; 3],
    /// The training images that show each class.
    pub(super) sightings: BTreeMap<String, u64>,
}

impl<'a> Join<'a> {
    /// `chosen` has the images of each group.
    pub(super) fn new(job: &'a Job, chosen: Vec<Images>, counts: &mut Counts) -> Result<Self> {
        let has_coco = Group::of(job.run)[0] == Group::Coco;
        let objects = if has_coco { labels::boxes(job.sources, job.classes, &chosen[0])? } else { None };
        if objects.as_ref().is_some_and(HashMap::is_empty) {
            let remedy = "name the boxes of these images, or for a run without boxes leave `coco_instances` out of \
                SOURCES and set downloads.coco_instances=none";
            return Err(Error::input(job.sources.require(Role::CocoInstances)?, labels::NO_MATCH, remedy));
        }
        let mut join = Self {
            job,
            objects: objects.unwrap_or_default(),
            kind: FeatureKind::of_all(&job.tables.concat())?,
            tables: Vec::new(),
            placed: Vec::new(),
            sizes: [0; 3],
            sightings: BTreeMap::new(),
        };
        for (index, (&group, images)) in Group::of(job.run).iter().zip(chosen).enumerate() {
            join.place(group, index, images, counts)?;
        }
        splits(job.run).for_each(|split| counts.keep(&format!("{split} images"), join.sizes[split as usize]));
        Ok(join)
    }

    fn place(&mut self, group: Group, index: usize, mut chosen: Images, counts: &mut Counts) -> Result<()> {
        let Job { run, sources, tables, .. } = *self.job;
        let [_, features, photos] = group.roles();
        let source = sources.require(if sources.names(features) { features } else { photos })?;
        let readers =
            tables[index].iter().map(|path| Reader::<ImageFeatures>::open(path)).collect::<Result<Vec<_>>>()?;
        let mut ids = listed_ids(&readers, &chosen, sources.names(features), source)?.into_iter();
        let mut misshapen = Vec::new();
        for reader in readers {
            for row_group in 0..reader.group_count() {
                for ((row, mut image), id) in reader.outlines(row_group)?.into_iter().enumerate().zip(ids.by_ref()) {
                    let Some((id, (split, described))) = id.and_then(|id| chosen.remove_entry(&id)) else { continue };
                    image.image_id = id;
                    if let Some(objects) = self.objects.get_mut(&id).filter(|_| group == Group::Coco)
                        && !objects.fit_to_photo(image.width as f32, image.height as f32)
                    {
                        let (width, height) = std::mem::take(objects).size.unwrap_or_default();
                        misshapen.push(format!(
                            "{} ({width} × {height}, and {} × {})",
                            described.label(id),
                            image.width,
                            image.height
                        ));
                    }
                    if split == Split::Train {
                        self.count_labels(group, &image, counts);
                    }
                    let part = Part { split, index: self.sizes[split as usize] / run.config.shards.images_per_shard };
                    self.sizes[split as usize] += 1;
                    self.placed.push(Placed { id, group, table: self.tables.len(), row_group, row, part, described });
                }
            }
            self.tables.push(reader);
        }
        if !misshapen.is_empty() {
            let problem = format!("its sizes are not the shapes of the photos of {}", first_few(&misshapen));
            if misshapen.len() as f64 > MOST_MISSHAPEN_SHARE * self.objects.len() as f64 {
                let remedy = "draw the boxes on the photos as they are shown, turned as their EXIF data says";
                return Err(Error::input(sources.require(Role::CocoInstances)?, problem, remedy));
            }
            warn!("shards: some boxes of `coco_instances` are not used, since {problem}");
            counts.discard("images' boxes that were drawn on a photo of another shape", misshapen.len());
        }
        if !chosen.is_empty() && run.config.dataset.missing_features == MissingFeatures::Fail {
            let missing = first_few(&Vec::from_iter(chosen.iter().map(|(&id, (_, image))| image.label(id))));
            let remedy = "bring them, or leave them out with dataset.missing_features=skip";
            return Err(Error::input(source, format!("there are no features for the images {missing}"), remedy));
        }
        counts.discard(WITHOUT_FEATURES, chosen.len());
        Ok(())
    }

    fn boxes(&self, group: Group, image: &ImageFeatures) -> Option<&Objects> {
        self.objects.get(&image.image_id).filter(|_| group == Group::Coco)
    }

    /// The labels of each region, and how many are withheld from training.
    fn labels(&self, group: Group, image: &ImageFeatures, split: Split) -> (Vec<Label>, usize) {
        let Job { run, classes, held_out, .. } = *self.job;
        let mut labels = labels::assign(image, self.boxes(group, image), classes, run.config.shards.min_iou as f32);
        let withhold = |label: &mut Label| label.take_if(|(class, _)| split == Split::Train && held_out.hides(*class));
        let withheld = labels.iter_mut().filter_map(withhold).count();
        (labels, withheld)
    }

    fn count_labels(&mut self, group: Group, image: &ImageFeatures, counts: &mut Counts) {
        let classes = self.job.classes;
        let (labels, withheld) = self.labels(group, image, Split::Train);
        counts.discard("training labels of a held-out class", withheld);
        for class in labels::sighted(image, &labels, classes) {
            *self.sightings.entry(classes[class].name.clone()).or_default() += 1;
        }
    }

    /// In the order of their first images, so that neighbours read the same features. A split without images has one too.
    pub(super) fn parts(&self) -> Vec<Part> {
        let firsts = splits(self.job.run).map(|split| Part { split, index: 0 });
        let mut listed = HashSet::new();
        self.placed.iter().map(|image| image.part).chain(firsts).filter(|&part| listed.insert(part)).collect()
    }

    /// Writes `parts` under `root`. Each gets its name once it is whole.
    pub(super) fn write(&self, parts: &[&Part], root: &Path) -> Result<()> {
        let draft = |part: Part| root.join(format!("{}.{}", part.file(), std::process::id()));
        let start = |&&part: &&Part| {
            (part, Writer::new(&draft(part), Some(&self.kind.extractor)).with_provenance(self.job.provenance))
        };
        let mut writers: HashMap<Part, Writer<Example>> = parts.iter().map(start).collect();
        let finish = |(part, writer): (Part, Writer<Example>)| {
            let path = root.join(part.file());
            writer.finish()?;
            std::fs::rename(draft(part), &path).map(|()| note_progress()).map_err(|cause| Error::writing(&path, cause))
        };
        let wanted = Vec::from_iter(self.placed.iter().filter(|image| writers.contains_key(&image.part)));
        let row_groups = Vec::from_iter(wanted.chunk_by(|a, b| (a.table, a.row_group) == (b.table, b.row_group)));
        let mut open = HashMap::new();
        for some in row_groups.chunks(rayon::current_num_threads()) {
            let examples = some.par_iter().map(|images| self.examples(images)).collect::<Result<Vec<_>>>()?;
            for (part, example) in examples.into_iter().flatten() {
                // A split's parts are filled one after another.
                let filled = open.insert(part.split, part).filter(|&earlier| earlier != part);
                filled.and_then(|filled| writers.remove_entry(&filled)).map(finish).transpose()?;
                writers.get_mut(&part).map(|writer| writer.push(example)).transpose()?;
            }
        }
        writers.into_iter().try_for_each(finish)
    }

    /// `images` are of one row group.
    fn examples(&self, images: &[&Placed]) -> Result<Vec<(Part, Example)>> {
        let Placed { table, row_group, .. } = *images[0];
        let table = &self.tables[table];
        let mut wanted = images.iter().peekable();
        let mut examples = Vec::new();
        let batches = table.group(row_group).collect::<Result<Vec<_>>>()?;
        for (row, image) in batches.into_iter().flatten().enumerate() {
            if let Some(placed) = wanted.next_if(|placed| placed.row == row) {
                let place = format!("image {}", image.image_id);
                let refuse =
                    |problem| Error::input(table.path(), problem, "extract this image's features again").at(place);
                examples.push((placed.part, self.example(placed, self.kind.admit(image).map_err(refuse)?)));
            }
        }
        Ok(examples)
    }

    fn example(&self, placed: &Placed, mut image: ImageFeatures) -> Example {
        let Job { run, classes, .. } = *self.job;
        let &Placed { id, group, part: Part { split, .. }, ref described, .. } = placed;
        image.image_id = id;
        let drawn = self.boxes(group, &image).filter(|_| split != Split::Train);
        let (labels, _) = self.labels(group, &image, split);
        if run.config.detector.noise > 0.0 {
            weaken::add_noise(&mut image, run.config.detector.noise as f32);
        }
        image.labels = labels.iter().map(|label| label.map(|(class, _)| classes[class].name.clone())).collect();
        let annotations = Annotations {
            captions: described.captions.clone(),
            label_from_box: labels.iter().map(|label| label.is_some_and(|(_, from_box)| from_box)).collect(),
            dataset: (group != Group::Coco).then(|| "nocaps".to_owned()),
            domain: described.domain.clone(),
            objects: drawn.map_or_else(Vec::new, |drawn| drawn.names(classes)),
        };
        Example { image, annotations }
    }
}
