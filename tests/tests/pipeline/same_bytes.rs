//! One build gives the same bytes on every x86-64 CPU with AVX2 and FMA, and with any number of threads.
//!
//! `fixtures/same-bytes.txt` has the hashes. A change that is meant to move them records the new ones, which a failure prints.

use std::path::Path;
use std::process::Command;

use mcnoc_schemas::io::{input, sha256};
use mcnoc_schemas::table::{self, ImageFeatures};
use mcnoc_schemas::{Layout, Split};
use mcnoc_tests::{Ran, Scratch};

use crate::photos::FIXTURES;

const SETTINGS: &str = "model.hidden=80 model.embedding=48 model.projection=72 model.attention=40 decode.samples=8 \
    demo.val_images=8 demo.test_images=8 monitor.every=0";

/// A line for each output of the demo's training and evaluation, and of an extraction in each precision. Each of those
/// commands goes through `adapt`.
fn hashes(adapt: impl Fn(Command) -> Command) -> String {
    let scratch = Scratch::default();
    for stage in ["fetch", "classes", "features", "shards", "corpus", "triplets", "manual"] {
        Ran::of(&mut scratch.mcnoc(&[stage], SETTINGS)).ok();
    }
    for stage in ["train", "evaluate"] {
        Ran::of(adapt(scratch.mcnoc(&[stage], SETTINGS)).args(["--device", "cpu"])).ok();
    }
    // The files themselves name mcnoc's version and the settings, which may change while no number does.
    let model = mcnoc_model::Checkpoint::read(&scratch.out(Layout::CHECKPOINT)).unwrap().model;
    let mut outputs = vec![
        ("weights".to_owned(), format!("{:?}", model.weights())),
        ("predictions".to_owned(), scratch.json(&Layout::predictions(Split::Test)).to_string()),
        ("scores".to_owned(), scratch.json(&Layout::metrics(Split::Test))["overall"].to_string()),
    ];
    scratch.write("names.txt", "cat\ndog\nbed\n");
    for precision in ["int8", "f32"] {
        let settings = format!(
            "features.model='{FIXTURES}/tiny-owlvit' features.matcher='{FIXTURES}/tiny-siglip' features.side=48 \
            features.classes=names.txt features.precision={precision}"
        );
        let mut extract = scratch.command("mcnoc-features");
        extract.args(["extract", &format!("{FIXTURES}/photos"), "--output", precision, "--set", &settings]);
        Ran::of(adapt(extract).args(["--device", "cpu"])).ok();
        let part = scratch.path(precision).join(Layout::part_file(Layout::FEATURES, 0));
        let stated =
            table::Reader::<ImageFeatures>::open(&part).unwrap().metadata(table::EXTRACTOR_KEY).unwrap().to_owned();
        assert!(stated.contains(&format!(r#""precision": "{precision}""#)), "{stated}");
        outputs
            .push((format!("features in {precision}"), format!("{:?}", table::read::<ImageFeatures>(&part).unwrap())));
    }
    assert!(outputs.iter().all(|(_, text)| text.len() > 50), "an output is empty");
    outputs.into_iter().map(|(name, text)| format!("{}  {name}\n", sha256(text))).collect()
}

#[track_caller]
fn assert_recorded(found: String) {
    let recorded = input::read_text(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/same-bytes.txt")).unwrap();
    assert!(found == recorded, "these differ from the recorded hashes:\n{found}");
}

fn is_promised() -> bool {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return true;
    }
    println!("skipped: the promise is for x86-64 with AVX2 and FMA");
    false
}

#[test]
fn this_cpu_gives_the_recorded_hashes_with_one_thread_and_with_three() {
    for threads in ["1", "3"].into_iter().filter(|_| is_promised()) {
        assert_recorded(hashes(|mut command| {
            command.env("RAYON_NUM_THREADS", threads);
            command
        }));
    }
}

/// It has AVX2 alone, and another maker's caches. So a machine with AVX-512 or VNNI tests both of its paths.
#[test]
fn an_emulated_haswell_gives_the_recorded_hashes() {
    let runs = |program: &&str| Command::new(program).arg("--version").output().is_ok();
    let Some(qemu) = ["qemu-x86_64", "qemu-x86_64-static"].into_iter().find(runs).filter(|_| is_promised()) else {
        return println!("skipped: it needs qemu-x86_64, of the package qemu-user");
    };
    assert_recorded(hashes(|command| {
        let mut emulated = Command::new(qemu);
        emulated.args(["-cpu", "Haswell"]).arg(command.get_program()).args(command.get_args());
        emulated.current_dir(command.get_current_dir().unwrap());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => emulated.env(name, value),
                None => emulated.env_remove(name),
            };
        }
        emulated
    }));
}

#[test]
#[cfg(target_os = "linux")]
fn no_binary_takes_a_transcendental_from_the_system() {
    let functions = "exp exp2 exp10 expm1 log log2 log10 log1p pow cbrt hypot sin cos tan sincos asin acos atan atan2 \
        sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma";
    for program in ["mcnoc", "mcnoc-features", "mcnoc-shards", "mcnoc-triplets", "mcnoc-manual"] {
        let binary = Scratch::default().command(program).get_program().to_owned();
        let listed = Ran::of(Command::new("nm").args(["--dynamic", "--undefined-only"]).arg(binary)).ok().stdout;
        let names = Vec::from_iter(listed.lines().filter_map(|line| line.split_whitespace().last()?.split('@').next()));
        let is_one = |name: &&&str| {
            functions.split_whitespace().any(|function| [function, &format!("{function}f")].contains(name))
        };
        let taken = Vec::from_iter(names.iter().filter(is_one));
        assert!(
            names.contains(&"memcpy") && taken.is_empty(),
            "{program} takes {taken:?}: add them to transcendentals.rs"
        );
    }
}
