//! Programs written against release 0.1, which use each crate as its rustdoc showed. They never change.

use std::path::Path;

use burn::tensor::backend::AutodiffBackend;
use mcnoc_tests::{Scratch, TINY};

type Outcome = Result<(), Box<dyn std::error::Error>>;

const VISION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/vision/tests/fixtures");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

#[test]
fn language() {
    use mcnoc_language::{Parser, inflect, tokenise};

    assert_eq!(tokenise("A zebra's foal, grazing."), ["a", "zebra", "'s", "foal", "grazing"]);
    assert_eq!(inflect::plural("tennis racket"), "tennis rackets");
    let triplets = Parser::english().triplets("the chair is in front of the desk");
    assert_eq!(triplets[0].names(), ["chair", "in front of", "desk"]);
}

#[test]
fn schemas() -> Outcome {
    use mcnoc_schemas::table::{self, Word};
    use mcnoc_schemas::{Stage, input, json, output, say};

    let out = tempfile::tempdir()?;
    let stage = Stage::new(out.path(), "words", 1).output("words.parquet");
    stage.run(|staging, counts| {
        counts.keep("words", 1);
        table::write(&staging.join("words.parquet"), [Word { word: "zebra".into(), count: 3 }])
    })?;
    let words: Vec<Word> = table::read(&out.path().join("words.parquet"))?;
    assert_eq!(words[0].word, "zebra");

    let path = out.path().join("numbers.json");
    output::write(&path, "[1, 2]")?;
    assert_eq!(input::read_text(&path)?, "[1, 2]");
    assert_eq!(json::read::<Vec<u8>>(&path, "numbers")?, [1, 2]);
    say!("wrote {}", path.display());
    Ok(())
}

#[test]
fn vision() -> Outcome {
    use mcnoc_schemas::{Config, ImageId};
    use mcnoc_vision::{Cpu, Extractor, ModelFiles, Names, Photo, TextTower};

    let config = Config::overridden(&[format!("features.model='{VISION}/tiny-owlvit' features.side=24")])?;
    let device = Default::default();
    let files = ModelFiles::find(&config.features.model, false)?;
    let names = vec!["zebra".to_owned(), "horse".to_owned()];
    let names = Names { vectors: TextTower::<Cpu>::load(&files, &device)?.vectors(&names), names };
    let extractor = Extractor::<Cpu>::load(&files, &config.features, names, &device)?;

    let photo = Photo::decode(&std::fs::read(format!("{VISION}/noise.png"))?)?;
    let labels = extractor.regions(ImageId(1), &photo).labels;
    assert!(!labels.is_empty() && labels.iter().all(|label| matches!(label.as_deref(), Some("zebra" | "horse"))));
    Ok(())
}

#[test]
fn stages() -> Outcome {
    use mcnoc_schemas::{Layout, RunArgs};

    let out = tempfile::tempdir()?;
    let set = vec!["demo.train_images=20".to_owned()];
    let run = RunArgs { profile: "demo".into(), sources: None, set, out: Some(out.path().into()) }.resolve()?;
    mcnoc_stages::fetch::run(&run, mcnoc_stages::fetch::Goal::All)?;
    mcnoc_stages::classes::run(&run)?;
    assert!(run.out.path(Layout::CLASSES).exists());
    Ok(())
}

#[test]
fn metrics() -> Outcome {
    use mcnoc_language::WordForms;
    use mcnoc_metrics::{Item, Metric, Scorer};

    let items = [Item::new("a zebra in a field", ["A zebra in a field."]), Item::new("a dog", ["Two cats sleep."])];
    let scorer = Scorer { held_out: vec![("zebra".into(), WordForms::new(["zebra", "zebras"]))], ..Scorer::default() };
    let scores = scorer.measure(&items)?.scores();
    assert_eq!((scores.novel_images, scores.held_out_f1.mean), (1, 100.0));
    assert_eq!(scores.overall[&Metric::RougeL], 50.0);
    Ok(())
}

#[test]
fn model() -> Outcome {
    use mcnoc_model::{Captioning, Cpu, checkpoint};
    use mcnoc_schemas::Config;
    use mcnoc_schemas::table::{self, Example};

    let device = Default::default();
    let fixtures = Path::new(FIXTURES);
    let (knowledge, model) = checkpoint::load::<Cpu>(&fixtures.join("version-2/checkpoint.safetensors"), &device)?;
    let examples: Vec<Example> = table::read(&fixtures.join("version-1/shard.parquet"))?;

    let config = Config::overridden(&[super::formats::DECODING.into()])?;
    let captioning = Captioning::new(&knowledge, &model, &config.reason, &config.decode, &device);
    let expected = std::fs::read_to_string(fixtures.join("version-2/captions.txt"))?;
    assert_eq!(Some(&*captioning.caption(&[&examples[0].image], 0.5)[0].0.caption), expected.lines().next());
    Ok(())
}

#[test]
fn a_training_loop_that_is_generic_over_the_backend() -> Outcome {
    use mcnoc_model::checkpoint::{self, Storage, Stored};
    use mcnoc_model::{Batch, Device, Job, Knowledge, Phase, Trainer, Weights};
    use mcnoc_schemas::table::{self, Example};

    struct Fit<'a>(&'a Knowledge, &'a [Example]);
    impl Job for Fit<'_> {
        type Output = Weights;

        fn run<B: AutodiffBackend>(self, device: &B::Device) -> Weights {
            let Self(knowledge, examples) = self;
            let mut trainer = Trainer::<B>::new(knowledge, Phase::Joint, 0..20, None, device);
            let untrained = trainer.judge(examples);
            (0..20).for_each(|step| trainer.step(step, &Batch::new(examples, knowledge, Phase::Joint, step, device)));
            assert!(trainer.losses().len() == 20 && trainer.judge(examples) < untrained);
            trainer.model().weights()
        }
    }
    let fixtures = Path::new(FIXTURES);
    let Knowledge { mut config, facts, .. } =
        Stored::read(&fixtures.join("version-2/checkpoint.safetensors"))?.knowledge;
    config.train.clip_norm = 3.0;
    let knowledge = Knowledge::new(config, facts)?;
    let examples: Vec<Example> = table::read(&fixtures.join("version-1/shard.parquet"))?;
    let weights = Device::Cpu.run(Fit(&knowledge, &examples))?;

    let scratch = Scratch::default();
    checkpoint::save(&scratch.path("model"), &knowledge, &weights, "a note".into(), Storage::Float32)?;
    let stored = Stored::read(&scratch.path("model"))?;
    assert!(stored.weights == weights && stored.training == "a note");
    assert_eq!((stored.knowledge.config, stored.knowledge.facts), (knowledge.config, knowledge.facts));
    Ok(())
}

#[test]
fn commands() -> Outcome {
    use mcnoc_model::Device;
    use mcnoc_schemas::{RunArgs, Split};

    let scratch = Scratch::default();
    scratch.make("shards", "").ok();
    scratch.make("manual", "").ok();
    let run = RunArgs { profile: "demo".into(), sources: None, set: vec![TINY.into()], out: Some(scratch.out("")) }
        .resolve()?;
    mcnoc::train::run(&run, Device::Cpu)?;
    mcnoc::evaluate::run(&run, Split::Test, &Default::default(), Device::Cpu)?;
    assert!(mcnoc::report::summary(&run, Split::Test)?.contains("metrics-test.json"));
    mcnoc::export::run(&scratch.out(""), &scratch.path("small.safetensors"))?;
    assert!(scratch.path("small.safetensors").is_file());
    Ok(())
}
