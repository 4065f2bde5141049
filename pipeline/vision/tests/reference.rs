//! Tiny random models against what transformers computes with them. The scripts in `fixtures` made both.

use std::path::PathBuf;

use mcnoc_compute::OpenDevice;
use mcnoc_nets::dinov2::Dinov2;
use mcnoc_nets::owlvit::{NameEncoder, OwlVitFiles};
use mcnoc_nets::siglip::Siglip;
use mcnoc_schemas::config::FeatureSettings;
use mcnoc_schemas::io::json;
use mcnoc_schemas::{Config, ImageId};
use mcnoc_vision::{Photo, PhotoError, Queries, RegionExtractor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

#[derive(Deserialize)]
struct Expected {
    names: Vec<String>,
    vectors: Vec<Vec<f32>>,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    side: usize,
    boxes: Vec<f32>,
    features: Vec<f32>,
    scores: Vec<f32>,
    labels: Vec<Option<String>>,
}

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", name].iter().collect()
}

fn photo(name: &str) -> Photo {
    Photo::decode(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

fn model() -> (OwlVitFiles, Expected) {
    (
        OwlVitFiles::in_folder(&fixture("tiny-owlvit"), "tiny").unwrap(),
        json::read(&fixture("expected.json"), "").unwrap(),
    )
}

#[track_caller]
fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    let worst = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!(ours.len() == theirs.len() && worst < tolerance, "off by {worst}");
}

#[test]
fn the_text_tower_matches_transformers() {
    let (files, expected) = model();
    let tower = NameEncoder::load(&files, &OpenDevice::CPU).unwrap();
    assert_close(&tower.vectors(&expected.names).concat(), &expected.vectors.concat(), 1e-4);
    assert_eq!(tower.vectors(&["a name far longer than the model can read".into()])[0].len(), 12);
}

#[test]
fn the_image_tower_and_its_heads_match_transformers_on_smaller_and_larger_grids() {
    let (files, Expected { names, vectors, cases }) = model();
    for case in cases {
        let settings =
            FeatureSettings { side: case.side, regions: 99, nms_iou: 1.0, ..Config::defaults().unwrap().features };
        let names = Queries { names: names.clone(), vectors: vectors.clone() };
        let extractor = RegionExtractor::load(&files, &settings, names, &OpenDevice::CPU).unwrap();
        let ours = extractor.regions(ImageId(0), &photo("noise.png"));
        // At the photo's own size nothing is resampled. Otherwise Pillow rounds between its two passes.
        let tolerance = if case.side == 24 { 5e-4 } else { 1e-2 };
        assert_close(&ours.scores, &case.scores, tolerance);
        for (region, feature) in case.features.chunks(12).enumerate() {
            let distance =
                |row: &[half::f16]| row.iter().zip(feature).map(|(a, b)| (a.to_f32() - b).abs()).fold(0.0, f32::max);
            let (same, row) =
                ours.features.rows().enumerate().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).unwrap();
            assert!(distance(row) < tolerance, "side {}: off by {}", case.side, distance(row));
            assert_close(&ours.boxes[same].0, &case.boxes[4 * region..][..4], 24.0 * tolerance);
            assert_eq!(ours.labels[same], case.labels[region]);
        }
    }
}

#[test]
fn the_matcher_gives_the_logits_of_transformers_and_refuses_another_kind_of_model() {
    #[derive(Deserialize)]
    struct Matched {
        texts: Vec<String>,
        vectors: Vec<f32>,
        logits: Vec<f32>,
    }
    let expected: Matched = json::read(&fixture("expected-siglip.json"), "").unwrap();
    let matcher = Siglip::load(&fixture("tiny-siglip"), &OpenDevice::CPU).unwrap();
    let vectors = matcher.text_vectors(&expected.texts);
    assert_close(&vectors.concat(), &expected.vectors, 1e-4);
    let photo = matcher.photo_vector(&photo("noise.png"));
    let logits = Vec::from_iter(vectors.iter().map(|text| text.iter().zip(&photo).map(|(a, b)| a * b).sum::<f32>()));
    assert_close(&logits, &expected.logits, 2e-3);

    let message = Siglip::load(&fixture("tiny-owlvit"), &OpenDevice::CPU).err().unwrap().to_string();
    assert!(message.contains("config.json") && message.contains("`owlvit`"), "{message}");
}

#[test]
fn odd_photos_look_as_they_do_to_a_person() {
    let colours = [[255, 0, 0], [0, 0, 255]];
    let greys = [[76; 3], [29; 3]];
    for (name, size, expected) in [
        ("turned.jpg", (48, 32), colours),
        ("cmyk.jpg", (48, 32), colours),
        ("progressive.jpg", (48, 32), colours),
        ("palette.png", (48, 32), colours),
        ("lossy.webp", (48, 32), colours),
        ("tiny.png", (2, 1), colours),
        ("grey.jpg", (48, 32), greys),
        ("grey16.png", (48, 32), greys),
        ("alpha.png", (48, 32), [[255, 0, 0], [255; 3]]),
    ] {
        let photo = photo(&format!("photos/{name}"));
        let ends = [0, size.0 - 1].map(|x| photo.pixel(x, 0).unwrap());
        let is_near = ends.concat().into_iter().zip(expected.concat()).all(|(a, b): (u8, u8)| a.abs_diff(b) < 12);
        assert!(photo.size() == size && is_near, "{name}: {:?}, {ends:?}", photo.size());
    }
}

#[test]
fn a_photo_that_is_cut_short_is_refused_at_every_length() {
    for name in ["turned.jpg", "palette.png", "lossy.webp"] {
        let bytes = std::fs::read(fixture(&format!("photos/{name}"))).unwrap();
        assert!((0..bytes.len() - 30).all(|length| Photo::decode(&bytes[..length]).is_err()), "{name}");
    }
    assert!(matches!(Photo::decode(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"), Err(PhotoError::Unknown)));
}

#[test]
fn gif_bmp_and_tiff_are_read_and_a_sliver_is_refused_by_its_header() {
    let encoded = |width: u32, format| {
        let mut bytes = std::io::Cursor::new(Vec::new());
        image::RgbImage::from_fn(width, 1, |x, _| image::Rgb([if x == 0 { 255 } else { 0 }, 0, 0]))
            .write_to(&mut bytes, format)
            .unwrap();
        Photo::decode(bytes.get_ref())
    };
    for format in [image::ImageFormat::Gif, image::ImageFormat::Bmp, image::ImageFormat::Tiff] {
        let photo = encoded(2, format).unwrap();
        assert_eq!([photo.pixel(0, 0), photo.pixel(1, 0)], [Some([255, 0, 0]), Some([0; 3])]);
    }
    assert!(matches!(encoded(70_000, image::ImageFormat::Png), Err(PhotoError::Size(70_000, 1))));
}

#[test]
fn damaged_weights_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["config.json", "vocab.json", "merges.txt", "model.safetensors"] {
        let bytes = std::fs::read(fixture(&format!("tiny-owlvit/{name}"))).unwrap();
        std::fs::write(folder.path().join(name), &bytes[..bytes.len() - if name.ends_with("tensors") { 9 } else { 0 }])
            .unwrap();
    }
    let files = OwlVitFiles::in_folder(folder.path(), "tiny").unwrap();
    let message = NameEncoder::load(&files, &OpenDevice::CPU).err().unwrap().to_string();
    assert!(message.contains("model.safetensors") && message.contains("cut short"), "{message}");
}

#[test]
fn weights_in_half_precision_give_nearly_the_same_vectors_and_other_types_are_refused() {
    let (_, expected) = model();
    let bytes = std::fs::read(fixture("tiny-owlvit/model.safetensors")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for name in ["config.json", "vocab.json", "merges.txt"] {
        std::fs::copy(fixture(&format!("tiny-owlvit/{name}")), folder.path().join(name)).unwrap();
    }
    let vectors = |dtype: Dtype, convert: fn(f32) -> [u8; 2]| {
        let converted =
            Vec::from_iter(SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(|(name, view)| {
                let values = view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
                (name, view.shape().to_vec(), Vec::from_iter(values.flat_map(convert)))
            }));
        let views =
            converted.iter().map(|(name, shape, data)| (name, TensorView::new(dtype, shape.clone(), data).unwrap()));
        std::fs::write(folder.path().join("model.safetensors"), safetensors::serialize(views, None).unwrap()).unwrap();
        let files = OwlVitFiles::in_folder(folder.path(), "tiny").unwrap();
        NameEncoder::load(&files, &OpenDevice::CPU).map(|encoder| encoder.vectors(&expected.names).concat())
    };
    let float16 = vectors(Dtype::F16, |value| half::f16::from_f32(value).to_le_bytes());
    assert_close(&float16.unwrap(), &expected.vectors.concat(), 5e-3);
    let bfloat16 = vectors(Dtype::BF16, |value| half::bf16::from_f32(value).to_le_bytes());
    assert_close(&bfloat16.unwrap(), &expected.vectors.concat(), 5e-2);
    assert!(vectors(Dtype::I16, |_| [0; 2]).unwrap_err().to_string().contains("is I16, and not F32, F16 or BF16"));
}

#[test]
fn the_example_encoder_gives_the_class_token_of_transformers_and_refuses_another_model() {
    let expected: Vec<f32> = json::read(&fixture("expected-dinov2.json"), "").unwrap();
    let encoder = Dinov2::load(&fixture("tiny-dinov2"), &OpenDevice::CPU).unwrap();
    // Pillow rounds some resampled pixels the other way.
    assert_close(&encoder.vector(&photo("noise.png")), &expected, 2e-3);
    let refused = Dinov2::load(&fixture("tiny-siglip"), &OpenDevice::CPU).err().unwrap();
    assert!(refused.to_string().contains("of the type `siglip`"), "{refused}");
}

#[test]
fn a_text_ends_and_is_padded_as_the_models_own_tokeniser_says() {
    let texts = ["a photo of a cat".to_owned()];
    let tokeniser = std::fs::read_to_string(fixture("tiny-siglip/tokenizer.json")).unwrap();
    let vector_with = |tokeniser: &str| {
        let folder = tempfile::tempdir().unwrap();
        for file in Siglip::FILES {
            std::fs::copy(fixture("tiny-siglip").join(file), folder.path().join(file)).unwrap();
        }
        std::fs::write(folder.path().join("tokenizer.json"), tokeniser).unwrap();
        Siglip::load(folder.path(), &OpenDevice::CPU).unwrap().text_vectors(&texts)
    };
    let usual = vector_with(&tokeniser);
    // As in SigLIP 2, the end has another name, and `</s>` is an ordinary piece.
    let renamed = tokeniser.replace("</s>", "<eos>").replace(r#"["z","#, r#"["</s>","#);
    assert_eq!(vector_with(&renamed), usual);
    let padding =
        r#""padding":{"strategy":{"Fixed":20},"direction":"Right","pad_id":0,"pad_type_id":0,"pad_token":"<pad>"}"#;
    assert_ne!(vector_with(&renamed.replace(r#""padding":null"#, padding)), usual);
}

#[test]
fn a_tiff_of_a_kind_that_is_not_read_is_called_so() {
    use tiff::encoder::{TiffEncoder, colortype};
    use tiff::tags::{ExtraSamples, Tag};

    type Encoder<'a> = TiffEncoder<&'a mut std::io::Cursor<Vec<u8>>>;
    let decoded = |write: &dyn Fn(&mut Encoder<'_>)| {
        let mut file = std::io::Cursor::default();
        write(&mut TiffEncoder::new(&mut file).unwrap());
        Photo::decode(file.get_ref()).map(|photo| photo.pixel(0, 0).unwrap()).map_err(|error| error.to_string())
    };
    assert_eq!(decoded(&|file| file.write_image::<colortype::Gray16>(1, 1, &[200]).unwrap()), Ok([200; 3]));
    let floats = decoded(&|file| file.write_image::<colortype::Gray32Float>(1, 1, &[0.5]).unwrap());
    let four_bands = decoded(&|file| {
        let mut image = file.new_image::<colortype::RGBA8>(1, 1).unwrap();
        image.encoder().write_tag(Tag::ExtraSamples, ExtraSamples::Unspecified.to_u16()).unwrap();
        image.write_data(&[1, 2, 3, 4]).unwrap();
    });
    let wide = decoded(&|file| file.write_image::<colortype::Gray32>(1, 1, &[5]).unwrap());
    for refused in [floats, four_bands, wide] {
        assert!(
            refused.as_ref().is_err_and(|message| message.contains("this kind of TIFF is not read")),
            "{refused:?}"
        );
    }
}
