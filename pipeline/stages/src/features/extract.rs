//! Turns photos into feature tables, a table at a time, so that the work resumes and divides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use indicatif::ProgressBar;
use mcnoc_compute::Device;
use mcnoc_runner::{Run, Stage, progress_bar};
use mcnoc_schemas::config::NetworkPrecision;
use mcnoc_schemas::io::input::{self, Bundle};
use mcnoc_schemas::io::output;
use mcnoc_schemas::table::{ImageFeatures, Writer, captions};
use mcnoc_schemas::{Layout, Share};
use mcnoc_vision::{Extractor, Identity, Photo};
use rayon::prelude::*;
use tracing::warn;

use super::names;
use super::networks::Networks;
use super::photos::{Numbered, Photos};
use crate::fetch::{self, Goal};
use crate::rejects::Damage;

/// Extracts the photos of `inputs` into `output`. Each is a photo, a folder or a zip of them, or
/// a COCO image list, which then says which photos are wanted and gives them their ids.
pub fn extract(run: &Run, inputs: &[PathBuf], output: &Path, share: Share, device: Device) -> Result<()> {
    let (lists, mut roots): (Vec<_>, Vec<_>) =
        inputs.iter().cloned().partition(|path| path.is_file() && input::kind(path) == "json");
    let mut listed = BTreeMap::new();
    for list in &lists {
        for (id, image) in captions::read(list)? {
            let name = image.file_name.clone();
            if listed.insert(id, image).is_some_and(|earlier: captions::Described| earlier.file_name != name) {
                let problem = format!("the image {id} is another photo here than in a list before it");
                return Err(
                    mcnoc_schemas::Error::input(list, problem, "extract each list into a folder of its own").into()
                );
            }
        }
    }
    if run.config.features.classes.is_empty() && !run.config.features.from_class_table {
        fetch::run(run, Goal::Extract)?;
    }
    if roots.is_empty() {
        roots.push(fetch::listed_photos(run, "extract", listed.values())?);
    }
    let list = || Ok((!lists.is_empty()).then(|| listed.clone()));
    let parts = into_folder(run, &Photos::new(run, &roots, &list), (output, Layout::FEATURES), share, device)?;
    Ok(super::finish(output, Layout::FEATURES, parts)?)
}

/// Writes `share` of the tables of `out/folder`, and returns how many there are in all. It opens `device` only if one is
/// out of date.
pub(super) fn into_folder(
    run: &Run,
    photos: &Photos,
    (out, folder): (&Path, &str),
    share: Share,
    device: Device,
) -> Result<usize> {
    let stamps = photos.stamps()?;
    let networks = Networks::find(run)?;
    let names = names::looked_for(run)?;
    let settings = &run.config.features;
    let identity = networks.identity.to_string();
    let mut loaded = None;
    let load = || -> Result<(Extractor, Identity)> {
        let device = device.open()?.with_precision("features.precision", settings.precision)?;
        let precision = Some(device.frozen_precision().name().to_owned());
        let mut identity = networks.identity.clone();
        identity.precision = precision;
        Ok((networks.load(settings, &names, &device)?, identity))
    };
    for (index, stamp) in stamps.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let name = Layout::part(folder, index);
        let table = Layout::part_file(folder, index);
        let rejects = format!("{name}-rejects.jsonl");
        let stage = Stage::new(out, &name, 1)
            .setting("extractor", &identity)
            .setting("features.side", &settings.side)
            .setting("features.regions", &settings.regions)
            .setting("features.nms_iou", &settings.nms_iou)
            .built_in("names", names.join("\n"))
            .setting("photos", stamp);
        let is_chosen = settings.precision != NetworkPrecision::Auto;
        let stage = if is_chosen { stage.setting("features.precision", &settings.precision) } else { stage };
        stage.output(&table).output(&rejects).run(|staging, counts| -> Result<()> {
            let (extractor, identity) = match &mut loaded {
                Some(extractor) => extractor,
                unloaded => unloaded.insert(load()?),
            };
            let (bundle, photos) = photos.part(index)?;
            let bar = progress_bar(photos.len() as u64, "{prefix}: {bar:20} {pos}/{len} photos, {eta} left")
                .with_prefix(format!("{name} of {}", stamps.len()));
            let mut writer = Writer::new(&staging.join(&table), Some(&identity.to_string()));
            let broken = look(extractor, bundle, photos, &mut writer, &bar)?;
            bar.finish_and_clear();
            broken.iter().for_each(|damage| warn!("features: skipped {damage}"));
            counts.keep("photos", photos.len() - broken.len());
            counts.discard("broken photos", broken.len());
            writer.finish()?;
            Ok(output::write_json_lines(&staging.join(&rejects), broken)?)
        })?;
    }
    Ok(stamps.len())
}

/// Writes the regions of `photos`, and returns those that are broken. Other threads decode the next batch meanwhile.
fn look(
    extractor: &Extractor,
    bundle: &Bundle,
    photos: &[Numbered],
    writer: &mut Writer<ImageFeatures>,
    bar: &ProgressBar,
) -> Result<Vec<Damage>> {
    let prepare = |(id, member): &Numbered| {
        let bytes = bundle.read(member).map_err(|cause| cause.to_string())?;
        Photo::decode(&bytes).map(|photo| extractor.prepare(*id, &photo)).map_err(|cause| cause.to_string())
    };
    let damage = |(id, member): &Numbered, problem| Damage::new(&member.path, format!("image {id}"), problem, "");
    let batches = || photos.chunks(extractor.detector.batch_size());
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(0);
        scope.spawn(move || {
            batches().try_for_each(|batch| sender.send(batch.par_iter().map(prepare).collect::<Vec<_>>()))
        });
        let mut broken = Vec::new();
        for (batch, prepared) in batches().zip(receiver) {
            let problems = Vec::from_iter(prepared.iter().map(|photo| photo.as_ref().err().cloned()));
            let mut found = extractor.features_of_batch(prepared.into_iter().flatten().collect()).into_iter();
            for (photo, problem) in batch.iter().zip(problems) {
                let image = problem.map_or_else(|| Ok(found.next().unwrap_or_default()), Err);
                match image.and_then(|image| image.check().map(|()| image)) {
                    Ok(image) => {
                        writer.push(ImageFeatures { file_name: Some(photo.1.relative_name.clone()), ..image })?
                    }
                    Err(problem) => broken.push(damage(photo, problem)),
                }
            }
            bar.inc(batch.len() as u64);
        }
        Ok(broken)
    })
}
