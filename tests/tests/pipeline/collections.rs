//! `mcnoc caption --output` and `--beside`, with the tiny random models.

use mcnoc_schemas::io::json;
use mcnoc_schemas::table::captions::{ColumnChoice, References};
use mcnoc_schemas::table::{self, CaptionRow};
use mcnoc_tests::{Ran, Running, Scratch};

use super::photos::photo;
use super::your_field::{mcnoc, run, with_models};

fn with_photos(count: usize) -> Scratch {
    let scratch = with_models();
    (0..count)
        .for_each(|number| scratch.write(&format!("photos/{}/{number}.jpg", number % 3), photo(2 + number % 2 * 2)));
    scratch
}

fn save(scratch: &Scratch, output: &str, more: &[&str]) -> Ran {
    run(scratch, &[&["caption", "photos", "--output", output], more].concat())
}

fn text(scratch: &Scratch, name: &str) -> String {
    std::fs::read_to_string(scratch.path(name)).unwrap()
}

#[test]
fn three_hundred_photos_killed_five_times_or_shared_out_end_as_a_calm_run_does() {
    let scratch = with_photos(300);
    save(&scratch, "calm.csv", &[]).ok();
    assert_eq!(text(&scratch, "calm.csv").lines().count(), 301);
    let start =
        |more: &[&str]| Running::start(&mut mcnoc(&scratch, &[&["caption", "photos", "--output"], more].concat()));
    let lines_after = ["KILL", "TERM", "KILL", "INT", "KILL"].map(|signal| {
        let mut running = start(&["killed.csv"]);
        running.until("caption: ");
        running.signal(signal);
        running.finish();
        text(&scratch, "killed.csv").lines().count()
    });
    assert!((2..301).contains(&lines_after[0]) && lines_after.is_sorted(), "{lines_after:?}");
    save(&scratch, "killed.csv", &[]).ok();
    for worker in ["0/3", "1/3", "2/3"].map(|shard| start(&["shared.csv", "--shard", shard])) {
        assert_eq!(worker.finish().0, Some(0));
    }
    assert!(["killed.csv", "shared.csv"].iter().all(|name| text(&scratch, name) == text(&scratch, "calm.csv")));
}

#[test]
fn each_format_has_a_row_for_a_broken_photo_serves_as_captions_and_takes_up_what_has_changed() {
    let scratch = with_photos(2);
    scratch.write("photos/=broken.jpg", "no photo");
    let names = ["photos/c.csv", "photos/c.jsonl", "photos/c.parquet"];
    for name in names {
        let ran = save(&scratch, name, &[]);
        assert!(!ran.success && ran.stderr.contains("1 of 3 photos could not be read"), "{}", ran.stderr);
        let list = References::read(&scratch.path(name), &ColumnChoice::default()).unwrap().list;
        assert_eq!(Vec::from_iter(list.values().map(|image| image.captions.len())), [1, 1]);
    }
    let rows: Vec<CaptionRow> = table::read(&scratch.path(names[2])).unwrap();
    assert_eq!(rows, json::read_lines::<CaptionRow>(&scratch.path(names[1]), "a row").unwrap());
    let outcomes = Vec::from_iter(rows.iter().map(|row| (&*row.file, row.caption.is_some(), row.error.is_some())));
    assert_eq!(outcomes, [("0/0.jpg", true, false), ("1/1.jpg", true, false), ("=broken.jpg", false, true)]);
    assert!(text(&scratch, names[0]).contains("\n'=broken.jpg,"));

    scratch.write("photos/=broken.jpg", photo(2));
    scratch.write("photos/0/0.jpg", photo(4));
    for name in names {
        assert!(save(&scratch, name, &[]).ok().stderr.contains("2 photos captioned, and 1 done already"));
    }
    assert_eq!(text(&scratch, names[0]).lines().count(), 4);
}

#[test]
fn no_edit_note_or_text_file_of_the_users_is_lost_unless_they_say_so() {
    let scratch = with_photos(2);
    save(&scratch, "c.xlsx", &[]).fails_with(&["--output", ".parquet"]);
    scratch.write("photos/0/0.txt", "my own words");
    scratch.write("photos/1/1.png", photo(2));
    save(&scratch, "c.csv", &["--beside"]).ok();
    assert_eq!(text(&scratch, "photos/0/0.txt"), "my own words");
    let caption = text(&scratch, "photos/1/1.jpg.txt");
    assert!(scratch.path("photos/1/1.png.txt").exists() && !scratch.path("photos/1/1.txt").exists());

    let written = text(&scratch, "c.csv");
    scratch.write("c.csv", written.replace(&format!("1.jpg,{}", caption.trim()), "1.jpg,my correction"));
    scratch.write("photos/new.jpg", photo(4));
    save(&scratch, "c.csv", &[]).ok();
    assert!(text(&scratch, "c.csv").contains("1.jpg,my correction,") && text(&scratch, "c.csv").contains("new.jpg"));
    save(&scratch, "c.csv", &["--set", "decode.beam=1"]).fails_with(&["other settings", "--overwrite"]);
    scratch.write("notes.csv", written.replacen("photo_hash", "photo_hash,notes", 1));
    save(&scratch, "notes.csv", &[]).fails_with(&["would be lost", "--overwrite"]);

    save(&scratch, "c.csv", &["--set", "decode.beam=1", "--beside", "--overwrite"]).ok();
    assert!(!text(&scratch, "c.csv").contains("my correction") && text(&scratch, "photos/0/0.txt") != "my own words");
}

#[test]
fn a_table_still_counts_once_its_columns_are_moved_and_its_accents_are_taken_apart() {
    let scratch = with_photos(1);
    scratch.write("photos/caf\u{e9}.jpg", photo(4));
    save(&scratch, "c.tsv", &[]).ok();
    let reversed = |line: &str| Vec::from_iter(line.rsplit('\t')).join("\t") + "\n";
    let saved_again = String::from_iter(text(&scratch, "c.tsv").replace('\u{e9}', "e\u{301}").lines().map(reversed));
    scratch.write("c.tsv", saved_again);
    assert!(save(&scratch, "c.tsv", &[]).ok().stderr.contains("0 photos captioned, and 2 done already"));
}

/// Other systems take the two names for one file.
#[test]
#[cfg(target_os = "linux")]
fn two_photos_whose_names_differ_only_in_how_an_accent_is_stored_keep_a_row_each() {
    let scratch = with_photos(0);
    scratch.write("photos/caf\u{e9}.jpg", photo(2));
    scratch.write("photos/cafe\u{301}.jpg", photo(4));
    save(&scratch, "c.csv", &[]).ok();
    assert_eq!(text(&scratch, "c.csv").lines().count(), 3);
    assert!(save(&scratch, "c.csv", &[]).ok().stderr.contains("0 photos captioned, and 2 done already"));
}
