use half::f16;

use super::*;
use crate::{Corners, ImageId, Layout};

fn example(id: i64, regions: usize) -> Example {
    let halves = |count: usize| (0..count).map(|n| f16::from_f32(n as f32 + id as f32)).collect();
    Example {
        image: ImageFeatures {
            image_id: ImageId(id),
            width: 8,
            height: 6,
            boxes: vec![Corners([0.0, 1.0, 2.0, 3.0]); regions],
            features: FeatureMatrix { width: if regions == 0 { 0 } else { 3 }, values: halves(3 * regions) },
            labels: (0..regions).map(|n| (n != 1).then(|| "cat".into())).collect(),
            image_feature: Embedding(halves(3)),
            ..ImageFeatures::default()
        },
        annotations: Annotations {
            captions: vec![format!("image {id}")],
            label_from_box: vec![true; regions],
            ..Annotations::default()
        },
    }
}

#[test]
fn shards_round_trip_with_any_number_of_regions() {
    let dir = tempfile::tempdir().unwrap();
    let examples: Vec<Example> = (0..100).map(|id| example(id, id as usize % 4)).collect();
    let mut writer = PartWriter::new(dir.path(), "train", 70, Some("ours"));
    examples.iter().for_each(|example| writer.push(example.clone()).unwrap());
    assert_eq!(writer.finish().unwrap(), 100);

    let parts = Layout::tables(&dir.path().join("train")).unwrap();
    let first = Reader::<Example>::open(&parts[0]).unwrap();
    assert_eq!((parts.len(), first.row_count(), first.group_count()), (2, 70, 3));
    assert_eq!(first.metadata(EXTRACTOR_KEY), Some("ours"));
    assert_eq!(parts.iter().flat_map(|part| read::<Example>(part).unwrap()).collect::<Vec<_>>(), examples);
}

#[test]
fn empty_tables_and_nulls_round_trip() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write::<ManualEntry>(file.path(), []).unwrap();
    assert_eq!(read::<ManualEntry>(file.path()).unwrap(), []);
    let sentences = [None, Some(ImageId(7))].map(|image_id| Sentence { image_id, ..Sentence::default() });
    write(file.path(), sentences.clone()).unwrap();
    assert_eq!(read::<Sentence>(file.path()).unwrap(), sentences);
}

#[test]
fn another_table_a_newer_version_and_a_missing_column_are_refused() {
    struct Marked<const VERSION: u32>(Word);
    impl<const VERSION: u32> Columns for Marked<VERSION> {
        fn encode(rows: &[&Self]) -> Vec<(&'static str, ArrayRef, bool)> {
            Word::encode(&rows.iter().map(|row| &row.0).collect::<Vec<_>>())
        }
        fn decode(batch: &RecordBatch) -> Result<Vec<Self>, String> {
            Ok(Word::decode(batch)?.into_iter().map(Self).collect())
        }
    }
    impl<const VERSION: u32> Table for Marked<VERSION> {
        const NAME: &str = "manual";
        const VERSION: u32 = VERSION;
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal = || read::<ManualEntry>(file.path()).unwrap_err().to_string();
    assert!(refusal().contains("not a readable Parquet file"));
    write(file.path(), [Word::default()]).unwrap();
    assert!(refusal().contains("this is a vocabulary table"));
    write(file.path(), [Marked::<2>(Word::default())]).unwrap();
    assert!(refusal().contains("manual version 2 is newer"));
    write(file.path(), [Marked::<1>(Word::default())]).unwrap();
    assert!(refusal().contains("the column `subject` is missing"));
}

#[test]
fn inconsistent_features_are_described() {
    let problem = |damage: fn(&mut ImageFeatures)| {
        let mut image = example(1, 2).image;
        damage(&mut image);
        image.check().unwrap_err()
    };
    assert_eq!(problem(|image| image.scores = vec![0.5]), "it has 2 boxes, but 1 in `scores`");
    assert_eq!(problem(|image| image.logit_shift = vec![0.0; 2]), "it has 2 boxes, but 0 in `logit_scale`");
    assert_eq!(problem(|image| image.features.values[4] = f16::NAN), "`features` holds NaN or infinity");
}
