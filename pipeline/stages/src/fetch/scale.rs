//! The size of a run, from the catalogue where its sources are still to come.

use mcnoc_runner::{Run, Scale};
use mcnoc_schemas::table::{ImageFeatures, Reader};
use mcnoc_schemas::{Layout, Result, Role, Split};

use super::Goal;
use super::cache::Cache;
use super::plan::Plan;
use crate::dataset::Group;
use crate::demo;

/// The feature width of OWL-ViT's base models.
const EXTRACTED_WIDTH: usize = 512;

/// It downloads and writes nothing.
pub fn scale(run: &Run) -> Result<Scale> {
    let mut scale = Scale::default();
    if run.generates_sources() {
        let settings = &run.config.demo;
        scale.images = [settings.train_images, settings.val_images, settings.test_images];
        [scale.regions, scale.width] = demo::USUAL_FEATURES;
        return Ok(scale);
    }
    let plan = Plan::new(run, Goal::All)?;
    plan.require_all()?;
    let cache = Cache::locate()?;
    let fetched = run.sources().ok();
    let sources = fetched.as_ref().unwrap_or(&plan.local);
    scale.download_bytes = plan.downloads.iter().map(|download| download.bytes_to_come(&cache)).sum();
    [scale.regions, scale.width] = [run.config.features.regions, EXTRACTED_WIDTH];
    for &group in Group::of(run) {
        let [list, features, _] = group.roles();
        let is_divided = sources.names(Role::CocoSplit) || plan.download_of(Role::CocoSplit).is_some();
        let dividing = if group == Group::Coco && is_divided { Role::CocoSplit } else { list };
        let images = match plan.download_of(dividing).and_then(|download| download.entry.images) {
            Some(images) => images,
            None => {
                let listed = group.images(run, sources)?;
                Split::ALL.map(|split| listed.values().filter(|(listed_split, _)| *listed_split == split).count())
            }
        };
        scale.images = std::array::from_fn(|split| scale.images[split] + images[split]);
        if plan.extracts(group) {
            scale.photos += images.iter().sum::<usize>();
        } else if let Some(table) = Layout::tables(sources.require(features)?)?.first()
            && let Some(image) = Reader::<ImageFeatures>::open(table)?.first_with_regions()?
        {
            [scale.regions, scale.width] = [image.boxes.len(), image.features.width];
        }
    }
    Ok(scale)
}
