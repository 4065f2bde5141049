//! Measures captions against human references.

use std::collections::BTreeMap;
use std::path::Path;

use mcnoc_metrics::{Item, MeteorData, Objects, Report, Scorer, mention_counts};
use mcnoc_schemas::table::captions::{self, ColumnChoice, List, Predictions, References};
use mcnoc_schemas::table::coco::Instances;
use mcnoc_schemas::{ClassTable, Config, Error, ImageId, Result, first_few};

use super::{Images, Request, System};

impl Request {
    /// Counts every metric of each of [`files`](Self::files), against the references at `path`.
    pub(super) fn measure_by_references(&self, path: &Path, choice: &ColumnChoice) -> Result<(Images, Vec<System>)> {
        let read = self.files().map(|file| Predictions::read(file, choice)).collect::<Result<Vec<_>>>()?;
        let references = self.references(path, choice, &read[0])?;
        let scorer = self.scorer(&references.list)?;
        let joined =
            read.iter().map(|predictions| predictions.joined(&references, path)).collect::<Result<Vec<_>>>()?;
        let label = |id: &ImageId| references.list[id].label(*id);
        self.require_same_images(&joined, label)?;
        let labels = Vec::from_iter(joined[0].keys().map(label));

        let mut scored = references.list;
        scored.retain(|_, image| !image.captions.is_empty());
        let referenced = scored.len();
        let left_out = scored.extract_if(.., |id, _| !joined[0].contains_key(id));
        let warning = self.about_missing(&Vec::from_iter(left_out.map(|(id, image)| image.label(id))), labels.len())?;
        let photos = self.photos.as_deref().map(|folder| captions::photos_in(folder, &scored, path)).transpose()?;
        let images = Images { ids: scored.keys().copied().collect(), labels, photos: photos.unwrap_or_default() };
        let mut items = self.items(path, scored, &scorer)?;
        let warnings = Vec::from_iter(warning.into_iter().chain(blank_references(&items, &images.labels)));

        let system = |captions: BTreeMap<ImageId, String>| {
            let captions = Vec::from_iter(captions.into_values());
            items.iter_mut().zip(&captions).for_each(|(item, caption)| item.prediction.clone_from(caption));
            let measured = scorer.measure(&items)?;
            let mut report = Report::new(measured.scores(), &scorer);
            report.scores.referenced_images = Some(referenced).filter(|&referenced| referenced > items.len());
            report.warnings.extend_from_slice(&warnings);
            if self.no_meteor {
                report.unavailable.values_mut().for_each(|remedy| *remedy = "leave out --no-meteor".to_owned());
            }
            if self.training_captions.is_none() {
                let remedy = "give --classes and --training-captions";
                report.unavailable.insert("out-domain objects".to_owned(), remedy.to_owned());
            }
            Ok(System { captions, measured, report })
        };
        Ok((images, joined.into_iter().map(system).collect::<Result<_>>()?))
    }

    /// A column of captions that the predictions have is theirs. The references take it only if they have no other,
    /// and are another file.
    fn references(&self, path: &Path, choice: &ColumnChoice, predictions: &Predictions) -> Result<References> {
        let named = ColumnChoice::new("", self.reference_column.as_deref().unwrap_or_default());
        let read = |captions: &[String]| {
            References::read(path, &ColumnChoice { image: choice.image.clone(), captions: captions.to_vec() })
        };
        let is_another_file = path.canonicalize().ok() != self.predictions[0].canonicalize().ok();
        let references = if !named.captions.is_empty() {
            read(&named.captions)
        } else if choice.captions_among(&predictions.columns).is_empty() {
            read(&choice.captions)
        } else {
            read(&[]).or_else(|error| if is_another_file { read(&choice.captions) } else { Err(error) })
        };
        let references = references.map_err(|mut error| {
            if let Error::Input { remedy, .. } = &mut error {
                *remedy = remedy.replace("--caption-column", "--reference-column");
            }
            error
        })?;
        named.require_found(path, &references.columns)?;
        choice.require_found(&self.predictions[0], &(&predictions.columns | &references.columns))?;
        Ok(references)
    }

    fn scorer(&self, references: &List) -> Result<Scorer> {
        // nocaps holds no objects out, and COCO's eight are ordinary ones there.
        let is_nocaps = references.values().any(has_a_domain);
        let holds_out = !is_nocaps || Config::keys_named(None, &self.set)?.contains("dataset.held_out");
        let classes = self.classes.as_deref().map_or_else(ClassTable::coco, ClassTable::read)?;
        let training = self.training_captions.as_deref().map(read_captions).transpose()?;
        let training_mentions = training.map(|images| mention_counts(&classes, &images.concat()));
        Ok(Scorer {
            held_out: if holds_out { Config::overridden(&self.set)?.dataset.scored_forms() } else { Vec::new() },
            by_domain: self.by_domain,
            cider_corpus: self.cider_corpus.as_deref().map(read_captions).transpose()?,
            meteor: if self.no_meteor { None } else { MeteorData::locate(self.meteor_data.as_deref())? },
            spice: self.spice.program(),
            objects: Some(Objects { classes, training_mentions }),
        })
    }

    /// A warning about the images that are `missing` from the predictions, or with `--complete` an error.
    fn about_missing(&self, missing: &[String], scored: usize) -> Result<Option<String>> {
        let problem = format!("there is no prediction for the images {}", first_few(missing));
        match missing {
            [] => Ok(None),
            _ if self.complete => Err(Error::input(&self.predictions[0], problem, "add them, or leave out --complete")),
            _ => Ok(Some(format!("{problem}, so only {scored} are scored"))),
        }
    }

    /// An item for each of `images`, from the references at `path`, which has no prediction yet.
    fn items(&self, path: &Path, images: List, scorer: &Scorer) -> Result<Vec<Item>> {
        if let Some((id, image)) = images.iter().find(|(_, image)| self.by_domain && !has_a_domain(image)) {
            let problem = "its `domain` is not in-domain, near-domain or out-domain";
            let remedy = "use nocaps' own file, or leave out --by-domain";
            return Err(Error::input(path, problem, remedy).at(format!("image {}", image.label(*id))));
        }
        let boxed = match self.instances.as_deref().zip(scorer.objects.as_ref()) {
            Some((path, Objects { classes, .. })) => Some((
                Instances::read(path)?.joined(path, classes, images.iter().map(|(&id, image)| (id, image)))?,
                classes,
            )),
            None => None,
        };
        let item = |(id, image): (ImageId, captions::Described)| Item {
            prediction: String::new(),
            references: image.captions,
            domain: image.domain,
            objects: boxed
                .as_ref()
                .and_then(|(boxes, classes)| Some(boxes.get(&id)?.names(classes)))
                .unwrap_or_default(),
        };
        Ok(images.into_iter().map(item).collect())
    }
}

fn has_a_domain(image: &captions::Described) -> bool {
    image.domain.as_deref().is_some_and(|name| mcnoc_metrics::DOMAINS.contains(&name))
}

/// Each image's captions, from a list of captions or from shards.
fn read_captions(path: &Path) -> Result<Vec<Vec<String>>> {
    let mut images = Vec::from_iter(captions::read(path)?.into_values().map(|image| image.captions));
    images.retain(|captions| !captions.is_empty());
    if images.is_empty() {
        return Err(Error::input(path, "there are no captions", "name a file that has some"));
    }
    Ok(images)
}

/// A warning if some of `items` have no reference with any text.
fn blank_references(items: &[Item], labels: &[String]) -> Option<String> {
    let is_blank = |item: &Item| item.references.iter().all(|reference| reference.trim().is_empty());
    let blank = Vec::from_iter(items.iter().zip(labels).filter(|(item, _)| is_blank(item)).map(|(_, label)| label));
    (!blank.is_empty())
        .then(|| format!("the references of the images {} are blank, so they score 0", first_few(&blank)))
}
