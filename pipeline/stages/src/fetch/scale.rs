//! The size of a run, from the catalogue where its sources are still to come.

use mcnoc_runner::{Manifest, Run, Scale, folder_size};
use mcnoc_schemas::config::{ProseParserKind, TextSource};
use mcnoc_schemas::table::{ImageFeatures, Reader};
use mcnoc_schemas::{Layout, Result, Role, Sources, Split};

use super::Goal;
use super::cache::Cache;
use super::plan::Plan;
use crate::dataset::Group;
use crate::demo;

/// The feature width of OWL-ViT's base models.
const EXTRACTED_WIDTH: usize = 512;

/// About how many English examples and quotations all of Wiktionary has.
const WIKTIONARY_SENTENCES: u64 = 1_500_000;
/// The share of Wiktionary's sentences that name two classes of the default table.
const RELEVANT_SHARE: f64 = 0.09;
const BYTES_A_SENTENCE: u64 = 80;

/// By the corpus if it has been built, and else by the size of its sources.
fn prose_sentences(run: &Run, sources: &Sources) -> usize {
    let counted = Manifest::read(&run.out.manifest("corpus")).map(|corpus| corpus.counts.kept).unwrap_or_default();
    let sentences = |source: TextSource, role: Role, unnamed: u64| {
        let by_size = sources.optional(role).ok().flatten().map(|path| folder_size(path) / BYTES_A_SENTENCE);
        let count = counted.get(&format!("{} sentences", source.name())).copied().or(by_size).unwrap_or(unnamed);
        if run.config.corpus.sources.contains(&source) { count } else { 0 }
    };
    let wiktionary =
        sentences(TextSource::Wiktionary, Role::Wiktionary, WIKTIONARY_SENTENCES).min(WIKTIONARY_SENTENCES);
    let all = (wiktionary as f64 * RELEVANT_SHARE) as u64 + sentences(TextSource::Domain, Role::DomainText, 0);
    if run.config.parser.prose == ProseParserKind::Neural { all as usize } else { 0 }
}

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
    scale.prose_sentences = prose_sentences(run, sources);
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
