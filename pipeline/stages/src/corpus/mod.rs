//! Gathers sentences from the text sources into the tables of `corpus/`.

pub(crate) mod visual_genome;
pub(crate) mod wiktextract;

use std::ops::ControlFlow;

use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::{PartWriter, Sentence};
use mcnoc_schemas::{Error, Layout, Result, Role, Run, Split, Stage};

use crate::split::{self, Splits};

/// The files that `source` is read from.
pub(crate) fn roles(source: TextSource) -> &'static [Role] {
    match source {
        TextSource::Wiktionary => &[Role::Wiktionary],
        TextSource::VisualGenome => &[Role::VgRegions, Role::VgImages, Role::CocoSplit],
    }
}

/// Writes `corpus/`. Text about a val or test image is left out.
pub fn run(run: &Run) -> Result<()> {
    let (sources, settings) = (run.sources()?, &run.config.corpus);
    let mut stage = Stage::new(run.out.root(), "corpus", 1).setting("corpus", settings).output(Layout::CORPUS);
    for &role in settings.sources.iter().flat_map(|&source| roles(source)) {
        stage = stage.input(role, sources.require(role)?);
    }
    stage.run(|staging, counts| {
        let mut writer = PartWriter::new(staging, Layout::CORPUS, settings.sentences_per_part, None);
        for &source in &settings.sources {
            let path = sources.require(roles(source)[0])?;
            let splits = match source {
                TextSource::VisualGenome => split::read(sources.require(Role::CocoSplit)?)?,
                TextSource::Wiktionary => Splits::new(),
            };
            let mut kept = 0;
            let mut accept = |mut sentence: Sentence| {
                sentence.text = sentence.text.split_whitespace().collect::<Vec<_>>().join(" ");
                let split = sentence.image_id.and_then(|id| splits.get(&id));
                if sentence.text.is_empty() {
                    counts.discard("empty sentences", 1);
                } else if split.is_some_and(|&split| split != Split::Train) {
                    counts.discard("sentences about a val or test image", 1);
                } else {
                    kept += 1;
                    writer.push(Sentence { source: source.name().to_owned(), ..sentence })?;
                }
                Ok(ControlFlow::Continue(()))
            };
            match source {
                TextSource::Wiktionary => wiktextract::read(path, &mut accept)?,
                TextSource::VisualGenome => {
                    let coco_ids = visual_genome::read_coco_ids(sources.require(Role::VgImages)?)?;
                    visual_genome::read_phrases(path, &coco_ids, &mut accept)?;
                }
            }
            if kept == 0 {
                let remedy = format!("check that it is {}", roles(source)[0].description());
                return Err(Error::input(path, "it holds no English sentence", remedy));
            }
            counts.keep(&format!("{} sentences", source.name()), kept);
        }
        writer.finish().map(drop)
    })?;
    Ok(())
}

/// Takes each sentence that a source reads, and says whether to read on.
pub(crate) type Accept<'a> = &'a mut dyn FnMut(Sentence) -> Result<ControlFlow<()>>;
