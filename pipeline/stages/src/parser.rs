//! The parser as a file: which one a run uses, and `make parser`, which fits and measures one.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use mcnoc_language::{Annotated, Parser, SceneGraph};
use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::config::ParserSettings;
use mcnoc_schemas::io::input::{self, Row, Sheet};
use mcnoc_schemas::io::output;
use mcnoc_schemas::{Error, Layout, Result, Role, Sources};
use tracing::info;

use crate::corpus::conllu;

/// The parser of `parser.file`, or the built-in one, still packed.
pub struct ParserFile {
    path: PathBuf,
    bytes: Cow<'static, [u8]>,
}

impl ParserFile {
    /// Reads the file.
    pub fn read(settings: &ParserSettings) -> Result<Self> {
        let path = PathBuf::from(&settings.file);
        let bytes = match settings.file.is_empty() {
            true => Parser::ENGLISH.into(),
            false => std::fs::read(&path).map_err(|cause| Error::reading(&path, &cause))?.into(),
        };
        Ok(Self { path, bytes })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Unpacks the parser.
    pub fn load(&self) -> Result<Parser> {
        Parser::from_bytes(&self.bytes)
            .map_err(|problem| Error::input(&self.path, problem, "run `make parser` with this release"))
    }
}

/// Writes `parser/english.parser` and its scores on the dev sets, and returns those as JSON.
pub fn fit(run: &Run) -> Result<String> {
    let sources = run.sources()?;
    let runs = run.config.parser.runs;
    let mut stage = Stage::new(run.out.root(), "parser", 1).setting("runs", &runs);
    for role in [Role::TreebankTrain, Role::TreebankDev, Role::SceneGraphsTrain, Role::SceneGraphsDev] {
        stage = stage.input(role, sources.require(role)?);
    }
    stage.output(Layout::PARSER).output(Layout::PARSER_SCORES).run(|staging, counts| {
        let treebank = read_treebank(sources.require(Role::TreebankTrain)?)?;
        let graphs = read_graphs(sources.require(Role::SceneGraphsTrain)?)?;
        let dev = Dev::read(&sources)?;
        counts.keep("sentences", treebank.len());
        counts.keep("phrases", graphs.len());
        let parser = Parser::fit(&treebank, &graphs, runs, |step| info!("parser: fitting {step}"));
        let path = staging.join(Layout::PARSER);
        output::write(&path, parser.to_bytes().map_err(|cause| Error::writing(&path, cause))?)?;
        output::write(&staging.join(Layout::PARSER_SCORES), dev.scores(&parser) + "\n")
    })?;
    input::read_text(&run.out.path(Layout::PARSER_SCORES)).map(|text| text.trim_end().to_owned())
}

/// The scores of the run's parser on the dev sets, as JSON.
pub fn measure(run: &Run) -> Result<String> {
    Ok(Dev::read(&run.sources()?)?.scores(&ParserFile::read(&run.config.parser)?.load()?))
}

struct Dev {
    treebank: Vec<Annotated>,
    graphs: Vec<SceneGraph>,
}

impl Dev {
    fn read(sources: &Sources) -> Result<Self> {
        let treebank = read_treebank(sources.require(Role::TreebankDev)?)?;
        Ok(Self { treebank, graphs: read_graphs(sources.require(Role::SceneGraphsDev)?)? })
    }

    fn scores(&self, parser: &Parser) -> String {
        let treebank = parser.measure_syntax(&self.treebank);
        let graphs = parser.measure_triplets(&self.graphs);
        format!("{:#}", serde_json::json!({ "treebank": treebank, "scene_graphs": graphs }))
    }
}

fn read_treebank(path: &Path) -> Result<Vec<Annotated>> {
    let mut sentences = Vec::new();
    let _ = conllu::read(path, |block| {
        sentences
            .push(block.map_err(|damage| damage.error("mend that line, and check that this is CoNLL-U"))?.sentence);
        Ok(ControlFlow::Continue(()))
    })?;
    if !sentences.iter().any(Annotated::has_penn_tags) {
        return Err(Error::input(
            path,
            "no sentence has Penn Treebank tags under XPOS",
            "name an English treebank, such as EWT",
        ));
    }
    Ok(sentences)
}

fn read_graphs(path: &Path) -> Result<Vec<SceneGraph>> {
    const COLUMNS: [&[&str]; 2] = [&["caption"], &["scene_graph"]];
    let sheet = Sheet::open(path, &COLUMNS)?;
    let [caption, graph] = COLUMNS.map(|names| sheet.column(names).unwrap_or_default());
    let read = |row: Result<Row>| {
        let Row { line, cells } = row?;
        let cells = cells.map_err(|problem| Error::input(path, problem, "mend that row").at(format!("line {line}")))?;
        Ok(SceneGraph::new(&cells[caption], &cells[graph]))
    };
    let graphs = sheet.map(read).collect::<Result<Vec<_>>>()?;
    if graphs.is_empty() {
        return Err(Error::input(path, "there is no row under the header", "get a complete copy"));
    }
    Ok(graphs)
}
