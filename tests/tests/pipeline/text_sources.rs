use std::io::Write;

use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{Sentence, Triplet};
use mcnoc_tests::Scratch;
use serde_json::{Value, json};

/// As Stanford's basic dependencies, with neither tags nor lemmas.
const CONLLU: &str = "# text = Clocks hang above vases
1\tClocks\t_\t_\t_\t_\t2\tnsubj\t_\t_
2\thang\t_\t_\t_\t_\t0\troot\t_\t_
3\tabove\t_\t_\t_\t_\t2\tprep\t_\t_
4\tvases\t_\t_\t_\t_\t3\tpobj\t_\t_
";

fn with_source(role: &str, file: &str, bytes: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::with_sources();
    scratch.write(&format!("sources/{file}"), bytes);
    scratch.set_source(role, file.split('/').next().unwrap());
    scratch
}

fn said(scratch: &Scratch, source: &str) -> Vec<String> {
    let triplets = scratch.rows::<Triplet>("triplets").into_iter().filter(|row| row.source == source);
    triplets.map(|row| format!("{}: {}, {}, {}", row.origin, row.subject, row.relation, row.object)).collect()
}

fn rejects(scratch: &Scratch) -> Vec<String> {
    let place = |line: &str| serde_json::from_str::<Value>(line).unwrap()["place"].as_str().unwrap().to_owned();
    input::read_text(&scratch.out("corpus-rejects.jsonl")).unwrap().lines().map(place).collect()
}

fn bzip2(text: &str) -> Vec<u8> {
    let mut stream = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    stream.write_all(text.as_bytes()).unwrap();
    stream.finish().unwrap()
}

#[test]
fn a_multistream_dump_gives_its_english_entries_and_a_truncated_one_fails() {
    let page = |title: &str, namespace: u8, line: &str| {
        format!(
            "<page><title>{title}</title><ns>{namespace}</ns><revision><text bytes=\"1\">==English==\n===Noun===\n# x\n{line}</text></revision></page>"
        )
    };
    let streams = [
        "<mediawiki xml:lang=\"en\"><siteinfo><sitename>Test</sitename></siteinfo>".to_owned(),
        page("vase", 0, "#: {{ux|en|The '''vase''' was on a [[book]].&lt;ref&gt;A note&lt;/ref&gt;}}"),
        page("Talk:vase", 1, "#: A bird was on a vase.") + &page("odd", 0, "#: A &nonsense; here."),
        page("book", 0, "#: The vase was on a book.\n#: A bird was under the book."),
        "</mediawiki>".to_owned(),
    ];
    let packed = streams.each_ref().map(|text| bzip2(text));
    let scratch = with_source("wiktionary", "dump.xml.bz2", packed.concat());
    scratch.make("triplets", "corpus.max_rejects=0.3").ok();
    assert_eq!(said(&scratch, "wiktionary"), ["vase: vase, on, book", "book: bird, under, book"]);
    assert_eq!(rejects(&scratch), ["page 3, `odd`"]);

    let good = scratch.outputs();
    for cut in [packed[..4].concat(), packed.concat()[..packed.concat().len() - 70].to_vec()] {
        scratch.write("sources/dump.xml.bz2", cut);
        scratch.make("triplets", "corpus.max_rejects=0.3").fails_with(&["dump.xml.bz2", "cut short"]);
    }
    assert!(scratch.outputs() == good);
}

#[test]
fn damaged_records_are_listed_until_they_are_too_many() {
    let entry = |n: usize| json!({ "word": "w", "lang_code": "en", "senses": [{ "examples": [{ "text": format!("cat {n}") }] }] });
    let mut lines: Vec<Vec<u8>> = (0..60).map(|n| format!("{}\n", entry(n)).into_bytes()).collect();
    (lines[4], lines[9]) = (b"{\"word\": \"cut\n".to_vec(), b"caf\xe9\n".to_vec());
    let scratch = with_source("wiktionary", "words.jsonl", lines.concat());
    let regions = json!([
        { "id": 1_000_001, "regions": [{ "id": 1, "image": 1_000_001, "phrase": "a vase on a book" }, { "id": 2, "phrase": null }] },
        { "id": 7, "regions": [{ "id": 3, "phrase": "of an unlisted image" }] },
        "no image",
    ]);
    scratch.write("sources/region_descriptions.json.zip", regions.to_string());

    scratch.make("corpus", "").fails_with(&["element 0, item 1", "3 of 4 records are damaged", "corpus.max_rejects"]);
    assert!(!scratch.out("corpus").exists());
    scratch.make("corpus", "corpus.max_rejects=0.75").ok();
    assert_eq!(rejects(&scratch), ["line 5", "line 10", "element 0, item 1", "element 1, item 0", "element 2"]);
    let counts = &scratch.json("manifests/corpus.json")["counts"];
    assert_eq!(counts["dropped"]["damaged wiktionary records, listed in corpus-rejects.jsonl"], 2);
    assert_eq!(counts["kept"], json!({ "wiktionary sentences": 58, "visual-genome sentences": 1 }));

    scratch.write("sources/region_descriptions.json.zip", &regions.to_string()[..100]);
    scratch.make("corpus", "corpus.max_rejects=1").fails_with(&["region_descriptions.json.zip, line 1", "cut short"]);
}

#[test]
fn relationships_are_ready_triplets_in_the_parsers_words() {
    let relationship = |id: u8, subject: &str, predicate: &str, object: &str| json!({ "relationship_id": id, "subject": { "name": subject }, "predicate": predicate, "object": { "names": [object] } });
    let of_a_training_image = [
        relationship(1, "Birds", "are SITTING ON a", "bench"),
        relationship(2, "hat", "worn by", "man"),
        relationship(3, "leg", "OF", "chair"),
        relationship(4, "cat", "is not on", "bed"),
    ];
    let images = json!([
        { "image_id": 1_000_001, "relationships": of_a_training_image },
        { "image_id": 1_000_200, "relationships": [relationship(5, "clock", "on", "bird")] },
    ]);
    let scratch = with_source("vg_relationships", "relationships.json", images.to_string());
    scratch.make("triplets", "corpus.sources=[vg-relationships]").ok();
    assert_eq!(
        said(&scratch, "vg-relationships"),
        ["1: bird, sit on, bench", "2: man, wear, hat", "3: chair, have, leg"]
    );
}

#[test]
fn domain_text_is_read_in_each_format_and_never_from_an_evaluation_image() {
    let scratch =
        with_source("domain_text", "mine/a.txt", "\u{feff}a vase on a book\r\n\r\nA bird sits on a clock.\r\n");
    scratch.write(
        "sources/mine/b.csv",
        "Notes;;\nid;Caption;COCO id\n1;\"a clock; a book under a vase\";\n2;a bird in a vase;200\n",
    );
    scratch.write(
        "sources/mine/c.jsonl",
        "{\"text\": \"a bird near a book\", \"coco_id\": 1}\n\"a vase behind a clock\"\n",
    );
    scratch.write("sources/mine/e.json", r#"[{"Text": "a cat under a bench"}]"#);
    scratch.write("sources/mine/d.conllu", CONLLU);
    scratch.make("triplets", "").ok();
    let expected = [
        "a.txt:1: vase, on, book",
        "a.txt:3: bird, sit on, clock",
        "b.csv:3: book, under, vase",
        "c.jsonl:1: bird, near, book",
        "c.jsonl:2: vase, behind, clock",
        "d.conllu:1: clock, hang above, vase",
        "e.json:0: cat, under, bench",
    ];
    assert_eq!(said(&scratch, "domain"), expected);

    let exported = scratch.run("mcnoc", &["corpus", "export", "--out", "my out"]).ok().stdout;
    assert_eq!(exported.lines().count() + 1, scratch.rows::<Sentence>("corpus").len());
}

#[test]
fn parse_prints_a_line_for_each_line_and_reads_its_own_trees_back() {
    let scratch = Scratch::default();
    scratch.write("in.txt", "the chair is in front of the desk\r\n\n???\nThe ball was kicked by a boy.");
    let parse = |arguments: &[&str]| {
        scratch.run("mcnoc-triplets", &[&["parse", "--set", "parser.prose=linear"], arguments].concat())
    };
    let triplets = |printed: String| {
        Vec::from_iter(printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["triplets"].clone()))
    };
    let expected = [json!([["chair", "in front of", "desk"]]), json!([]), json!([]), json!([["boy", "kick", "ball"]])];
    assert_eq!(triplets(parse(&["in.txt"]).ok().stdout), expected);

    scratch.write("trees.conllu", parse(&["in.txt", "--trees"]).ok().stdout);
    assert_eq!(triplets(parse(&["trees.conllu"]).ok().stdout), [0, 2, 3].map(|line| expected[line].clone()));
    scratch.write("bad.conllu", CONLLU.replace("\t0\troot", "\t4\troot"));
    parse(&["bad.conllu"]).fails_with(&["bad.conllu, line 2", "root"]);
    parse(&["in.txt", "--set", "parser.file=in.txt"]).fails_with(&["in.txt", "not a whole mcnoc parser"]);
}
