//! What is found out before a long run: `make doctor`, the quick check, the probe of the sources, and the trial.

use mcnoc_tests::server::{Reply, Request, Server};
use mcnoc_tests::{Ran, Scratch, TINY};

/// Settings under which the parser's sources are a small file and a large one of `server`.
fn two_sources(scratch: &Scratch, server: &Server, large_bytes: u64) -> String {
    let entry = |name: &str| format!("[{name}]\nfile = '{name}.bin'\nurls = ['{}']\n", server.url(&format!("/{name}")));
    let large = format!("about_bytes = {large_bytes}\n");
    let catalogue = entry("small") + "images = [1000, 10, 10]\n" + &entry("large") + &large + &entry("other") + &large;
    scratch.write("catalogue.toml", catalogue);
    "fetch.catalogue=catalogue.toml fetch.first_wait=0.01".to_owned()
}

fn serve_all_but(dead: &'static str) -> Server {
    Server::start(
        move |request: &Request| {
            if request.target == dead { Reply::status(403) } else { Reply::honest(request, b"abc", "\"1\"") }
        },
    )
}

/// `make TARGET` on a profile whose every source comes from the catalogue.
fn make(scratch: &Scratch, target: &str, settings: &str, more: &[&str]) -> Ran {
    let small = ["coco_captions", "coco_instances", "coco_split", "open_images_classes", "open_images_hierarchy"];
    let downloads = String::from_iter(small.map(|role| format!("downloads.{role}=small ")));
    let extractor = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/vision/tests/fixtures/tiny-owlvit");
    let encoder = concat!(env!("CARGO_MANIFEST_DIR"), "/../nets/tests/fixtures/tiny-distilbert");
    let set = format!(
        "SET={downloads} downloads.coco_photos=large downloads.wiktionary=other corpus.sources=[wiktionary] \
        features.model='{extractor}' features.side=24 features.regions=4 parser.encoder='{encoder}' {settings}"
    );
    Ran::of(scratch.make_command(&[target, "PROFILE=mini", &set]).args(more))
}

#[test]
fn no_large_download_starts_while_another_source_is_dead() {
    for (dead, expected) in [("/small", "bring small.bin"), ("/other", "bring other.bin"), ("", "features.model")] {
        let scratch = Scratch::default();
        let server = serve_all_but(dead);
        let settings = two_sources(&scratch, &server, 1_000_000_000);
        let extractor = if dead.is_empty() { "features.model=nobody/nothing" } else { "" };
        make(&scratch, "fetch", &format!("{settings} {extractor}"), &[]).fails_with(&[expected]);
        let asked = Vec::from_iter(server.requests().into_iter().filter(|request| request.target == "/large"));
        assert!(asked.len() == 1 && asked[0].header("range") == Some("bytes=0-0"), "{asked:?}");
        assert!(!scratch.path("cache/large").exists());
    }
}

#[test]
fn the_doctor_checks_kernels_disk_locks_and_each_source_and_writes_nothing() {
    let scratch = Scratch::default();
    let healthy = make(&scratch, "doctor", &two_sources(&scratch, &serve_all_but(""), 100), &[]).ok().stdout;
    for line in ["ok       kernels  Crf: within", "ok       locks    my out", "large.bin (coco_photos) can be had"] {
        assert!(healthy.contains(line), "{healthy}");
    }
    let ill = make(&scratch, "doctor", &two_sources(&scratch, &serve_all_but("/large"), 100), &[]);
    ill.fails_with(&["the check of sources failed"]);
    assert!(ill.stdout.contains("/large: it answered 403") && ill.stdout.contains("bring large.bin"), "{}", ill.stdout);
    assert!(!scratch.path("cache").exists() && !scratch.out("").exists());
}

#[test]
fn a_long_run_stops_before_any_request_for_want_of_its_device_or_of_room() {
    let scratch = Scratch::default();
    let server = serve_all_but("");
    make(&scratch, "all", &two_sources(&scratch, &server, 100), &["DEVICE=cuda:99"]).fails_with(&["--device cuda:99"]);
    make(&scratch, "all", &two_sources(&scratch, &server, 1 << 60), &[]).fails_with(&["free", "set MCNOC_CACHE"]);
    assert!(server.requests().is_empty());
}

#[test]
fn a_plan_estimates_a_run_whose_sources_are_not_here() {
    let scratch = Scratch::default();
    let settings = two_sources(&scratch, &serve_all_but(""), 2_000_000_000);
    let settings = format!("{settings} model.hidden=16 train.epochs=7 train.batch_images=8 decode.samples=4");
    let plan = make(&scratch, "plan", &settings, &[]).ok().stdout;
    for part in [": 1,020 photos of", ": 875 steps of", ": 375 steps of", ": 10 images of", "4.00 GB more in the cache"]
    {
        assert!(plan.contains(part), "no `{part}` in: {plan}");
    }
    let without_gpu =
        Ran::of(&mut scratch.make_command(&["plan", &format!("SET={TINY}"), "DEVICE=cuda:99"])).ok().stdout;
    assert!(without_gpu.contains("would run") && without_gpu.contains("There is no estimate: --device cuda:99"));
}
