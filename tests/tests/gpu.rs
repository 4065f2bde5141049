//! The binaries on the GPU that `MCNOC_DEVICE` names, against the CPU. A test binary of its own, which is small enough to carry
//! to another machine, and finds its files from the working folder.

use std::process::Command;

use mcnoc_schemas::{Layout, Split, cache_folder};
use mcnoc_tests::{Ran, Scratch};
use serde_json::Value;

fn gpu() -> String {
    std::env::var("MCNOC_DEVICE").unwrap_or_else(|_| "cuda:0".to_owned())
}

/// With the kernels that this machine has tuned already.
fn on(device: &str, command: &mut Command) -> Ran {
    Ran::of(command.env("MCNOC_CACHE", cache_folder().unwrap()).args(["--device", device])).ok()
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_passes_the_doctor() {
    let said = on(&gpu(), Scratch::default().command("mcnoc").arg("doctor")).stdout;
    assert!(said.contains("Crf: within") && said.contains("of the CPU's values"), "{said}");
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_trains_from_the_loader_and_evaluates_as_the_cpu_does() {
    let settings = "train.steps=6 model.hidden=32 model.embedding=32 model.projection=32 model.attention=32 \
        accumulation.parts=2 monitor.every=0 decode.samples=0 decode.threshold=0.2 demo.test_images=8";
    let [found, expected] = [&*gpu(), "cpu"].map(|device| {
        let scratch = Scratch::default();
        for stage in ["fetch", "classes", "features", "shards", "corpus", "triplets", "manual"] {
            Ran::of(&mut scratch.mcnoc(&[stage], settings)).ok();
        }
        on(device, &mut scratch.mcnoc(&["train"], settings));
        on(device, &mut scratch.mcnoc(&["evaluate"], settings));
        let steps = Vec::from_iter(scratch.text(Layout::LOSSES).lines().map(|line| line.parse::<Value>().unwrap()));
        let losses = steps.iter().flat_map(|step| ["template", "reasoning"].map(|loss| step[loss].as_f64())).flatten();
        (Vec::from_iter(losses), scratch.json(&Layout::metrics(Split::Test))["region_accuracy"].clone())
    });
    let is_close = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-2;
    assert!(found.0.len() == 12 && found.0.iter().zip(&expected.0).all(is_close), "{found:?} against {expected:?}");
    assert!(found.1.is_object() && found.1 == expected.1, "{found:?} against {expected:?}");
}

#[test]
#[ignore = "needs a GPU: run `make test-gpu`"]
fn a_gpu_extracts_the_features_of_the_cpu_in_batches() {
    let fixtures = std::path::absolute("../pipeline/vision/tests/fixtures").unwrap();
    let scratch = Scratch::default();
    scratch.write("names.txt", "cat\ndog\nbed\n");
    let settings = format!(
        "features.model='{}' features.side=24 features.regions=4 features.precision=f32 features.classes=names.txt",
        fixtures.join("tiny-owlvit").display()
    );
    for (device, folder) in [(&*gpu(), "found"), ("cpu", "expected")] {
        let mut extract = scratch.command("mcnoc-features");
        on(device, extract.arg("extract").arg(fixtures.join("photos")).args(["--output", folder, "--set", &settings]));
    }
    scratch.run("mcnoc-features", &["compare", "found", "expected"]).ok();
}

#[test]
#[ignore = "needs wgpu: run `make test-gpu WGPU=1`"]
fn a_gpu_reads_little_back_and_its_work_does_not_grow_with_the_manual() {
    if gpu() != "wgpu" {
        return println!("skipped: only wgpu keeps count");
    }
    let table = on("wgpu", Scratch::default().command("mcnoc").args(["bench", "traffic"])).stdout;
    println!("\n{table}");
    let rows = Vec::from_iter(table.lines().skip(2).map(|line| Vec::from_iter(line.split('|').map(str::trim))));
    assert_eq!(rows.len(), 10, "{table}");
    for [small, large] in rows.as_chunks().0 {
        let bytes_read: u64 = large[6].parse().unwrap();
        assert!(
            if large[1].ends_with("step") { bytes_read == 0 } else { (1..50_000).contains(&bytes_read) },
            "{table}"
        );
        // Another manual leads to other captions, so decoding does not repeat itself exactly.
        if !["Beam search", "Default decoding"].contains(&large[1]) {
            assert_eq!(small[3..], large[3..], "{table}");
        }
    }
}
