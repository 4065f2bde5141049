//! The user's own text, places and definitions, on their way into the manual and into a model.

use mcnoc_compute::Device;
use mcnoc_model::{Checkpoint, Decoder, Model, ModelSpec};
use mcnoc_schemas::Config;
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{ClassVector, Example, ManualEntry, UserObject};
use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

use crate::photos::FIXTURES;

const NOTES: &str = "A robot vacuum is on the floor.\nAn AGV tows a car.\nTwo AGVs are in the warehouse.\n\
    A dog sniffs a vase.\nIt is late.\n";

fn with_notes() -> Scratch {
    let scratch = Scratch::with_sources();
    scratch.write("sources/notes.txt", NOTES);
    scratch.set_source("domain_text", "notes.txt");
    scratch
}

fn said_by(scratch: &Scratch, source: &str) -> Vec<String> {
    let rows = scratch.rows::<ManualEntry>("manual.parquet").into_iter();
    let users_rows = rows.filter(|row| row.sources.iter().any(|name| name == source));
    users_rows.map(|row| [row.subject, row.relation, row.object].join("/")).collect()
}

#[test]
fn each_of_the_users_triplets_is_in_the_manual_or_listed_with_its_reason() {
    let scratch = with_notes();
    for _ in 0..2 {
        let said = scratch.make("manual", "").ok().stderr;
        assert!(said.contains("lacks 3 of the 4 triplets") && said.contains("classes suggest"), "{said}");
    }
    assert_eq!(said_by(&scratch, "domain"), ["dog/sniff/vase"]);
    let report = scratch.text("domain-report.csv");
    for row in [
        "no,no class: robot vacuum,robot vacuum,on,floor,1,notes.txt:1,",
        "no,the parser found no triplet,,,,,notes.txt:5",
    ] {
        assert!(report.contains(row), "{report}");
    }
    let sources: Value =
        serde_json::from_str(&Ran::of(&mut scratch.mcnoc(&["manual", "sources", "--json"], "")).ok().stdout).unwrap();
    let domain = &sources["domain"];
    assert_eq!(
        [&domain["parsed"], &domain["kept"], &domain["lost"]["with a name outside the class table"]["mentions"]],
        [4, 1, 3]
    );

    let all = ["agv/in/warehouse", "agv/tow/car", "dog/sniff/vase", "robot vacuum/on/floor"];
    let said =
        scratch.make("manual", "classes.accept_suggestions=true manual.relations=1 manual.min_count=2").ok().stderr;
    assert!(said_by(&scratch, "domain") == all && !said.contains("warning"), "{said}");

    let suggested = Ran::of(&mut scratch.mcnoc(&["classes", "suggest"], "")).ok().stdout;
    assert!(
        suggested.contains("# In 2 sentences:\n#   An AGV tows a car.\n#   Two AGVs are in the warehouse.\n[\"AGV\"]"),
        "{suggested}"
    );
    assert!(
        scratch
            .run("mcnoc", &["classes", "suggest", "sources/notes.txt", "--set", "parser.prose=linear"])
            .ok()
            .stdout
            .contains("[\"robot vacuum\"]")
    );
    scratch.write("sources/objects.toml", suggested);
    scratch.set_source("extra_classes", "objects.toml");
    scratch.make("manual", "").ok();
    assert_eq!(said_by(&scratch, "domain"), all);

    scratch.make("manual", "preset=paper").ok();
    assert!(said_by(&scratch, "domain").is_empty());
    let report = scratch.text("domain-report.csv");
    assert!(
        report.contains("see recipe.places,robot vacuum,on,floor") && report.contains("own_relations,agv,tow,car"),
        "{report}"
    );
    scratch.make("manual", "corpus.sources=[visual-genome]").ok();
    assert!(!scratch.out("domain-report.csv").exists());
}

#[test]
fn definitions_are_a_source_of_their_own_and_near_synonyms_can_be_folded() {
    let scratch = with_notes();
    scratch.write("sources/notes.txt", "A cat is next to a vase.\nA cat is beside a vase.\n");
    scratch.write("sources/objects.toml", "animal = {}\nzebra = { parent = 'animal' }\n");
    scratch.set_source("extra_classes", "objects.toml");
    let senses = ["(slang) An animal that lives in a city.", "A crossing.", "A striped animal that lives in fields."];
    let senses = Vec::from_iter(
        senses.map(|gloss| json!({ "glosses": [gloss], "examples": [{ "text": "a zebra near a tree" }] })),
    );
    scratch.write(
        "sources/words.jsonl",
        json!({ "word": "zebra", "lang_code": "en", "pos": "noun", "senses": senses }).to_string(),
    );
    scratch.set_source("wiktionary", "words.jsonl");

    scratch.make("manual", "manual.min_relation_count=1").ok();
    assert_eq!(said_by(&scratch, "definitions"), ["zebra/kind of/animal", "zebra/live in/field"]);
    assert_eq!(said_by(&scratch, "domain"), ["cat/beside/vase", "cat/next to/vase"]);
    let shown = Ran::of(&mut scratch.mcnoc(&["manual", "show", "field"], "")).ok().stdout;
    assert!(shown.contains("“A striped animal that lives in fields.” (definitions: zebra)"), "{shown}");
    scratch.make("manual", "manual.min_relation_count=1 recipe.definitions=alone").ok();
    assert_eq!(scratch.rows::<ManualEntry>("manual.parquet").len(), 2);
    scratch.make("manual", "manual.min_relation_count=1 recipe.definitions=none recipe.fold_relations=true").ok();
    assert!(said_by(&scratch, "definitions").is_empty() && said_by(&scratch, "domain") == ["cat/near/vase"]);
}

#[test]
fn a_class_that_the_vectors_file_lacks_gets_the_text_towers_if_the_file_has_those() {
    let scratch = Scratch::with_sources();
    let tower = format!("features.model='{FIXTURES}/tiny-owlvit'");
    scratch.make("classes", "").ok();
    Ran::of(&mut scratch.mcnoc(&["features", "vectors", "--output", "sources/tower.txt"], &tower)).ok();
    scratch.write("sources/objects.toml", "drone = {}\n");
    scratch.set_source("extra_classes", "objects.toml");
    scratch.make("features", &tower).fails_with(&["`drone`", "not those of the text tower"]);

    scratch.set_source("word_vectors", "tower.txt");
    scratch.make("features", &tower).ok();
    scratch.write("name.txt", "drone");
    Ran::of(&mut scratch.mcnoc(&["features", "vectors", "name.txt", "--output", "drone.txt"], &tower)).ok();
    let expected = input::read_text(&scratch.path("drone.txt")).unwrap();
    let expected = expected.split_whitespace().skip(1).map(|value| value.parse::<f32>().unwrap());
    let stored =
        scratch.rows::<ClassVector>("class-vectors.parquet").into_iter().find(|row| row.name == "drone").unwrap();
    assert!(
        stored.vector.len() == 12
            && stored.vector.iter().zip(expected).all(|(ours, theirs)| (ours - theirs).abs() < 1e-4)
    );
}

#[test]
fn an_untrained_relation_acts_as_its_nearest_and_a_place_counts_only_with_a_triplet() {
    let scratch = Scratch::default();
    scratch.make("train", "").ok();
    let model = Checkpoint::read(&scratch.out("run/checkpoint.safetensors")).unwrap().model;
    let spec = model.spec();
    let examples: Vec<Example> = scratch.rows("shards/val");
    let images = Vec::from_iter(examples.iter().map(|example| &example.image));
    let objects = spec.classes().objects().count();
    let beliefs = |model: Model| {
        let decoder = Decoder::new(&model, &Device::Cpu.open().unwrap());
        let reasoned = decoder.reason(&images, &Config::defaults().unwrap().reason).unwrap();
        Vec::from_iter(reasoned.iter().flat_map(|image| &image.after).flat_map(|region| region[..objects].to_vec()))
    };
    let as_trained = |spec: ModelSpec| {
        let distances =
            beliefs(model.adapted(spec).unwrap()).into_iter().zip(beliefs(model.clone())).map(|(a, b)| (a - b).abs());
        distances.fold(0.0, f32::max) < 1e-6
    };
    let reworded =
        |entry: &ManualEntry| ManualEntry { relation: entry.relation.replace("under", "beneath"), ..entry.clone() };
    let reworded = spec.with_manual(spec.manual().iter().map(reworded).collect()).unwrap();
    assert!(beliefs(model.transferred(reworded.clone(), 0).unwrap()) != beliefs(model.clone()) && as_trained(reworded));

    let mut aisle = UserObject::named("aisle");
    aisle.parent = Some("place".into());
    let tree = spec.class_vectors()[spec.classes().find("tree").unwrap().0].clone();
    let with_place = spec.with_added_objects(&[aisle], |_| Ok(tree.clone())).unwrap();
    let there = ManualEntry {
        subject: "zebra".into(),
        relation: "under".into(),
        object: "aisle".into(),
        ..ManualEntry::default()
    };
    assert!(!as_trained(with_place.with_manual([spec.manual(), &[there]].concat()).unwrap()) && as_trained(with_place));

    // A preset that has a recipe takes the manual as it was built.
    Ran::of(&mut scratch.mcnoc(&["train"], "preset=mc-noc")).ok();
    Ran::of(&mut scratch.mcnoc(&["train"], "recipe.places=false")).fails_with(&["recipe.places", "make manual"]);
}
