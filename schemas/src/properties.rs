//! What holds for any table, sheet or setting.

use mcnoc_properties::*;

use crate::io::input::Sheet;
use crate::io::output::{Delimiter, sheet};
use crate::table::{self, ManualEntry, Sentence, SweepResult, Table};
use crate::table::{captions, manual_sheet};
use crate::{Config, ImageId};

fn round_trip<T: Table + Clone + PartialEq + std::fmt::Debug>(rows: Vec<T>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    table::write(file.path(), rows.clone()).unwrap();
    assert_eq!(table::read::<T>(file.path()).unwrap(), rows);
}

#[test]
fn tables_give_back_their_rows() {
    let row =
        (".{0,9}", option::of(any::<i64>()), collection::vec(".{0,3}", 0..3), any::<u64>(), option::of(-1e9..1e9));
    check(collection::vec(row, 0..5), |rows| {
        let mut sentences = Vec::new();
        let mut entries = Vec::new();
        let mut results = Vec::new();
        for (text, id, parts, count, p) in rows {
            let conllu = id.map(|_| text.clone());
            sentences.push(Sentence { conllu, image_id: id.map(ImageId), parts: parts.clone(), ..Sentence::default() });
            entries.push(ManualEntry { relation: text, count, sources: parts, ..ManualEntry::default() });
            results.push(SweepResult { p, values: p.into_iter().collect(), ..SweepResult::default() });
        }
        round_trip(sentences);
        round_trip(entries);
        round_trip(results);
    });
}

#[test]
fn a_sheet_has_no_formula_and_gives_back_its_cells() {
    let cell = soup(&["=", "+", "-", "@", "'", "\"", ",", ";", "\t", " ", "\n", "1", "a", "inf"]);
    check(
        (collection::vec(cell, 1..4), sample::select(&[Delimiter::Csv, Delimiter::Tsv][..])),
        |(cells, delimiter)| {
            let cells = Vec::from_iter(cells.iter().map(|cell| cell.replace('\r', "").trim().to_owned()));
            // A further line with a delimiter in it looks like a row that a stray quote has swallowed.
            let unlike_a_row = |cell: String| if cell.contains('\n') { cell.replace([',', '\t'], "x") } else { cell };
            let cells = Vec::from_iter(cells.into_iter().map(unlike_a_row));
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(
                &file,
                sheet(&["id", "text"], cells.iter().map(|cell| vec!["1".into(), cell.clone()]), delimiter),
            )
            .unwrap();
            let read = Vec::from_iter(
                Sheet::open(file.path(), &[&["id"], &["text"]])
                    .unwrap()
                    .map(|row| row.unwrap().cells.unwrap().remove(1)),
            );
            assert!(read.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@']) || cell.parse::<f64>().is_ok()));
            assert_eq!(Vec::from_iter(read.iter().map(|cell| cell.strip_prefix('\'').unwrap_or(cell))), cells);
        },
    );
}

#[test]
fn damaged_manuals_and_captions_are_read_or_refused_by_name() {
    let csv = "A title\nsubject;relation;object;count;file_name;caption\ncat;on;\"bed\";3;a.jpg;A cat.\n";
    let json = r#"{"images":[{"id":1,"file_name":"a.jpg"}],"annotations":[{"image_id":"1","caption":"A cat."}]}"#;
    let samples = prop_oneof![(Just(".csv"), damaged(csv.into())), (Just(".json"), damaged(json.into()))];
    check(samples, |(ending, bytes)| {
        let file = tempfile::NamedTempFile::with_suffix(ending).unwrap();
        std::fs::write(&file, bytes).unwrap();
        for error in
            [manual_sheet::read_any(file.path(), None).err(), captions::read(file.path()).err()].into_iter().flatten()
        {
            assert!(error.to_string().starts_with(file.path().to_str().unwrap()), "{error}");
        }
    });
}

#[test]
fn any_overrides_are_refused_or_give_settings_that_can_be_stored() {
    let pieces = &[
        "train.seed",
        "manual.objects",
        "manual.fraction",
        "dataset.forms.",
        "preset",
        "=",
        "=",
        " ",
        "[",
        "]",
        ",",
        "\"",
        "'",
        "1",
        "-",
        ".5",
        "nan",
    ];
    check(soup(pieces).prop_map(|text| text.chars().take(30).collect::<String>()), |text| {
        if let Ok(config) = Config::overridden(&[text]) {
            assert_eq!(Config::from_stored("stored".as_ref(), &config.to_toml()).unwrap(), config);
        }
    });
}
