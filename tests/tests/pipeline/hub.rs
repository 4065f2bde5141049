//! Models from the hub, which is a server of the test's own with the tiny random extractor.

use std::collections::BTreeSet;
use std::time::Duration;

use mcnoc_tests::server::{Reply, Request, Server};
use mcnoc_tests::{Ran, Scratch};
use sha2::{Digest, Sha256};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../pipeline/vision/tests/fixtures/tiny-owlvit");
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const WEIGHTS: &str = "model.safetensors";

fn file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{MODEL}/{name}")).unwrap()
}

fn honest(request: &Request) -> Reply {
    let bytes = file(request.target.rsplit('/').next().unwrap());
    let hash = String::from_iter(Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")));
    Reply::honest(request, &bytes, &format!("\"{hash}\"")).with("X-Repo-Commit", COMMIT)
}

fn vectors(scratch: &Scratch, hub: &Server, model: &str, variables: &[(&str, &str)]) -> Ran {
    scratch.write("names.txt", "cat\n");
    let settings = format!("features.model={model} fetch.first_wait=0.01 fetch.attempts=2 fetch.stall=0.5");
    let mut command = scratch.command("mcnoc-features");
    command.args(["vectors", "names.txt", "--output", "vectors.txt", "--set", &settings]);
    Ran::of(command.env("HF_ENDPOINT", hub.url("")).envs(variables.iter().copied()))
}

#[test]
fn a_stalled_download_resumes_at_one_commit_into_the_hubs_cache_and_is_not_repeated() {
    let hub = Server::start(|request| {
        let stalls = request.method == "GET" && request.target.ends_with(WEIGHTS) && request.offset().is_none();
        if stalls { Reply { stalls, ..honest(request).cut(1000) } } else { honest(request) }
    });
    let scratch = Scratch::default();
    vectors(&scratch, &hub, "lab/tiny", &[("HF_TOKEN", "secret"), ("HF_HUB_CACHE", "models")]).ok();
    let stored = scratch.path(&format!("models/models--lab--tiny/snapshots/{COMMIT}/{WEIGHTS}"));
    assert!(std::fs::read(stored).unwrap() == file(WEIGHTS));

    let requests = hub.requests();
    assert!(requests.iter().all(|request| request.header("authorization") == Some("Bearer secret")));
    assert!(requests[1..].iter().all(|request| request.target.starts_with(&format!("/lab/tiny/resolve/{COMMIT}/"))));
    let of_weights = requests.iter().filter(|request| request.target.ends_with(WEIGHTS));
    assert_eq!(Vec::from_iter(of_weights.filter_map(Request::offset)), [1000]);

    vectors(&scratch, &hub, "lab/tiny", &[("HF_HUB_CACHE", "models")]).ok();
    assert_eq!(hub.requests().len(), requests.len());
}

#[test]
fn bytes_that_differ_from_the_hubs_checksum_or_the_pinned_one_are_refused() {
    let hub = Server::start(|request| {
        let mut reply = honest(request);
        if request.target.ends_with(WEIGHTS) {
            reply.body.reverse();
        }
        reply
    });
    let scratch = Scratch::default();
    vectors(&scratch, &hub, "lab/tiny", &[]).fails_with(&[WEIGHTS, "the hub"]);
    assert!(!scratch.path(&format!("hub/hub/models--lab--tiny/snapshots/{COMMIT}/{WEIGHTS}")).exists());
    vectors(&scratch, &hub, "google/owlvit-base-patch32", &[]).fails_with(&["config.json", "mcnoc's list of models"]);
}

#[test]
fn offline_only_a_copy_that_another_client_cached_will_do() {
    let hub = Server::start(honest);
    let scratch = Scratch::default();
    let offline = [("HF_HUB_OFFLINE", "1")];
    vectors(&scratch, &hub, "lab/tiny", &offline).fails_with(&["HF_HUB_OFFLINE is set"]);

    scratch.write("hub/hub/models--lab--tiny/refs/main", COMMIT);
    for name in ["config.json", "vocab.json", "merges.txt", WEIGHTS] {
        scratch.write(&format!("hub/hub/models--lab--tiny/snapshots/{COMMIT}/{name}"), file(name));
    }
    vectors(&scratch, &hub, "lab/tiny", &offline).ok();
    assert!(hub.requests().is_empty());
}

#[test]
fn without_its_language_model_the_default_stops_and_names_the_model_that_needs_none() {
    let scratch = Scratch::default();
    scratch.write("photo.jpg", "");
    let ran = Ran::of(scratch.command("mcnoc").args(["caption", "photo.jpg"]).env("HF_HUB_OFFLINE", "1"));
    ran.fails_with(&["setting `generator.model`", "SmolVLM", "--run mini"]);
}

#[test]
fn the_token_goes_to_the_hub_alone_however_another_host_redirects() {
    let storage = Server::start(|request| match request.target.strip_prefix("/first") {
        Some(rest) => Reply::status(302).with("Location", format!("/second{rest}")),
        None => honest(request),
    });
    let elsewhere = storage.url("/first");
    let hub = Server::start(move |request| {
        Reply::status(302).with("Location", format!("{elsewhere}{}", request.target)).with("X-Repo-Commit", COMMIT)
    });
    vectors(&Scratch::default(), &hub, "lab/tiny", &[("HF_TOKEN", "secret")]).ok();
    assert!(hub.requests().iter().all(|request| request.header("authorization") == Some("Bearer secret")));
    assert!(storage.requests().len() >= 8);
    assert!(storage.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn the_variables_mean_what_they_mean_to_the_hubs_own_clients() {
    let scratch = Scratch::default();
    scratch.write("home/my token", "saved\n");
    let home = scratch.path("home").display().to_string();
    let tokens_sent = |cache: &str, is_disabled: &str| {
        let hub = Server::start(honest);
        let variables = [
            ("HOME", &*home),
            ("HF_HUB_CACHE", cache),
            ("HF_TOKEN_PATH", "~/my token"),
            ("HF_HUB_DISABLE_IMPLICIT_TOKEN", is_disabled),
        ];
        vectors(&scratch, &hub, "lab/tiny", &variables).ok();
        BTreeSet::from_iter(hub.requests().iter().map(|request| request.header("authorization").map(str::to_owned)))
    };
    assert_eq!(tokens_sent("~/models", "0"), [Some("Bearer saved".to_owned())].into());
    assert!(scratch.path("home/models/models--lab--tiny").exists() && !scratch.path("~").exists());
    assert_eq!(tokens_sent("~/other", "1"), [None].into());
}

#[test]
fn a_rate_limit_is_waited_out() {
    let hub = Server::start(|request| match request.number {
        0 if request.target.ends_with("/main/config.json") => Reply::status(429).with("RateLimit", "\"api\";r=0;t=1"),
        _ => honest(request),
    });
    vectors(&Scratch::default(), &hub, "lab/tiny", &[]).ok();
    let [first, second, third, ..] = &hub.requests()[..] else { panic!("too few requests") };
    assert!(second.time - first.time >= Duration::from_secs(1) && third.target.contains(COMMIT));
}

#[test]
fn a_cached_model_that_has_changed_is_downloaded_again_or_refused() {
    let hub = Server::start(honest);
    let scratch = Scratch::default();
    vectors(&scratch, &hub, "lab/tiny", &[]).ok();
    let stored = format!("hub/hub/models--lab--tiny/snapshots/{COMMIT}/{WEIGHTS}");
    let mut zeroed = file(WEIGHTS);
    zeroed.iter_mut().rev().take(4096).for_each(|byte| *byte = 0);
    scratch.write(&stored, zeroed);
    vectors(&scratch, &hub, "lab/tiny", &[("HF_HUB_OFFLINE", "1")]).fails_with(&["is damaged"]);
    vectors(&scratch, &hub, "lab/tiny", &[]).ok();
    assert!(std::fs::read(scratch.path(&stored)).unwrap() == file(WEIGHTS));
}

#[test]
fn a_download_that_may_be_cut_short_does_not_enter_the_cache() {
    let cutting = Server::start(|request| {
        let bytes = file(request.target.rsplit('/').next().unwrap());
        let reply = Reply { status: 200, headers: Vec::new(), body: bytes, stalls: false };
        if request.target.ends_with(WEIGHTS) { reply.cut(1000) } else { honest(request) }
    });
    let scratch = Scratch::default();
    vectors(&scratch, &cutting, "lab/tiny", &[]).fails_with(&[WEIGHTS, "states no length"]);
    vectors(&scratch, &Server::start(honest), "lab/tiny", &[]).ok();
}
