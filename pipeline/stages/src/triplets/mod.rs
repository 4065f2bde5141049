//! Parses each table of `corpus/` into a table of `triplets/`.

mod bench;
mod extract;
mod relevance;
mod text;

use std::path::{Path, PathBuf};

use mcnoc_compute::Device;
use mcnoc_runner::{Counts, Progress, Run, Stage};
use mcnoc_schemas::config::TextSource;
use mcnoc_schemas::table::{Reader, Sentence, Writer};
use mcnoc_schemas::{Error, Layout, Result, Share};
use rayon::prelude::*;

use mcnoc_prose::{ParserFiles, Parsers};
use relevance::ClassWords;

pub use bench::bench;
pub(crate) use extract::extract;
pub use text::{Format, parse};

/// The parsers of the run's corpus. Visual Genome alone needs no neural one.
pub(crate) fn parser_files(run: &Run) -> Result<ParserFiles> {
    let has_prose =
        has_wiktionary(run) || run.sources().is_ok_and(|sources| crate::corpus::has_own_text(run, &sources));
    if has_prose { ParserFiles::read(&run.config.parser) } else { ParserFiles::linear_alone(&run.config.parser) }
}

fn has_wiktionary(run: &Run) -> bool {
    run.config.corpus.sources.contains(&TextSource::Wiktionary)
}

/// Writes `share` of the tables of `triplets/`.
pub fn run(run: &Run, share: Share, device: Device) -> anyhow::Result<()> {
    let files = parser_files(run)?;
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    let class_words = (files.has_neural() && has_wiktionary(run)).then(|| ClassWords::of(run)).transpose()?;
    let mut parsers = None;
    for (index, part) in parts.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let output = Layout::part_file(Layout::TRIPLETS, index);
        let mut stage = files.declared_in(Stage::new(run.out.root(), &Layout::part(Layout::TRIPLETS, index), 5));
        stage = stage.setting("parser.prose", &run.config.parser.prose);
        if let Some(words) = &class_words {
            stage = stage.built_in("class names", serde_json::json!(words).to_string());
        }
        stage.input("sentences", part).output(&output).run(|staging, counts| -> anyhow::Result<()> {
            let parsers = match &mut parsers {
                Some(parsers) => parsers,
                unloaded => {
                    let device = if files.has_neural() { device } else { Device::Cpu };
                    unloaded.insert(files.load(&run.config, &device.open()?)?)
                }
            };
            Ok(parse_table(parsers, class_words.as_ref(), [part, &staging.join(&output)], counts)?)
        })?;
    }
    Ok(Stage::retire_parts(run.out.root(), Layout::TRIPLETS, parts.len())?)
}

fn parse_table(
    parsers: &Parsers,
    class_words: Option<&ClassWords>,
    [sentences, output]: [&Path; 2],
    counts: &mut Counts,
) -> Result<()> {
    let reader = Reader::<Sentence>::open(sentences)?;
    let progress = parsers.prose().map(|_| Progress::new("triplets", reader.row_count()));
    let mut writer = Writer::new(output, None);
    for batch in reader.batches() {
        let batch = batch?;
        let read = batch.len();
        let may_matter = |sentence: &Sentence| class_words.is_none_or(|words| words.may_matter(sentence));
        let batch: Vec<Sentence> = batch.into_par_iter().filter(may_matter).collect();
        let parsed = extract(parsers, &batch, |problem| Error::input(sentences, problem, "run `make corpus`"))?;
        counts.discard("Wiktionary sentences that name no two classes", read - batch.len());
        counts.discard("sentences without a triplet", parsed.iter().filter(|found| found.is_empty()).count());
        counts.keep("triplets", parsed.iter().map(Vec::len).sum());
        parsed.into_iter().flatten().try_for_each(|triplet| writer.push(triplet))?;
        if let Some(progress) = &progress {
            progress.advance(read, "sentences".to_owned());
        }
    }
    writer.finish()
}

/// The triplet table of every part of the corpus. Fails if a worker has not finished.
pub(crate) fn tables(run: &Run) -> Result<Vec<PathBuf>> {
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    (0..parts.len()).map(|index| run.out.existing(&Layout::part_file(Layout::TRIPLETS, index), "triplets")).collect()
}
