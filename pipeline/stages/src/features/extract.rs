//! Turns photos into feature tables, a table at a time, so that the work resumes and divides.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_compute::{Device, OpenDevice};
use mcnoc_schemas::io::input::{Bundle, Member, PHOTO_ENDINGS};
use mcnoc_schemas::io::{input, output};
use mcnoc_schemas::runner::progress_bar;
use mcnoc_schemas::table::captions::{self, Described};
use mcnoc_schemas::table::{ImageFeatures, Writer};
use mcnoc_schemas::{Counts, Error, ImageId, Layout, Run, Share, Stage};
use mcnoc_vision::{Identity, ModelFiles, NameEncoder, Names, Photo, RegionExtractor};
use rayon::prelude::*;
use tracing::warn;

use super::names;
use crate::fetch::{self, Goal};
use crate::rejects::Damage;

/// Extracts the photos of `inputs` into `output`. Each is a photo, a folder or a zip of them, or
/// a COCO image list, which then says which photos are wanted and gives them their ids.
pub fn extract(run: &Run, inputs: &[PathBuf], output: &Path, share: Share, device: Device) -> Result<()> {
    let (lists, mut roots): (Vec<_>, Vec<_>) =
        inputs.iter().cloned().partition(|path| path.is_file() && input::kind(path) == "json");
    let mut listed = BTreeMap::new();
    for list in &lists {
        listed.extend(captions::read(list)?);
    }
    if run.config.features.classes.is_empty() {
        fetch::run(run, Goal::Extract)?;
    }
    if roots.is_empty() {
        roots.push(fetch::listed_photos(run, "extract", listed.values())?);
    }
    let listed = Some(&listed).filter(|_| !lists.is_empty());
    let parts = into_folder(run, &roots, listed, (output, Layout::FEATURES), share, device)?;
    Ok(super::finish(output, Layout::FEATURES, parts)?)
}

/// Writes `share` of the tables of `out/folder`, and returns how many there are in all.
pub(super) fn into_folder(
    run: &Run,
    roots: &[PathBuf],
    listed: Option<&BTreeMap<ImageId, Described>>,
    (out, folder): (&Path, &str),
    share: Share,
    device: Device,
) -> Result<usize> {
    let bundle = Bundle::open(roots, &PHOTO_ENDINGS)?;
    let photos = listed.map_or_else(|| number(&bundle), |listed| find(&bundle, listed));
    if photos.is_empty() {
        let problem =
            if listed.is_some() { "it holds none of the listed photos" } else { "it holds no JPEG, PNG or WebP file" };
        return Err(Error::input(&roots[0], problem, "name a folder or a zip of the photos").into());
    }
    let files = names::model(run)?;
    let names = names::looked_for(run)?;
    let parts: Vec<&[Numbered]> = photos.chunks(run.config.features.images_per_part).collect();
    Extraction { run, files: &files, names: &names, bundle: &bundle, parts: &parts, out, folder, share }
        .run(&device.open()?)?;
    Ok(parts.len())
}

type Numbered<'a> = (ImageId, &'a Member);

/// Every photo, by the id of its name. Of two with one name, the second goes by its place too.
fn number(bundle: &Bundle) -> Vec<Numbered<'_>> {
    let mut taken = HashSet::new();
    let numbered = |member| {
        let name = Member::name(member);
        let others = (2..).map(|copy| ImageId::hashed(&format!("{name} {copy}")));
        std::iter::once(ImageId::of_name(&name)).chain(others).find(|&id| taken.insert(id)).map(|id| (id, member))
    };
    bundle.members.iter().filter_map(numbered).collect()
}

fn find<'a>(bundle: &'a Bundle, listed: &BTreeMap<ImageId, Described>) -> Vec<Numbered<'a>> {
    let by_id = bundle.by_id();
    let mut absent = Vec::new();
    let found = |(&id, image): (&ImageId, &Described)| {
        let member = by_id.get(&image.file_name.as_deref().map_or(id, ImageId::of_name));
        absent.extend(member.is_none().then(|| image.label(id)));
        Some((id, *member?))
    };
    let photos: Vec<Numbered> = listed.iter().filter_map(found).collect();
    if !absent.is_empty() {
        warn!("features: there is no photo of the images {}", ImageId::list(&absent));
    }
    photos
}

struct Extraction<'a> {
    run: &'a Run,
    files: &'a ModelFiles,
    names: &'a [String],
    bundle: &'a Bundle,
    parts: &'a [&'a [Numbered<'a>]],
    out: &'a Path,
    folder: &'a str,
    share: Share,
}

impl Extraction<'_> {
    fn run(self, device: &OpenDevice) -> mcnoc_schemas::Result<()> {
        let settings = &self.run.config.features;
        let identity = Identity::with_weights(self.files, settings)?.to_string();
        let mut loaded = None;
        let load = || {
            let vectors = NameEncoder::load(self.files, device)?.vectors(self.names);
            RegionExtractor::load(self.files, settings, Names { names: self.names.to_vec(), vectors }, device)
        };
        for (index, photos) in self.parts.iter().enumerate().filter(|&(index, _)| self.share.holds(index)) {
            let name = Layout::part(self.folder, index);
            let table = Layout::part_file(self.folder, index);
            let rejects = format!("{name}-rejects.jsonl");
            // Hashing every photo would take as long as a GPU takes to extract it.
            let stamps = Vec::from_iter(photos.iter().map(|(id, photo)| (id, photo.name(), photo.stamp)));
            let stage = Stage::new(self.out, &name, 1)
                .setting("extractor", &identity)
                .setting("features.side", &settings.side)
                .setting("features.regions", &settings.regions)
                .setting("features.nms_iou", &settings.nms_iou)
                .built_in("names", self.names.join("\n"));
            stage.built_in("photos", format!("{stamps:?}")).output(&table).output(&rejects).run(
                |staging, counts| {
                    let extractor = match &mut loaded {
                        Some(extractor) => extractor,
                        unloaded => unloaded.insert(load()?),
                    };
                    let mut writer = Writer::new(&staging.join(&table), Some(&identity));
                    let broken = self.look(extractor, photos, &name, &mut writer, counts)?;
                    writer.finish().and_then(|()| output::write_json_lines(&staging.join(&rejects), broken))
                },
            )?;
        }
        Ok(())
    }

    /// Writes the regions of `photos`, and returns those that are broken.
    fn look(
        &self,
        extractor: &RegionExtractor,
        photos: &[Numbered],
        part: &str,
        writer: &mut Writer<ImageFeatures>,
        counts: &mut Counts,
    ) -> mcnoc_schemas::Result<Vec<Damage>> {
        let bar = progress_bar(photos.len() as u64, "{prefix}: {bar:20} {pos}/{len} photos, {eta} left")
            .with_prefix(format!("{part} of {}", self.parts.len()));
        let regions = |&(id, member): &Numbered| {
            let bytes = self.bundle.read(member).map_err(|cause| cause.to_string());
            let image = bytes
                .and_then(|bytes| Photo::decode(&bytes).map_err(|cause| cause.to_string()))
                .map(|photo| extractor.regions(id, &photo));
            bar.inc(1);
            let image = image
                .and_then(|image| image.check().map(|()| ImageFeatures { file_name: Some(member.name()), ..image }));
            image.map_err(|problem| Damage::new(&member.path, format!("image {id}"), problem, ""))
        };
        let mut broken = Vec::new();
        // A thread that waits for a product takes up another photo, so only a few are offered at once.
        for batch in photos.chunks(2 * rayon::current_num_threads()) {
            for image in batch.par_iter().map(regions).collect::<Vec<_>>() {
                match image {
                    Ok(image) => writer.push(image)?,
                    Err(damage) => broken.push(damage),
                }
            }
        }
        bar.finish_and_clear();
        broken.iter().for_each(|damage| warn!("features: skipped {damage}"));
        counts.keep("photos", photos.len() - broken.len());
        counts.discard("broken photos", broken.len());
        Ok(broken)
    }
}
