//! Every format holds the regions that `fixtures/write.py` describes.

use base64::Engine;
use mcnoc_schemas::Corners;
use mcnoc_schemas::io::input;
use mcnoc_schemas::table::{self, ImageFeatures};
use mcnoc_tests::{Ran, Scratch};
use serde_json::{Value, json};

fn fixture(name: &str) -> String {
    format!("{}/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn feature(image: usize, region: usize) -> Vec<f32> {
    (0..4).map(|k| image as f32 + region as f32 / 4.0 + k as f32 / 16.0).collect()
}

fn corners(region: usize) -> [f32; 4] {
    [0.0, 0.0, 10.0, 20.0]
        .iter()
        .zip([1.0, 2.0, 1.0, 2.0])
        .map(|(start, step)| start + step * region as f32)
        .collect::<Vec<_>>()
        .try_into()
        .unwrap()
}

fn encoded(values: impl IntoIterator<Item = f32>) -> String {
    base64::engine::general_purpose::STANDARD.encode(Vec::from_iter(values.into_iter().flat_map(f32::to_le_bytes)))
}

fn bottom_up(id: usize, regions: usize, features: impl IntoIterator<Item = f32>) -> String {
    format!("{id}\t64\t48\t{regions}\t{}\t{}\r\n", encoded((0..regions).flat_map(corners)), encoded(features))
}

fn sound(image: usize) -> String {
    bottom_up(image, image + 1, (0..=image).flat_map(|region| feature(image, region)))
}

fn import(scratch: &Scratch, arguments: &[&str]) -> Ran {
    scratch.run("mcnoc", &[&["features", "import"], arguments, &["--output", "my out"]].concat())
}

#[track_caller]
fn imported(scratch: &Scratch, arguments: &[&str]) -> Vec<ImageFeatures> {
    import(scratch, arguments).ok();
    let images: Vec<ImageFeatures> = scratch.rows("features");
    assert_eq!(images.len(), 3);
    for (n, image) in (1..).zip(&images) {
        assert_eq!((image.image_id.0, image.width, image.height), (n as i64, 64, 48), "{arguments:?}");
        let is_near = |(region, Corners(ours)): (usize, &Corners)| {
            ours.iter().zip(corners(region)).all(|(a, b)| (a - b).abs() < 1e-4)
        };
        assert!(image.boxes.len() == n + 1 && image.boxes.iter().enumerate().all(is_near), "{arguments:?}");
        let values = Vec::from_iter(image.features.values.iter().map(|value| value.to_f32()));
        assert_eq!(values, Vec::from_iter((0..=n).flat_map(|region| feature(n, region))), "{arguments:?}");
    }
    images
}

#[test]
fn every_published_layout_gives_the_same_regions() {
    let scratch = Scratch::default();
    let lines =
        |line: &dyn Fn(usize) -> Value| String::from_iter((1..=3).map(|image| format!("{image}\t{}\n", line(image))));
    scratch.write(
        "images.json",
        json!({ "images": Value::from_iter((1..=3).map(|id| json!({ "id": id, "width": 64, "height": 48 }))) })
            .to_string(),
    );
    let label = |images: &[ImageFeatures], region: usize| images[0].labels[region].clone();

    scratch.write("a.tsv", String::from_iter((1..=3).map(sound)));
    assert!(
        imported(&scratch, &["bottom-up", "a.tsv"])
            .iter()
            .all(|image| image.labels.is_empty() && image.scores.is_empty())
    );
    imported(&scratch, &["npz", &fixture("cocobu_att"), "--images", "images.json"]);
    imported(&scratch, &["nocaps", &fixture("nocaps-dense.h5")]);

    let found = |category: u8, bbox: [f32; 4]| json!({ "image_id": 1, "category_id": category, "bbox": bbox });
    let detections = json!({ "categories": [{ "id": 7, "name": "Cat" }], "annotations": [found(0, corners(1)), found(7, [0.0, 0.0, 7.0, 17.0])] });
    scratch.write("detections.json", detections.to_string());
    let images = imported(&scratch, &["nocaps", &fixture("nocaps.h5"), "--labels", "detections.json"]);
    assert_eq!((label(&images, 0).as_deref(), label(&images, 1), images[2].scores[3]), (Some("Cat"), None, 0.5));

    let with_shares = |image, region| {
        [
            feature(image, region),
            corners(region).iter().zip([64.0, 48.0, 64.0, 48.0]).map(|(x, side)| x / side).collect(),
            vec![0.0; 2],
        ]
        .concat()
    };
    scratch.write("b.tsv", lines(&|image| json!({ "num_boxes": image + 1, "features": encoded((0..=image).flat_map(|region| with_shares(image, region))) })));
    scratch.write("labels.tsv", "1\t[{\"class\": \"cat\"}, {\"class\": \"bed\"}]\n");
    let images = imported(&scratch, &["oscar", "b.tsv", "--labels", "labels.tsv", "--images", "images.json"]);
    assert_eq!(label(&images, 1).as_deref(), Some("bed"));

    let object = |image, region| json!({ "rect": corners(region), "class": "dog", "conf": 0.25, "feature": encoded(feature(image, region)) });
    scratch.write(
        "c.tsv",
        lines(&|image| json!({ "objects": Value::from_iter((0..=image).map(|region| object(image, region))) })),
    );
    let images = imported(&scratch, &["vinvl", "c.tsv", "--images", "images.json"]);
    assert_eq!((label(&images, 1).as_deref(), images[0].scores[0]), (Some("dog"), 0.25));
}

#[test]
fn repeated_and_corrupt_rows_are_reported_by_file_and_line() {
    let scratch = Scratch::default();
    let rows = [
        sound(1),
        sound(2),
        sound(1),
        sound(9)[..60].to_owned() + "\n",
        bottom_up(5, 1, [f32::NAN; 4]),
        bottom_up(6, 1, [0.0; 5]),
        sound(3),
    ];
    scratch.write("a.tsv", rows.concat());
    import(&scratch, &["bottom-up", "a.tsv"]).fails_with(&["a.tsv, line 4", "3 of 6", "features.max_rejects"]);
    assert!(scratch.outputs().is_empty());

    imported(&scratch, &["bottom-up", "a.tsv", "--set", "features.max_rejects=0.5"]);
    let listed = input::read_text(&scratch.out("import-rejects.jsonl")).unwrap();
    let expected = [
        ("line 3", "image 1 is repeated"),
        ("line 4", "columns"),
        ("line 5", "image 5: `features` holds NaN"),
        ("line 6", "image 6: its features are 5 wide"),
    ];
    assert!(
        listed.lines().count() == 4
            && listed
                .lines()
                .zip(expected)
                .all(|(line, (place, problem))| line.contains(place) && line.contains(problem)),
        "{listed}"
    );

    let whole = std::fs::read(fixture("nocaps.h5")).unwrap();
    for length in [0, 100, whole.len() / 2] {
        scratch.write("cut.h5", &whole[..length]);
        import(&scratch, &["nocaps", "cut.h5"]).fails_with(&["cut.h5"]);
    }
}

#[test]
fn a_model_learns_from_imported_features_of_2048_values_without_labels_or_scores() {
    let scratch = Scratch::with_sources();
    let images: Vec<ImageFeatures> = table::read(&scratch.path("sources/features.parquet")).unwrap();
    let row = |image: &ImageFeatures| {
        let features = image.features.rows().flat_map(|row| row.iter().cycle().take(2048).map(|value| value.to_f32()));
        let boxes = encoded(image.boxes.iter().flat_map(|corners| corners.0));
        format!(
            "{}\t{}\t{}\t{}\t{boxes}\t{}\n",
            image.image_id,
            image.width,
            image.height,
            image.boxes.len(),
            encoded(features)
        )
    };
    scratch.write("all.tsv", String::from_iter(images.iter().map(row)));
    scratch.run("mcnoc", &["features", "import", "bottom-up", "all.tsv", "--output", "sources/imported"]).ok();
    scratch.set_source("coco_features", "imported");
    scratch.make("all", "train.steps=60").ok();
    let accuracy =
        scratch.json("run/metrics-test.json")["region_accuracy"]["all"]["before_reasoning"].as_f64().unwrap();
    assert!(accuracy > 50.0, "{accuracy}");

    scratch.write("photo.png", "");
    scratch.run("mcnoc", &["caption", "--run", "my out", "photo.png"]).fails_with(&["bottom-up", "cannot extract"]);
}
