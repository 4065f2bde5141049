//! The built-in neural parser over its real encoder, and the fitting of one over a tiny random encoder.

use mcnoc_schemas::table::Triplet;
use mcnoc_tests::{Ran, Running, Scratch, TINY};
use serde_json::{Value, json};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../nets/tests/fixtures");

#[test]
fn the_built_in_parser_reads_whole_sentences_whatever_the_threads_and_the_other_lines() {
    let scratch = Scratch::default();
    let parse = |text: &str, threads: &str| {
        scratch.write("in.txt", text);
        let mut command = scratch.command_with_hub("mcnoc-triplets");
        Ran::of(command.args(["parse", "in.txt"]).env("RAYON_NUM_THREADS", threads)).ok().stdout
    };
    let text = "The boy's violin lay under the bed.\nThe nurse who pushed the wheelchair smiled.\n\na man in jeans\n";
    let printed = parse(text, "3");
    let found = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["triplets"].clone());
    let expected = json!([
        [["boy", "have", "violin"], ["violin", "lay under", "bed"]],
        [["nurse", "push", "wheelchair"]],
        [],
        [["man", "wear", "jean"]]
    ]);
    assert_eq!(Value::from_iter(found), expected);
    let odd_lines = format!("{}\nA \u{200b} 😀 {}.\n", "Word ".repeat(450) + "end", "x-".repeat(400));
    assert!(parse(&(odd_lines + text), "1").ends_with(&printed));
}

#[test]
fn without_its_encoder_it_fails_and_names_the_other_parser() {
    let scratch = Scratch::default();
    scratch.write("in.txt", "A cat was on a bed.\n");
    let parse = |set: &str| scratch.run("mcnoc-triplets", &["parse", "in.txt", "--set", set]);
    parse("fetch.offline=true").fails_with(&["parser.encoder", "parser.prose=linear"]);
    parse(&format!("parser.encoder='{FIXTURES}/tiny-bert'")).fails_with(&["fitted over other weights"]);
    parse("parser.neural_file=in.txt").fails_with(&["in.txt", "not a whole mcnoc neural parser"]);
    parse("parser.neural_file=in.txt parser.prose=linear").fails_with(&["no effect"]);
    assert!(parse("parser.prose=linear").ok().stdout.contains(r#"["cat","on","bed"]"#));
}

#[test]
fn only_examples_that_name_two_classes_in_their_usual_senses_give_triplets() {
    let scratch = Scratch::with_sources();
    let examples =
        |texts: &[&str]| json!({ "examples": Value::from_iter(texts.iter().map(|text| json!({ "text": text }))) });
    let usual = examples(&["The zebra that had followed the bus stumbled.", "The zebra had a grievance."]);
    let other = examples(&["A bus was waiting at the zebra."]);
    let entry = json!({ "word": "zebra", "lang_code": "en", "pos": "noun", "senses": [usual, other] });
    scratch.write("sources/words.jsonl", entry.to_string());
    scratch.set_source("wiktionary", "words.jsonl");
    scratch.make("corpus", "parser.prose=neural").ok();
    let said = Ran::of(scratch.command_with_hub("mcnoc-triplets").args(["--out", "my out"])).ok().stderr;
    assert!(said.contains("dropped 1 Wiktionary sentences that name no two classes"), "{said}");
    let found = scratch.rows::<Triplet>("triplets").into_iter().filter(|row| row.source == "wiktionary");
    assert_eq!(Vec::from_iter(found.map(|row| [row.subject, row.relation, row.object])), [["zebra", "follow", "bus"]]);
}

/// Sources in which every phrase is "X on Y".
fn write_tiny_treebank(scratch: &Scratch) {
    let nouns = ["cat", "dog", "bed", "box", "cup"];
    let pairs = Vec::from_iter(nouns.iter().flat_map(|a| nouns.iter().filter(move |&b| a != b).map(move |b| (a, b))));
    let tree = |(a, b): &(&&str, &&str)| {
        format!(
            "1\t{a}\t{a}\t_\tNN\t_\t0\troot\t_\t_\n2\ton\ton\t_\tIN\t_\t3\tcase\t_\t_\n3\t{b}\t{b}\t_\tNN\t_\t1\tnmod\t_\t_\n\n"
        )
    };
    scratch.write("trees.conllu", String::from_iter(pairs.iter().map(tree)));
    // These graphs word the relation their own way, which only a freshly fitted parser can know.
    let rows = pairs.iter().map(|(a, b)| format!("{a} on {b},\"( {b} , carry , {a} )\"\n"));
    scratch.write("graphs.csv", "caption,scene_graph\n".to_owned() + &String::from_iter(rows));
    let sources = "treebank_train = 'trees.conllu'\ntreebank_dev = 'trees.conllu'\n\
        scene_graphs_train = 'graphs.csv'\nscene_graphs_dev = 'graphs.csv'\n";
    scratch.write("sources/sources.toml", sources.replace("= '", "= '../"));
}

#[test]
fn make_parser_fits_both_parsers_and_a_killed_fit_ends_with_the_same_bytes() {
    let encoder = format!("parser.encoder='{FIXTURES}/tiny-distilbert'");
    let set = format!("parser.runs=1 parser.neural_epochs=600 {encoder}");
    let [calm, killed] = [(); 2].map(|()| Scratch::default());
    [&calm, &killed].into_iter().for_each(write_tiny_treebank);
    let scores: Value = serde_json::from_str(&calm.make("parser", &set).ok().stdout).unwrap();
    let figures = [&scores["treebank"]["las"], &scores["scene_graphs"]["f1"], &scores["neural"]["treebank"]["las"]];
    assert_eq!(figures, [&json!(100.0); 3]);

    let arguments = ["parser", "PROFILE=demo", "SOURCES=sources/sources.toml", &format!("SET={TINY} {set}")];
    let mut fitting = Running::start(&mut killed.make_command(&arguments));
    fitting.until("neural-parser: 120/600");
    fitting.signal("KILL");
    fitting.finish();
    assert!(killed.make("parser", &set).ok().stderr.contains("resumed at step"));
    let [one, other] =
        [&calm, &killed].map(|scratch| std::fs::read(scratch.out("parser/english.safetensors")).unwrap());
    assert!(one == other);

    calm.write("in.txt", "cup on cat\nCup on the bed\n");
    let files = "parser.file='my out/parser/english.parser' parser.neural_file='my out/parser/english.safetensors'";
    let printed = calm.run("mcnoc-triplets", &["parse", "in.txt", "--set", files, "--set", &encoder]).ok().stdout;
    assert!(printed.contains(r#"[["cat","carry","cup"]]"#) && printed.lines().count() == 2, "{printed}");
}
