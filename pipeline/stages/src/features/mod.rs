//! Region features: checked and stored where the user brings them, and extracted from photos where not.

mod compare;
mod extract;
mod import;
mod names;
mod networks;
mod photos;
mod vectors;
pub(crate) mod weaken;

use std::path::{Path, PathBuf};

use mcnoc_compute::Device;
use mcnoc_runner::{Counts, Run, Stage};
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::table::{EXTRACTOR_KEY, ImageFeatures, Reader, Writer};
use mcnoc_schemas::{Error, Layout, Result, Role, Share};

use crate::dataset::Group;
use crate::dataset::feature_kind::FeatureKind;
use photos::Photos;

pub use compare::compare;
pub use extract::extract;
pub use import::{Import, import};
pub use names::write_vectors;

/// Writes `class-vectors.parquet`, and `share` of the feature tables of each group of images.
pub fn run(run: &Run, share: Share, device: Device) -> anyhow::Result<()> {
    vectors::run(run, device)?;
    let sources = run.sources()?;
    for &group in Group::of(run) {
        let [_, features, photos] = group.roles();
        let parts = match sources.optional(features)? {
            Some(path) => store(run, group, &Layout::tables(path)?, share)?,
            None => {
                sources.require(photos)?;
                let list =
                    || Ok(Some(group.images(run, &sources)?.into_iter().map(|(id, (_, image))| (id, image)).collect()));
                let listing = Stage::new(run.out.root(), "photos", 2)
                    .input("list", sources.require(group.roles()[0])?)
                    .optional_input("split", sources.optional(Role::CocoSplit)?)
                    .caption_columns(&run.config)
                    .setting("dataset", &run.config.dataset);
                let photos = Photos::new(run, sources.all(photos)?, &list).remembered_by(listing)?;
                extract::into_folder(run, &photos, (run.out.root(), group.folder()), share, device)?
            }
        };
        finish(run.out.root(), group.folder(), parts)?;
    }
    Ok(())
}

fn store(run: &Run, group: Group, parts: &[PathBuf], share: Share) -> Result<usize> {
    let kind = FeatureKind::of_all(parts)?;
    networks::require_asked_parts(&run.config.features, &kind.extractor, &parts[0])?;
    for (index, part) in parts.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let output = Layout::part_file(group.folder(), index);
        let stage = Stage::new(run.out.root(), &Layout::part(group.folder(), index), 2);
        stage.input(group.roles()[1], part).output(&output).run(|staging, counts| {
            let reader = Reader::<ImageFeatures>::open(part)?;
            if reader.is_checked() && reader.metadata(EXTRACTOR_KEY) == Some(&kind.extractor) {
                return copy(&reader, &staging.join(&output), counts);
            }
            let mut writer = Writer::new(&staging.join(&output), Some(&kind.extractor));
            for (row, image) in reader.rows().enumerate() {
                let image = image?;
                let place = format!("row {row}, image {}", image.image_id);
                let image = kind
                    .admit(image)
                    .map_err(|problem| Error::input(part, problem, "extract this image's features again").at(place))?;
                counts.keep("images", 1);
                counts.keep("regions", image.boxes.len());
                writer.push(image)?;
            }
            writer.finish()
        })?;
    }
    Ok(parts.len())
}

fn copy(table: &Reader<ImageFeatures>, target: &Path, counts: &mut Counts) -> Result<()> {
    counts.keep("images", table.row_count());
    for group in 0..table.group_count() {
        counts.keep("regions", table.outlines(group)?.iter().map(|image| image.boxes.len()).sum());
    }
    std::fs::copy(table.path(), target).map(drop).map_err(|cause| Error::writing(target, cause))
}

fn count_file(folder: &str) -> String {
    format!("{folder}/parts.json")
}

/// Records how many tables `folder` has when every worker has finished, and removes any more.
fn finish(out: &Path, folder: &str, parts: usize) -> Result<()> {
    let path = out.join(count_file(folder));
    output::write_json(&path, &parts)?;
    mcnoc_runner::note_written(out, [path])?;
    Stage::retire_parts(out, folder, parts)
}

/// The feature tables of `group`. Fails if a worker has not finished.
pub(crate) fn tables(run: &Run, group: Group) -> Result<Vec<PathBuf>> {
    let parts: usize = json::read(&run.out.existing(&count_file(group.folder()), "features")?, "a number of tables")?;
    (0..parts).map(|index| run.out.existing(&Layout::part_file(group.folder(), index), "features")).collect()
}
