//! What manuals and shards say of themselves, and packs of them.

use mcnoc_schemas::io::sha256;
use mcnoc_schemas::table::{Example, ManualEntry, PROVENANCE_KEY, Reader, Table};
use mcnoc_tests::{Ran, Scratch};
use serde_json::Value;

fn provenance<T: Table>(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(Reader::<T>::open(&scratch.out(name)).unwrap().metadata(PROVENANCE_KEY).unwrap()).unwrap()
}

/// Moves the pack into a folder that has nothing else, and runs the command of its card there.
fn follow_card(scratch: &Scratch) -> (Scratch, Ran) {
    let fresh = Scratch::default();
    std::fs::rename(scratch.path("pack"), fresh.path("received")).unwrap();
    let card = std::fs::read_to_string(fresh.path("received/README.md")).unwrap();
    let words =
        card.lines().find_map(|line| line.strip_prefix("mcnoc ").filter(|line| line.contains("rebuild"))).unwrap();
    let ran = Ran::of(fresh.command("mcnoc").current_dir(fresh.path("received")).args(words.split(' ')));
    (fresh, ran)
}

#[test]
fn a_manual_and_a_shard_have_their_recipes_and_sources_and_a_shuffled_manual_credits_none() {
    let scratch = Scratch::with_sources();
    scratch.make("shards", "").ok();
    scratch.make("manual", "manual.control=shuffled").ok();
    let manual = provenance::<ManualEntry>(&scratch, "manual.parquet");
    assert_eq!([&manual["recipe"]["manual.control"], &manual["recipe"]["parser.prose"]], ["shuffled", "linear"]);
    assert_eq!(manual["mcnoc"], env!("CARGO_PKG_VERSION"));
    let sources = mcnoc_schemas::Sources::read(&scratch.path("sources/sources.toml")).unwrap();
    let regions = std::fs::read(sources.require(mcnoc_schemas::Role::VgRegions).unwrap()).unwrap();
    assert_eq!(manual["sources"]["vg_regions"]["sha256"], sha256(regions));
    assert!(scratch.rows::<ManualEntry>("manual.parquet").iter().all(|entry| entry.sources == ["shuffled"]));
    let shard = provenance::<Example>(&scratch, "shards/val/part-00000.parquet");
    assert!(shard["recipe"]["dataset.held_out"].is_array() && shard["sources"]["coco_captions"]["licence"].is_string());
}

#[test]
fn a_family_of_manuals_with_edits_is_rebuilt_from_its_card_alone() {
    let scratch = Scratch::with_sources();
    scratch.make("manual", "fetch.contact=me@example.org manual.seed=3").ok();
    scratch.run("mcnoc", &["manual", "add", "--triplet", "book", "under", "vase", "--out", "my out"]).ok();
    let pack =
        || scratch.run("mcnoc", &["manual", "pack", "pack", "--sizes", "100,50", "--with-sources", "--out", "my out"]);
    pack().ok();
    pack().fails_with(&["is there already"]);
    let read = |name: &str| std::fs::read(scratch.path(name)).unwrap();
    assert!(read("pack/manual-100.parquet") == read("my out/manual.parquet"));
    assert!(!String::from_utf8(read("pack/recipe.toml")).unwrap().contains("example.org"));

    let (fresh, ran) = follow_card(&scratch);
    assert_eq!(ran.ok().stdout.matches(": the same bytes").count(), 3);
    let rebuild = |out: &str| fresh.run("mcnoc", &["manual", "rebuild", "received", "--out", out]);
    rebuild("received/inputs").fails_with(&["holds other work"]);
    fresh.write("received/inputs/manual-edits.csv", "subject,relation,object\nvase,under,book\n");
    let ran = rebuild("rebuilt");
    assert!(ran.stdout.contains("manual-100.parquet: other rows. These differ: the source `edits`"), "{}", ran.stdout);
    ran.fails_with(&["2 of 3 tables differ"]);
    let listed = std::fs::read_to_string(fresh.path("received/pack.json")).unwrap();
    fresh.write("received/pack.json", listed.replace("manual-50", "../manual-50"));
    rebuild("rebuilt").fails_with(&["outside the pack"]);
}

#[test]
fn shards_are_rebuilt_from_their_card_and_no_source_is_packed_unasked() {
    for (scratch, flags) in [(Scratch::default(), &[][..]), (Scratch::with_sources(), &["--with-sources"])] {
        scratch.make("shards", "").ok();
        scratch.run("mcnoc", &[&["shards", "pack", "pack", "--out", "my out"], flags].concat()).ok();
        let printed = follow_card(&scratch).1.ok().stdout;
        assert!(printed.contains("shards/test/part-00000.parquet: the same bytes"), "{printed}");
        scratch.run("mcnoc", &["shards", "pack", "pack", "--out", "my out"]).ok();
        assert!(!scratch.path("pack/sources").exists());
    }
}
