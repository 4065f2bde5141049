use mcnoc_schemas::table::{self, EXTRACTOR_KEY, Embedding, FeatureMatrix, ImageFeatures, PartWriter, Reader, Writer};
use mcnoc_tests::Scratch;

fn rewrite(scratch: &Scratch, extractor: &str, mut change: impl FnMut(&mut ImageFeatures)) {
    let path = scratch.path("sources/features.parquet");
    let images: Vec<ImageFeatures> = table::read(&path).unwrap();
    let mut writer = Writer::new(&path, Some(extractor));
    for mut image in images {
        change(&mut image);
        writer.push(image).unwrap();
    }
    writer.finish().unwrap();
}

#[test]
fn bare_features_of_another_width_and_any_region_count_train_and_caption() {
    let scratch = Scratch::with_sources();
    rewrite(&scratch, "bare", |image| {
        let regions = image.image_id.0 as usize % 4;
        let values = image.features.rows().take(regions).flat_map(|row| &row[..24]).copied().collect();
        *image = ImageFeatures {
            boxes: image.boxes[..regions].to_vec(),
            features: FeatureMatrix { width: 24, values },
            image_feature: Embedding::default(),
            image_id: image.image_id,
            width: image.width,
            height: image.height,
            ..ImageFeatures::default()
        };
    });
    scratch.make("all", "").ok();
    assert_eq!(scratch.json("run/predictions-test.json").as_array().unwrap().len(), 30);
}

#[test]
fn a_checkpoint_refuses_features_from_another_extractor() {
    let scratch = Scratch::with_sources();
    scratch.make("train", "").ok();
    rewrite(&scratch, "another detector", |_| {});
    scratch.make("shards", "").ok();
    let evaluate = |more: &[&str]| scratch.run("mcnoc", &[&["evaluate", "--out", "my out"], more].concat());
    evaluate(&[]).fails_with(&["shards/train", "make train"]);
    evaluate(&["--checkpoint", "my out/run/checkpoint.safetensors"])
        .fails_with(&["another detector", "the checkpoint"]);
}

#[test]
fn unusable_or_missing_features_name_the_image() {
    let scratch = Scratch::with_sources();
    rewrite(&scratch, "ours", |image| image.scores[0] = if image.image_id.0 == 77 { f32::NAN } else { 0.5 });
    scratch.make("all", "").fails_with(&["features.parquet, row 76, image 77", "NaN"]);
    assert!(!scratch.out("features").exists());

    rewrite(&scratch, "ours", |image| {
        image.scores[0] = 0.5;
        image.image_id.0 += i64::from(image.image_id.0 == 210);
    });
    scratch.make("all", "").fails_with(&["features.parquet", "no features for the images 210"]);
    assert!(!scratch.out("shards").exists());
}

#[test]
fn a_checked_table_is_taken_as_it_is_and_gives_the_same_shards() {
    let scratch = Scratch::with_sources();
    scratch.make("shards", "").ok();
    let bytes = |name: &str| std::fs::read(scratch.out(name)).unwrap();
    let files = ["features/part-00000.parquet", "shards/train/part-00001.parquet"];
    // A shard's provenance has the hash of its features' file, so only its rows can be the same.
    let rows = || format!("{:?}", scratch.rows::<mcnoc_schemas::table::Example>(files[1]));
    let first = (bytes(files[0]), rows());
    let stored = Reader::<ImageFeatures>::open(&scratch.out(files[0])).unwrap();
    let extractor = stored.metadata(EXTRACTOR_KEY);
    let mut writer = PartWriter::new(&scratch.path("sources"), "checked", usize::MAX, extractor).checked();
    stored.rows().for_each(|image| writer.push(image.unwrap()).unwrap());
    writer.finish().unwrap();
    scratch.set_source("coco_features", "checked");
    std::fs::remove_dir_all(scratch.out("")).unwrap();
    scratch.make("shards", "").ok();
    assert!(bytes(files[0]) == std::fs::read(scratch.path("sources/checked/part-00000.parquet")).unwrap());
    assert!(bytes(files[0]) != first.0 && rows() == first.1);
}

#[test]
fn features_of_every_shape_come_back_as_they_were_written() {
    let scratch = Scratch::with_sources();
    let path = scratch.path("sources/features.parquet");
    let mut written = Vec::new();
    rewrite(&scratch, "ours", |image| {
        let regions = [0, 1, 200][image.image_id.0 as usize % 3];
        let values = image.features.values.iter().cycle().take(regions * 131).copied().collect();
        image.features = FeatureMatrix { width: 131, values };
        written.push(image.features.values.clone());
    });
    let read = table::read::<ImageFeatures>(&path).unwrap();
    assert!(read.iter().map(|image| &image.features.values).eq(&written));
    assert!(read.iter().all(|image| image.features.values.is_empty() || image.features.width == 131));
}
