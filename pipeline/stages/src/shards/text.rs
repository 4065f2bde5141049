//! Text without photos, for the template generator: captions with or without boxes, phrases, and the user's sentences.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use mcnoc_language::tokenise;
use mcnoc_runner::{Counts, Run};
use mcnoc_schemas::table::coco::{Instances, Objects};
use mcnoc_schemas::table::{PartWriter, PhotolessText, captions};
use mcnoc_schemas::{ClassTable, Corners, Error, HeldOut, ImageId, Layout, Result, Role, Sources};

use super::vocabulary::WordCounts;
use crate::corpus;
use crate::dataset::Evaluated;
use crate::rejects::Rejects;

const TEXTS_A_TABLE: usize = 100_000;

pub(super) struct TextWriter<'a> {
    pub(super) run: &'a Run,
    pub(super) sources: &'a Sources,
    pub(super) classes: &'a ClassTable,
    pub(super) held_out: &'a HeldOut,
    /// The images whose captions the training shards have already.
    pub(super) trained: HashSet<ImageId>,
    /// As JSON.
    pub(super) provenance: &'a str,
}

impl TextWriter<'_> {
    /// Writes `shards/text/`, and counts its words. Nothing in it is about a val or test image, or names a held-out object.
    pub(super) fn write(&self, staging: &Path, words: &mut WordCounts, counts: &mut Counts) -> Result<()> {
        let Self { run, sources, .. } = *self;
        let evaluated = Evaluated::read(run, sources, true)?;
        let mut writer = PartWriter::new(staging, Layout::TEXT, TEXTS_A_TABLE, None).with_provenance(self.provenance);
        let mut rejects =
            Rejects::create(&staging.join(Layout::TEXT_REJECTS), "corpus.max_rejects", run.config.corpus.max_rejects)?;
        let mut unfit = BTreeMap::new();
        let mut keep = |mut text: PhotolessText| {
            self.sift(&mut text.captions, &mut unfit);
            text.captions.iter().for_each(|caption| words.add(caption));
            if text.captions.is_empty() { Ok(()) } else { writer.push(text) }
        };
        let chosen = &run.config.text.sources;
        for (_, &source) in chosen.iter().enumerate().filter(|&(at, source)| !chosen[..at].contains(source)) {
            match corpus::sentence_source(source) {
                Some(source) => corpus::gather(run, sources, source, &evaluated, &mut rejects, counts, |sentence| {
                    keep(PhotolessText {
                        captions: vec![sentence.text],
                        image_id: sentence.image_id,
                        ..Default::default()
                    })
                })?,
                None => self.read_captions(&evaluated, counts, &mut keep)?,
            }
        }
        unfit.into_iter().for_each(|(reason, count)| counts.discard(reason, count));
        rejects.finish()?;
        match writer.finish()? {
            0 => {
                let problem = "all their text is about the run's own images, or names a held-out object";
                Err(Error::setting("text.sources", problem, "bring other text, or empty the list"))
            }
            texts => {
                counts.keep("texts without a photo", texts);
                Ok(())
            }
        }
    }

    /// By the rules of the training images: one caption with a held-out object's own word takes all the others with it.
    fn sift(&self, captions: &mut Vec<String>, unfit: &mut BTreeMap<&'static str, usize>) {
        let is_excluded = captions.iter().any(|caption| self.held_out.excludes_image(caption));
        captions.retain(|caption| {
            let reason = if is_excluded || self.held_out.is_revealed_by(caption) {
                "sentences without a photo that name a held-out object, or go with one that does"
            } else if tokenise(caption).is_empty() {
                "sentences without a photo or a word"
            } else {
                return true;
            };
            *unfit.entry(reason).or_default() += 1;
            false
        });
    }

    fn read_captions(
        &self,
        evaluated: &Evaluated,
        counts: &mut Counts,
        mut keep: impl FnMut(PhotolessText) -> Result<()>,
    ) -> Result<()> {
        let listed =
            captions::References::read(self.sources.require(Role::TextCaptions)?, &self.run.caption_columns())?.list;
        let join =
            |path| Instances::read(path)?.joined(path, self.classes, listed.iter().map(|(&id, image)| (id, image)));
        let boxed = self.sources.optional(Role::TextInstances)?.map(join).transpose()?.unwrap_or_default();
        for (id, image) in listed {
            // Two images may share a caption by chance. One whose captions are mostly repeats is one under another id.
            let repeats = image.captions.iter().filter(|caption| evaluated.without_repeats(caption).is_some()).count();
            if evaluated.has_image(Some(id)) || 2 * repeats > image.captions.len() {
                counts.discard("sentences about a val or test image", image.captions.len());
            } else if !self.trained.contains(&id) {
                let (objects, boxes) = boxed.get(&id).map(|drawn| self.scaled(drawn)).unwrap_or_default();
                keep(PhotolessText { captions: image.captions, image_id: Some(id), objects, boxes })?;
            }
        }
        Ok(())
    }

    /// The name and the box, in shares of the image, of each object that is not held out. Without a size, the image is
    /// taken to end with its boxes.
    fn scaled(&self, Objects { size, boxes }: &Objects) -> (Vec<String>, Vec<Corners>) {
        let extent = |axis: usize| boxes.iter().map(|(_, corners)| corners.0[axis]).fold(1.0, f32::max);
        let (width, height) = size.unwrap_or_else(|| (extent(2), extent(3)));
        let allowed = boxes.iter().filter(|(class, _)| !self.held_out.hides(*class));
        allowed
            .map(|&(class, Corners([x1, y1, x2, y2]))| {
                let shares = [x1 / width, y1 / height, x2 / width, y2 / height];
                (self.classes[class].name.clone(), Corners(shares.map(|share| share.clamp(0.0, 1.0))))
            })
            .unzip()
    }
}
