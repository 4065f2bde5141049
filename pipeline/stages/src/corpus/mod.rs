//! Gathers sentences from the text sources into the tables of `corpus/`.

pub(crate) mod conllu;
pub(crate) mod domain;
pub(crate) mod records;
mod visual_genome;
mod wiktionary;

use std::io::Write;
use std::ops::ControlFlow::{Break, Continue};

use mcnoc_runner::{Counts, Run, Stage};
use mcnoc_schemas::config::{PhotolessSource, TextSource};
use mcnoc_schemas::table::{PartWriter, Reader, Sentence, Writer};
use mcnoc_schemas::{Error, Layout, Result, Role, Sources};

use crate::dataset::Evaluated;
use crate::rejects::Rejects;
use records::{Accept, Record};

pub(crate) use wiktionary::DEFINITIONS;

/// The files that `source` is read from, its text first.
pub(crate) fn roles(source: TextSource) -> &'static [Role] {
    match source {
        TextSource::Wiktionary => &[Role::Wiktionary],
        TextSource::VisualGenome => &[Role::VgRegions, Role::VgImages],
        TextSource::VgRelationships => &[Role::VgRelationships, Role::VgImages],
        TextSource::Domain => &[Role::DomainText],
    }
}

/// `corpus.sources`, each once, and without domain text if there is none.
fn chosen(run: &Run, sources: &Sources) -> Result<Vec<TextSource>> {
    let mut chosen = Vec::new();
    for &source in &run.config.corpus.sources {
        if !chosen.contains(&source) && (source != TextSource::Domain || sources.names(Role::DomainText)) {
            chosen.push(source);
        }
    }
    if chosen.is_empty() {
        sources.require(Role::DomainText)?;
    }
    Ok(chosen)
}

/// Whether the corpus has the user's own text.
pub(crate) fn has_own_text(run: &Run, sources: &Sources) -> bool {
    run.config.corpus.sources.contains(&TextSource::Domain) && sources.names(Role::DomainText)
}

/// Writes `corpus/`, `definitions.parquet` and `corpus-rejects.jsonl`. Text about a val or test image is left out, and
/// so is own text that repeats a caption of one.
pub fn run(run: &Run) -> Result<()> {
    let sources = run.sources()?;
    let settings = &run.config.corpus;
    let chosen = chosen(run, &sources)?;
    let has_own_text = has_own_text(run, &sources);
    let mut stage = Stage::new(run.out.root(), "corpus", 6).setting("corpus", settings).caption_columns(&run.config);
    let captions = Evaluated::caption_role(run, &sources).filter(|_| has_own_text);
    let of_evaluated = Evaluated::dividing_role(run, &sources).into_iter().chain(captions);
    for role in chosen.iter().flat_map(|&source| roles(source)).copied().chain(of_evaluated) {
        stage = stage.input(role, sources.require(role)?);
    }
    stage.output(Layout::CORPUS).output(Layout::DEFINITIONS).output(Layout::REJECTS).run(|staging, counts| {
        let mut definitions = Writer::new(&staging.join(Layout::DEFINITIONS), None);
        let mut writer = PartWriter::new(staging, Layout::CORPUS, settings.sentences_per_part, None);
        let mut rejects = Rejects::create(&staging.join(Layout::REJECTS), "corpus.max_rejects", settings.max_rejects)?;
        let evaluated = Evaluated::read(run, &sources, has_own_text)?;
        for &source in &chosen {
            gather(run, &sources, source, &evaluated, &mut rejects, counts, |sentence| {
                if sentence.source == DEFINITIONS { definitions.push(sentence) } else { writer.push(sentence) }
            })?;
        }
        definitions.finish()?;
        rejects.finish().and_then(|()| writer.finish()).map(drop)
    })?;
    Ok(())
}

pub(crate) fn gather(
    run: &Run,
    sources: &Sources,
    source: TextSource,
    evaluated: &Evaluated,
    rejects: &mut Rejects,
    counts: &mut Counts,
    mut keep: impl FnMut(Sentence) -> Result<()>,
) -> Result<()> {
    let mut kept = 0;
    let mut repeats = 0;
    read(run, sources, source, &mut |record| {
        for mut sentence in rejects.sift(record)?.unwrap_or_default() {
            sentence.text = sentence.text.split_whitespace().collect::<Vec<_>>().join(" ");
            if source == TextSource::Domain
                && !evaluated.has_image(sentence.image_id)
                && let Some(rest) = evaluated.without_repeats(&sentence.text)
            {
                repeats += 1;
                if rest.is_empty() || sentence.conllu.is_some() {
                    continue;
                }
                sentence.text = rest;
            }
            if sentence.text.is_empty() {
                counts.discard("empty sentences", 1);
            } else if sentence.source == DEFINITIONS {
                counts.keep("definitions", 1);
                keep(sentence)?;
            } else if evaluated.has_image(sentence.image_id) {
                counts.discard("sentences about a val or test image", 1);
            } else {
                kept += 1;
                keep(Sentence { source: source.name().to_owned(), ..sentence })?;
            }
        }
        Ok(Continue(()))
    })?;
    counts.discard(&format!("damaged {} records, listed in {}", source.name(), Layout::REJECTS), rejects.end_source()?);
    counts.keep(&format!("{} sentences", source.name()), kept);
    counts.discard("own sentences that repeat a val or test caption", repeats);
    if kept == 0 && repeats == 0 { Err(no_sentence(sources, source)?) } else { Ok(()) }
}

fn no_sentence(sources: &Sources, source: TextSource) -> Result<Error> {
    let role = roles(source)[0];
    Ok(Error::input(
        sources.require(role)?,
        "it holds no English sentence",
        format!("check that it is {}", role.description()),
    ))
}

fn read(run: &Run, sources: &Sources, source: TextSource, accept: Accept) -> Result<()> {
    let path = sources.require(roles(source)[0])?;
    let coco_ids = || visual_genome::CocoIds::read(sources.require(Role::VgImages)?);
    let flow = match source {
        TextSource::Wiktionary => wiktionary::read(path, accept),
        TextSource::VisualGenome => visual_genome::read_phrases(path, &coco_ids()?, accept),
        TextSource::VgRelationships => visual_genome::read_relationships(path, &coco_ids()?, accept),
        TextSource::Domain => domain::read(path, &run.config.corpus.text_column, accept),
    };
    flow.map(drop)
}

/// Reads the first `records` of each source, and fails if none of them is sound.
pub(crate) fn sample(run: &Run, records: usize) -> Result<()> {
    let sources = run.sources()?;
    for source in chosen(run, &sources)? {
        let mut seen = 0;
        let mut is_sound = false;
        let mut first_damage = None;
        read(run, &sources, source, &mut |record: Record| {
            match record {
                Ok(_) => is_sound = true,
                Err(damage) => drop(first_damage.get_or_insert(damage)),
            }
            seen += 1;
            Ok(if seen < records { Continue(()) } else { Break(()) })
        })?;
        match first_damage {
            _ if is_sound => {}
            Some(damage) => return Err(damage.error(format!("check that it is {}", roles(source)[0].description()))),
            None => return Err(no_sentence(&sources, source)?),
        }
    }
    Ok(())
}

/// Writes each sentence of `corpus/` that is still to be parsed to `output`, one a line.
pub fn export(run: &Run, mut output: impl Write) -> Result<()> {
    for table in Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)? {
        for sentence in Reader::<Sentence>::open(&table)?.rows() {
            if let Sentence { text, conllu: None, parts, .. } = sentence?
                && parts.is_empty()
            {
                writeln!(output, "{text}").map_err(Error::printing)?;
            }
        }
    }
    output.flush().map_err(Error::printing)
}

/// The text source that a source of text without photos reads, unless it is a list of captions.
pub(crate) fn sentence_source(source: PhotolessSource) -> Option<TextSource> {
    match source {
        PhotolessSource::Captions => None,
        PhotolessSource::VisualGenome => Some(TextSource::VisualGenome),
        PhotolessSource::Domain => Some(TextSource::Domain),
    }
}

/// The files that `text.sources` are read from. Only `text_instances` may be missing.
pub(crate) fn photoless_roles(run: &Run) -> impl Iterator<Item = Role> {
    let of_source = |&source: &PhotolessSource| match sentence_source(source) {
        Some(source) => roles(source),
        None => &[Role::TextCaptions, Role::TextInstances],
    };
    run.config.text.sources.iter().flat_map(of_source).copied()
}
