//! Every address here is a server of the test's own. Its catalogue replaces the built-in one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::ManualEntry;
use mcnoc_tests::server::{Reply, Request, Server};
use mcnoc_tests::{Ran, Scratch};

const FIRST: &str = "\"first\"";
const PARSER_ROLES: [&str; 4] = ["treebank_train", "treebank_dev", "scene_graphs_train", "scene_graphs_dev"];

fn bytes(seed: usize) -> Vec<u8> {
    (0..100_000usize).map(|n| (n * n / 7 + seed) as u8).collect()
}

fn honest(request: &Request) -> Reply {
    Reply::honest(request, &bytes(0), FIRST)
}

/// A catalogue whose one entry plays every role of `--for parser`, which does not look into its files.
fn catalogue(urls: &[String], fields: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.write("catalogue.toml", format!("[data]\nfile = 'data.bin'\nlicence = 'CC0'\nurls = {urls:?}\n{fields}"));
    scratch
}

fn fetch_command(scratch: &Scratch, overrides: &str) -> std::process::Command {
    let roles = PARSER_ROLES.map(|role| format!("downloads.{role}=data")).join(" ");
    let set = format!("fetch.catalogue=catalogue.toml fetch.first_wait=0.01 fetch.attempts=3 {roles} {overrides}");
    let mut command = scratch.command("mcnoc-fetch");
    command.args(["--for", "parser", "--out", "my out", "--set", &set]);
    command
}

fn fetch(scratch: &Scratch, overrides: &str) -> Ran {
    Ran::of(&mut fetch_command(scratch, overrides))
}

fn cached(scratch: &Scratch) -> Option<Vec<u8>> {
    std::fs::read(scratch.path("cache/data/data.bin")).ok()
}

/// Downloads from a server that gives `answer`, expects the bytes of `seed`, and returns the requests.
fn survives(seed: usize, overrides: &str, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Vec<Request> {
    let server = Server::start(answer);
    let scratch = catalogue(&[server.url("/data")], "");
    fetch(&scratch, overrides).ok();
    assert!(cached(&scratch) == Some(bytes(seed)), "other bytes after {:#?}", server.requests());
    server.requests()
}

#[test]
fn drops_are_resumed_for_as_long_as_they_bring_new_bytes() {
    let requests = survives(0, "", |request| honest(request).cut(15_000));
    assert_eq!(
        Vec::from_iter(requests.iter().filter_map(Request::offset)),
        [15_000, 30_000, 45_000, 60_000, 75_000, 90_000]
    );
    assert!(requests[1..].iter().all(|request| request.header("if-range") == Some(FIRST)));
}

#[test]
fn a_stall_times_out_and_is_resumed() {
    let stall = |request: &Request| Reply { stalls: true, ..honest(request).cut(40_000) };
    let requests =
        survives(0, "fetch.stall=1", move |request| if request.number == 0 { stall(request) } else { honest(request) });
    assert_eq!(requests[1].offset(), Some(40_000));
}

#[test]
fn a_server_that_ignores_range_starts_the_file_again() {
    survives(0, "", |request| Reply::from(None, &bytes(0), FIRST).cut(30_000 + 40_000 * request.number));
}

#[test]
fn two_versions_are_never_joined_even_if_the_server_ignores_if_range() {
    for obeys in [true, false] {
        survives(1, "", move |request| match request.number {
            0 => honest(request).cut(30_000),
            _ if obeys => Reply::honest(request, &bytes(1), "\"second\""),
            _ => Reply::from(request.offset(), &bytes(1), "\"second\""),
        });
    }
}

#[test]
fn a_length_that_is_too_high_too_low_or_missing_does_no_harm() {
    for stated in [Some(150_000), Some(60_000), None] {
        survives(0, "", move |request| match (request.number, stated) {
            (0, Some(length)) => honest(request).with("Content-Length", length),
            (0, None) => Reply { headers: vec![("ETag", FIRST.into())], ..honest(request).cut(70_000) },
            _ => honest(request),
        });
    }
}

#[test]
fn redirects_are_followed_and_retry_after_is_honoured() {
    let requests = survives(0, "fetch.contact=me@example.org", |request| match (&*request.target, request.number) {
        ("/data", _) => Reply::status(302).with("Location", "/moved"),
        (_, 0) => Reply::status(429).with("Retry-After", 1),
        (_, 1) => Reply::status(503).with("Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT"),
        _ => honest(request),
    });
    assert!(requests[2].time - requests[1].time >= Duration::from_secs(1));
    let agent = format!("mcnoc/{} (me@example.org)", env!("CARGO_PKG_VERSION"));
    assert!(requests.iter().all(|request| request.header("user-agent") == Some(&agent)));
}

#[test]
fn waits_double_between_failures() {
    let requests =
        survives(
            0,
            "fetch.first_wait=0.2",
            |request| if request.number < 2 { Reply::status(500) } else { honest(request) },
        );
    assert!(requests[2].time - requests[1].time >= Duration::from_millis(400));
}

#[test]
fn each_bad_mirror_gives_way_to_the_next() {
    let server = Server::start(|request| match &*request.target {
        "/gone" => Reply::status(404),
        "/down" => Reply::status(500),
        "/circle" => Reply::status(302).with("Location", "/circle"),
        "/portal" => honest(request).with("Content-Type", "text/html"),
        "/tomorrow" => Reply::status(429).with("Retry-After", 86_400),
        "/forever-short" => Reply::from(None, &bytes(0), FIRST).cut(10),
        "/other" => Reply::honest(request, b"abd", FIRST),
        _ => Reply::honest(request, b"abc", FIRST),
    });
    let paths = ["/gone", "/down", "/circle", "/portal", "/tomorrow", "/forever-short", "/other", "/good"];
    let urls = paths.map(|path| server.url(path));
    let checksum = "md5 = '900150983CD24FB0D6963F7D28E17F72'";

    let scratch = catalogue(&urls[..7], checksum);
    let reasons =
        ["/gone: it answered 404", "/down: it answered 500", "in a circle", "a web page", "86400 s", "its MD5 is"];
    fetch(&scratch, "").fails_with(&[&reasons[..], &["bring data.bin", "treebank_train = \"PATH/data.bin\""]].concat());
    assert_eq!(cached(&scratch), None);
    let tries = |path: &str| server.requests().iter().filter(|request| request.target == path).count();
    assert_eq!((tries("/gone"), tries("/down"), tries("/tomorrow")), (1, 3, 1));

    let scratch = catalogue(&urls, checksum);
    fetch(&scratch, "").ok();
    assert_eq!(cached(&scratch).unwrap(), b"abc");
}

#[test]
fn a_later_run_resumes_and_then_needs_no_connection() {
    let server = Server::start(|request| match request.number {
        0 => honest(request).cut(50_000),
        1 => Reply::status(403),
        _ => honest(request),
    });
    let scratch = catalogue(&[server.url("/data")], "");
    fetch(&scratch, "fetch.offline=true").fails_with(&["fetch.offline", "bring data.bin"]);
    fetch(&scratch, "").fails_with(&["403", "run again to resume"]);
    fetch(&scratch, "").ok();
    fetch(&scratch, "fetch.lock=another.lock").ok();
    assert_eq!(Vec::from_iter(server.requests().iter().map(Request::offset)), [None, Some(50_000), Some(50_000)]);
    assert!(cached(&scratch) == Some(bytes(0)));
}

#[test]
fn the_lock_file_pins_the_first_download_and_a_damaged_cache_is_mended() {
    let version = Arc::new(AtomicUsize::new(0));
    let served = version.clone();
    let server = Server::start(move |request| Reply::honest(request, [b"abc", b"abd"][served.load(SeqCst)], FIRST));
    let scratch = catalogue(&[server.url("/data")], "");
    fetch(&scratch, "").ok();
    let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert!(input::read_text(&scratch.out("sources.lock")).unwrap().contains(sha256));

    scratch.write("cache/data/data.bin", "damaged");
    fetch(&scratch, "").ok();
    assert_eq!(cached(&scratch).unwrap(), b"abc");

    version.store(1, SeqCst);
    std::fs::remove_dir_all(scratch.path("cache")).unwrap();
    fetch(&scratch, "").fails_with(&["sources.lock says", sha256]);
    fetch(&scratch, "fetch.lock=fresh.lock").ok();
}

#[test]
fn a_proxy_is_used_and_a_host_that_wants_a_contact_gets_no_request_without_one() {
    let origin = Server::start(honest);
    let proxy = Server::start(honest);
    let scratch = catalogue(&[origin.url("/data")], "needs_contact = true");
    fetch(&scratch, "").fails_with(&["MCNOC_CONTACT"]);
    Ran::of(fetch_command(&scratch, "").env("MCNOC_CONTACT", "me@example.org").env("http_proxy", proxy.url(""))).ok();
    assert_eq!((origin.requests().len(), &proxy.requests()[0].target), (0, &origin.url("/data")));
}

#[test]
fn no_host_gets_more_connections_than_its_limit() {
    let open = Arc::new(AtomicUsize::new(0));
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let server = Server::start(move |request| {
        seen.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        open.fetch_sub(1, SeqCst);
        honest(request)
    });
    let entries =
        PARSER_ROLES.map(|role| format!("[{role}]\nfile = 'f'\nurls = ['{}']\n", server.url(&format!("/{role}"))));
    let scratch = catalogue(&[server.url("/unused")], &entries.concat());
    fetch(&scratch, &PARSER_ROLES.map(|role| format!("downloads.{role}={role}")).join(" ")).ok();
    assert!(
        most.load(SeqCst) <= 2 && PARSER_ROLES.iter().all(|role| scratch.path(&format!("cache/{role}/f")).exists())
    );
}

#[test]
fn a_dry_run_lists_sizes_and_downloads_nothing() {
    let server = Server::start(honest);
    let scratch = catalogue(&[server.url("/data")], "");
    let listed = Ran::of(fetch_command(&scratch, "").arg("--dry-run")).ok().stdout;
    assert!(listed.contains("data.bin, 100.00 kB (CC0)") && listed.contains(&server.url("/data")), "{listed}");
    assert!(server.requests().iter().all(|request| request.method == "HEAD"));
    assert!(!scratch.path("cache").exists() && !scratch.out("").exists());
}

#[test]
fn make_goes_from_nothing_to_the_manual_and_local_files_win_over_downloads() {
    let local = Scratch::with_sources();
    local.make("manual", "").ok();
    let folder = local.path("sources");
    let server = Server::start(move |request| {
        Reply::honest(request, &std::fs::read(folder.join(&request.target[1..])).unwrap(), FIRST)
    });

    let scratch = Scratch::default();
    let list = input::read_text(&local.path("sources/sources.toml")).unwrap();
    let mut entries = String::new();
    let mut profile = String::from("extends = 'demo'\ndataset.synthetic = false\ndownloads.coco_photos = 'none'\n");
    for (role, file) in list.lines().filter_map(|line| line.split_once(" = ")) {
        entries += &format!("[{role}]\nfile = {file}\nurls = ['{}/{}']\n", server.url(""), file.trim_matches('"'));
        if !["coco_features", "word_vectors"].contains(&role) {
            profile += &format!("downloads.{role} = '{role}'\n");
        }
    }
    scratch.write("catalogue.toml", entries);
    scratch.write("web.toml", profile + "fetch.catalogue = 'catalogue.toml'\n");
    let make = |arguments: &[&str]| Ran::of(scratch.make_command(arguments).arg("PROFILE=web.toml"));

    make(&["all"]).fails_with(&["coco_features", "SOURCES=FILE"]);
    assert!(server.requests().is_empty());
    make(&["manual"]).ok();
    assert_eq!(scratch.rows::<ManualEntry>("manual.parquet"), local.rows::<ManualEntry>("manual.parquet"));
    assert!(server.requests().iter().all(|request| request.target != "/captions.json"));

    scratch.write("mine.jsonl", r#"{"lang_code": "en", "senses": [{"examples": [{"text": "a vase on a book"}]}]}"#);
    scratch.write("mine.toml", "wiktionary = 'mine.jsonl'");
    make(&["manual", "SOURCES=mine.toml"]).ok();
    assert_eq!(scratch.json("manifests/corpus.json")["counts"]["kept"]["wiktionary sentences"], 1);
}
