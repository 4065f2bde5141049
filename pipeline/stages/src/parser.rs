//! `make parser`, which fits both parsers and measures them.

use std::ops::ControlFlow;
use std::path::Path;

use mcnoc_compute::OpenDevice;
use mcnoc_language::{Annotated, Parser, ProseParser, SceneGraph};
use mcnoc_prose::{Encoder, NeuralParser, ParserFiles, ProseFile};
use mcnoc_runner::{Run, Stage};
use mcnoc_schemas::config::ParserSettings;
use mcnoc_schemas::io::input::{Row, Sheet};
use mcnoc_schemas::io::{json, output};
use mcnoc_schemas::{Error, Layout, Result, Role, Sources};
use serde_json::Value;
use tracing::info;

use crate::corpus::conllu;

/// The key of the neural parser's scores, among the linear one's.
const NEURAL: &str = "neural";

/// Writes the parsers and their scores on the dev sets into `parser/`, and returns those scores as JSON.
pub fn fit(run: &Run, device: &OpenDevice) -> Result<String> {
    let encoder = (run.config.parser.neural_epochs > 0).then(|| Encoder::open(&run.config)).transpose()?;
    let mut scores = fit_linear(run)?;
    if let Some(encoder) = encoder {
        scores[NEURAL] = fit_neural(run, &encoder, device)?;
    }
    Ok(format!("{scores:#}"))
}

fn fit_neural(run: &Run, encoder: &Encoder, device: &OpenDevice) -> Result<Value> {
    let sources = run.sources()?;
    let treebank = sources.require(Role::TreebankTrain)?;
    let epochs = run.config.parser.neural_epochs;
    let stage = Stage::new(run.out.root(), "neural-parser", 1)
        .setting("parser.neural_epochs", &epochs)
        .setting("encoder", &encoder.sha256)
        .input(Role::TreebankTrain, treebank)
        .output(Layout::NEURAL_PARSER);
    let state = stage.state_file()?;
    stage.run(|staging, counts| {
        let treebank = read_treebank(treebank)?;
        counts.keep("sentences", treebank.len());
        mcnoc_prose::fit(&treebank, encoder, epochs, [&state, &staging.join(Layout::NEURAL_PARSER)], device)
    })?;
    _ = std::fs::remove_file(state);

    let [linear, neural] = [Layout::PARSER, Layout::NEURAL_PARSER].map(|name| run.out.path(name));
    let mut stage =
        Stage::new(run.out.root(), "neural-parser-scores", 1).input("linear", &linear).input("neural", &neural);
    for role in [Role::TreebankDev, Role::SceneGraphsDev] {
        stage = stage.input(role, sources.require(role)?);
    }
    stage.output(Layout::NEURAL_PARSER_SCORES).run(|staging, counts| {
        let dev = Dev::read(&sources)?;
        counts.keep("sentences", dev.treebank.len());
        let neural = NeuralParser::load(&ProseFile::at(&neural)?, &run.config, device)?;
        let settings = ParserSettings { file: linear.display().to_string(), ..run.config.parser.clone() };
        let scores = dev.scores(&ParserFiles::linear_alone(&settings)?.load_linear()?, Some(&neural));
        output::write_json(&staging.join(Layout::NEURAL_PARSER_SCORES), &scores)
    })?;
    json::read(&run.out.path(Layout::NEURAL_PARSER_SCORES), "a parser's scores")
}

fn fit_linear(run: &Run) -> Result<Value> {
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
        output::write_json(&staging.join(Layout::PARSER_SCORES), &dev.scores(&parser, None))
    })?;
    json::read(&run.out.path(Layout::PARSER_SCORES), "a parser's scores")
}

/// The scores of the run's parsers on the dev sets, as JSON.
pub fn measure(run: &Run, device: &OpenDevice) -> Result<String> {
    let dev = Dev::read(&run.sources()?)?;
    let parsers = ParserFiles::read(&run.config.parser)?.load(&run.config, device)?;
    let mut scores = dev.scores(&parsers.linear, None);
    if parsers.prose().is_some() {
        scores[NEURAL] = dev.scores(&parsers.linear, parsers.prose());
    }
    Ok(format!("{scores:#}"))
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

    fn scores(&self, parser: &Parser, prose: Option<&dyn ProseParser>) -> Value {
        let treebank = parser.measure_syntax(&self.treebank, prose);
        let graphs = parser.measure_triplets(&self.graphs, prose);
        serde_json::json!({ "treebank": treebank, "scene_graphs": graphs })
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
