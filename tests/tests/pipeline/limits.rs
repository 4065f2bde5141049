//! Input past a stated limit is refused before it is read.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;

use mcnoc_tests::{Ran, Scratch};

use crate::your_field::{mcnoc, run, with_models};

#[test]
fn a_photo_that_is_too_large_or_no_file_is_reported_and_the_others_are_captioned() {
    let scratch = with_models();
    File::create(scratch.path("huge.jpg")).unwrap().set_len(513 << 20).unwrap();
    run(&scratch, &["caption", "huge.jpg"]).fails_with(&["huge.jpg", "larger than 512 MiB"]);
    Ran::of(Command::new("mkfifo").arg(scratch.path("pipe.jpg"))).ok();
    let ran = run(&scratch, &["caption", "pipe.jpg", "grey.jpg"]);
    ran.fails_with(&["pipe.jpg", "a pipe or a device"]);
    assert!(ran.stdout.starts_with("grey.jpg: "));
}

#[test]
fn an_endless_line_of_standard_input_is_refused() {
    let scratch = with_models();
    File::create(scratch.path("line")).unwrap().set_len(65 << 20).unwrap();
    let ran = Ran::of(mcnoc(&scratch, &["caption", "-"]).stdin(File::open(scratch.path("line")).unwrap()));
    ran.fails_with(&["standard input, line 1", "more than 64 MiB"]);
}

#[test]
fn a_small_file_that_unpacks_past_the_limit_is_refused_before_any_row_is_read() {
    let gzip = |bytes: &[u8]| {
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        packed.write_all(bytes).unwrap();
        packed.finish().unwrap()
    };
    let mut rows = Vec::new();
    std::io::repeat(b'a').take(1 << 20).read_to_end(&mut rows).unwrap();
    rows.push(b'\n');
    let scratch = Scratch::default();
    // A reader that began on the rows would stop at the first, which has too many cells.
    scratch.write("bomb.csv.gz", [gzip(b"image,caption\n1,a,b\n"), gzip(&rows).repeat(400)].concat());
    scratch.write("ours.csv", "image,caption\n1,a\n");
    let ran = scratch.run("mcnoc", &["score", "--references", "bomb.csv.gz", "--predictions", "ours.csv"]);
    ran.fails_with(&["bomb.csv.gz", "unpacks to more"]);
}
