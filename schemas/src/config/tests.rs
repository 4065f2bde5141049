use std::path::Path;

use super::*;
use crate::Result;

fn load(overrides: &str) -> Result<Config> {
    Config::load("mini", &[overrides.to_owned()])
}

#[test]
fn overrides_take_numbers_words_and_lists() {
    let config = load(
        "manual.fraction=.5  train.dropout=0 manual.control=shuffled decode.threshold=0.3 \
         dataset.held_out=[cat, teddy bear] dataset.forms.cat=[\"cat\", \"kitten\"]",
    )
    .unwrap();
    assert_eq!((config.manual.fraction, config.train.dropout), (0.5, 0.0));
    assert_eq!((config.manual.control, config.decode.threshold), (Control::Shuffled, Threshold::Fixed(0.3)));
    assert_eq!(config.dataset.held_out, ["cat", "teddy bear"]);
    assert_eq!(config.dataset.forms["cat"], ["cat", "kitten"]);
}

#[test]
fn overrides_win_over_the_preset_wherever_it_stands() {
    let config = load("train.steps=7 preset=paper").unwrap();
    assert_eq!((config.train.steps, config.train.template.optimiser), (7, OptimiserKind::Sgd));
}

#[test]
fn mistakes_name_the_key_and_the_remedy() {
    for (overrides, expected) in [
        ("manual.fracton=0.5", "did you mean `manual.fraction`?"),
        ("epochs=2", "did you mean `train.epochs`?"),
        ("manual.fraction=2", "`manual.fraction`: 2 is out of range"),
        ("manual.fraction=nan", "`manual.fraction`: NaN is out of range"),
        ("train.epochs=many", "`train.epochs`: invalid type"),
        ("manual.control=mixed", "expected one of `none`, `empty`, `shuffled`"),
        ("decode.threshold=high", "or \"auto\""),
        ("train.seed", "KEY=VALUE"),
        ("preset=nope", "choose from: paper"),
    ] {
        let message = load(overrides).unwrap_err().to_string();
        assert!(message.contains(expected), "{overrides}: {message}");
    }
}

#[test]
fn a_profile_file_extends_a_built_in_one_and_errors_name_its_place() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("mine.toml");
    let load = |text: &str| {
        std::fs::write(&path, text).unwrap();
        Config::load(path.to_str().unwrap(), &[])
    };
    let config = load("extends = \"demo\"\n[train]\nseed = 9\n").unwrap();
    assert!(config.dataset.synthetic && config.train.seed == 9);
    assert!(load("[train]\nsed = 9\n").unwrap_err().to_string().contains("mine.toml, `train.sed`"));
    assert!(load("[train]\nseed 9\n").unwrap_err().to_string().contains("mine.toml, line 2"));
}

#[test]
fn stored_settings_come_back_whole() {
    let config = load("train.seed=3 dataset.forms.cat=[cat]").unwrap();
    assert_eq!(Config::from_stored(Path::new("checkpoint"), &config.to_toml()).unwrap(), config);
}
