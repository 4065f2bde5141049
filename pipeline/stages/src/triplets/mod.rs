//! Parses each table of `corpus/` into a table of `triplets/`.

mod bench;
mod text;

use std::path::{Path, PathBuf};

use mcnoc_language::{Annotated, Parser};
use mcnoc_runner::{Counts, Run, Stage};
use mcnoc_schemas::table::{Reader, Sentence, Triplet, Writer};
use mcnoc_schemas::{Error, Layout, Result, Share};
use rayon::prelude::*;

use crate::parser::ParserFile;

pub use bench::bench;
pub use text::{Format, parse};

/// Writes `share` of the tables of `triplets/`.
pub fn run(run: &Run, share: Share) -> Result<()> {
    let file = ParserFile::read(&run.config.parser)?;
    let mut parser = None;
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    for (index, part) in parts.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let output = Layout::part_file(Layout::TRIPLETS, index);
        let stage = Stage::new(run.out.root(), &Layout::part(Layout::TRIPLETS, index), 4);
        stage.input("sentences", part).built_in("parser", file.bytes()).output(&output).run(|staging, counts| {
            let parser = match &mut parser {
                Some(parser) => parser,
                unloaded => unloaded.insert(file.load()?),
            };
            parse_table(parser, part, &staging.join(&output), counts)
        })?;
    }
    Stage::retire_parts(run.out.root(), Layout::TRIPLETS, parts.len())
}

fn parse_table(parser: &Parser, sentences: &Path, output: &Path, counts: &mut Counts) -> Result<()> {
    let mut writer = Writer::new(output, None);
    let mut parsed = Vec::new();
    // Each batch is written while the next is parsed. An empty one at the end lets the last out.
    for batch in Reader::<Sentence>::open(sentences)?.batches().chain([Ok(Vec::new())]) {
        let batch = batch?;
        let (written, next) = rayon::join(
            || parsed.into_iter().flatten().try_for_each(|triplet| writer.push(triplet)),
            || batch.par_iter().map(|sentence| extract(parser, sentence)).collect::<Result<Vec<_>, String>>(),
        );
        parsed = written.and(next.map_err(|problem| Error::input(sentences, problem, "run `make corpus`")))?;
        counts.discard("sentences without a triplet", parsed.iter().filter(|found| found.is_empty()).count());
        counts.keep("triplets", parsed.iter().map(Vec::len).sum());
    }
    writer.finish()
}

/// The triplet table of every part of the corpus. Fails if a worker has not finished.
pub(crate) fn tables(run: &Run) -> Result<Vec<PathBuf>> {
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    (0..parts.len()).map(|index| run.out.existing(&Layout::part_file(Layout::TRIPLETS, index), "triplets")).collect()
}

pub(crate) fn extract(parser: &Parser, sentence: &Sentence) -> Result<Vec<Triplet>, String> {
    let found = match (&sentence.parts[..], &sentence.conllu) {
        ([subject, predicate, object], _) => Vec::from_iter(parser.normalise([subject, predicate, object])),
        (_, Some(lines)) => {
            let tree = Annotated::parse(&Vec::from_iter(lines.lines()));
            parser
                .read(&parser.complete(tree.map_err(|problem| format!("the tree of {}: {problem}", sentence.origin))?))
        }
        _ => parser.triplets(&sentence.text),
    };
    let row = |mcnoc_language::Triplet { subject, relation, object }| Triplet {
        subject: subject.name,
        relation,
        object: object.name,
        subject_phrase: subject.phrase,
        object_phrase: object.phrase,
        sentence: sentence.text.clone(),
        source: sentence.source.clone(),
        origin: sentence.origin.clone(),
        image_id: sentence.image_id,
    };
    Ok(found.into_iter().map(row).collect())
}
