//! Parses each table of `corpus/` into a table of `triplets/`.

use std::io::Write;
use std::path::{Path, PathBuf};

use mcnoc_language::Parser;
use mcnoc_schemas::table::{Reader, Sentence, Triplet, Writer};
use mcnoc_schemas::{Error, Layout, Result, Run, Share, Stage, input};
use rayon::prelude::*;

/// Writes `share` of the tables of `triplets/`.
pub fn run(run: &Run, share: Share) -> Result<()> {
    let parser = Parser::default();
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    for (index, part) in parts.iter().enumerate().filter(|&(index, _)| share.holds(index)) {
        let output = Layout::part_file(Layout::TRIPLETS, index);
        let stage = Stage::new(run.out.root(), &Layout::part(Layout::TRIPLETS, index), 1);
        stage.input("sentences", part).setting("parser", &parser.identity()).output(&output).run(
            |staging, counts| {
                let mut writer = Writer::new(&staging.join(&output), None);
                for sentences in Reader::<Sentence>::open(part)?.batches() {
                    let parsed: Vec<Vec<Triplet>> =
                        sentences?.par_iter().map(|sentence| extract(&parser, sentence)).collect();
                    counts
                        .discard("sentences without a triplet", parsed.iter().filter(|found| found.is_empty()).count());
                    counts.keep("triplets", parsed.iter().map(Vec::len).sum());
                    parsed.into_iter().flatten().try_for_each(|triplet| writer.push(triplet))?;
                }
                writer.finish()
            },
        )?;
    }
    Stage::retire_parts(run.out.root(), Layout::TRIPLETS, parts.len())
}

/// The triplet table of every part of the corpus. Fails if a worker has not finished.
pub(crate) fn tables(run: &Run) -> Result<Vec<PathBuf>> {
    let parts = Layout::tables(&run.out.existing(Layout::CORPUS, "corpus")?)?;
    (0..parts.len()).map(|index| run.out.existing(&Layout::part_file(Layout::TRIPLETS, index), "triplets")).collect()
}

fn extract(parser: &Parser, sentence: &Sentence) -> Vec<Triplet> {
    let row = |[subject, relation, object]: [String; 3]| Triplet {
        subject,
        relation,
        object,
        sentence: sentence.text.clone(),
        source: sentence.source.clone(),
        origin: sentence.origin.clone(),
        image_id: sentence.image_id,
    };
    parser.triplets(&sentence.text).into_iter().map(row).collect()
}

/// Writes one line of JSON to `output` for each line of plain text in `path`.
pub fn parse(path: &Path, mut output: impl Write) -> Result<()> {
    let parser = Parser::default();
    for line in input::lines(path, input::open(path)?) {
        let (_, text) = line?;
        let record = serde_json::json!({ "text": text, "triplets": parser.triplets(&text) });
        writeln!(output, "{record}").map_err(Error::printing)?;
    }
    output.flush().map_err(Error::printing)
}
