//! What holds for any feature file.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcnoc_properties::*;

use super::*;

fn encoded(values: &[f32]) -> String {
    STANDARD.encode(Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())))
}

fn assert_whole(image: &ImageFeatures) {
    assert_eq!(image.features.values.len(), image.boxes.len() * image.features.width);
}

#[test]
fn a_bottom_up_row_gives_back_its_numbers() {
    check((1..5_usize, 1..6_usize, collection::vec(-1e4_f32..1e4, 24)), |(count, width, values)| {
        let boxes = &values[..4 * count];
        let features = &values[..width * count];
        let image = tsv::bottom_up(&format!("7\t64\t48\t{count}\t{}\t{}", encoded(boxes), encoded(features))).unwrap();
        assert_eq!(Vec::from_iter(image.boxes.iter().flat_map(|corners| corners.0)), boxes);
        assert_eq!(image.features.values, Vec::from_iter(features.iter().copied().map(f16::from_f32)));
    });
}

#[test]
fn a_damaged_row_is_refused_or_whole() {
    let numbers = encoded(&[1.0; 8]);
    let rows = [
        format!("7\t64\t48\t2\t{numbers}\t{numbers}"),
        format!("7\t{{\"num_boxes\":1,\"features\":\"{numbers}\"}}"),
        format!("7\t{{\"objects\":[{{\"rect\":[0,0,1,1],\"class\":\"cat\",\"conf\":1,\"feature\":\"{numbers}\"}}]}}"),
    ];
    check(rows.map(|row| damaged(row.into())), |rows| {
        for (row, parse) in rows.iter().zip([tsv::bottom_up, tsv::oscar, tsv::vinvl]) {
            parse(&String::from_utf8_lossy(row)).iter().for_each(assert_whole);
        }
    });
}

#[test]
fn a_damaged_hdf5_or_numpy_file_is_refused_or_whole() {
    let fixture = |name| {
        damaged(std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)).unwrap())
    };
    let names = ["nocaps.h5", "cocobu_att/1.npz", "cocobu_box/1.npy"];
    check(names.map(fixture), |files| {
        let folder = tempfile::tempdir().unwrap();
        names.iter().zip(files).for_each(|(name, bytes)| output::write(&folder.path().join(name), bytes).unwrap());
        let accept: Accept = &mut |_, _, parsed| {
            parsed.iter().for_each(assert_whole);
            Ok(())
        };
        _ = hdf5::read(&folder.path().join(names[0]), accept);
        _ = npz::read(&folder.path().join("cocobu_att"), accept);
    });
}
