//! Checkpoints: what they keep, and what they refuse.

use std::path::Path;

use super::*;
use crate::{Checkpoint, Storage};

fn bytes_of(model: Model) -> Vec<u8> {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    Checkpoint::from(model).write(&path, Storage::Float32).unwrap();
    std::fs::read(path).unwrap()
}

fn refusal(bytes: &[u8]) -> String {
    Checkpoint::from_bytes(Path::new("model"), bytes, |_| unreachable!()).err().unwrap().to_string()
}

#[test]
fn a_checkpoint_holds_the_whole_model() {
    let setup = Setup::new("train.dropout=0.2");
    let (model, _) = setup.fit(20);
    let bytes = bytes_of(model.clone());
    let restored = Checkpoint::from_bytes(Path::new("model"), &bytes, |_| unreachable!()).unwrap().model;
    let parts =
        |spec: &ModelSpec| (spec.architecture.clone(), spec.protocol.clone(), spec.tables(), spec.masked().to_vec());
    assert_eq!(parts(&restored.spec), parts(&model.spec));
    let beliefs = |model| setup.caption(model, &training(), 0.0).remove(2).1.after;
    assert_eq!(beliefs(&restored), beliefs(&model));
    assert!(bytes == bytes_of(restored));
}

#[test]
fn the_header_has_no_setting_and_does_not_grow_with_the_manual() {
    let header = |copies: usize| {
        let spec = Setup::new("").spec;
        let spec = spec.with_manual(vec![spec.manual().to_vec(); copies].concat()).unwrap();
        let (_, metadata) = safetensors::SafeTensors::read_metadata(&bytes_of(Model::untrained(spec, 0))).unwrap();
        metadata.metadata().as_ref().unwrap()["mcnoc"].clone()
    };
    assert_eq!(header(1), header(1000));
    assert!(!header(1).contains("learning_rate"));
}

#[test]
fn a_cut_file_and_a_newer_version_are_refused() {
    let mut bytes = bytes_of(Setup::new("").untrained());
    assert!(refusal(&bytes[..bytes.len() - 4]).contains("not a whole mcnoc checkpoint"));
    let version = br#"format_version\":3"#;
    let at = bytes.windows(version.len()).position(|window| window == version).unwrap();
    bytes[at + version.len() - 1] = b'9';
    assert!(refusal(&bytes).contains("checkpoint version 9 is newer"));
}

#[test]
fn each_tensor_that_is_missing_or_of_another_shape_is_named() {
    let mut model = Setup::new("").untrained();
    model.weights.remove("template.key.bias").unwrap();
    model.weights.get_mut("template.query.weight").unwrap().shape.reverse();
    let refusal = refusal(&bytes_of(model));
    assert!(refusal.contains("there is no tensor `template.key.bias`"), "{refusal}");
    assert!(refusal.contains("`template.query.weight` has the shape [8, 24], and needs [24, 8]"), "{refusal}");
}

#[test]
fn weights_of_another_width_are_not_transferred() {
    let error = Setup::new("").untrained().transferred(Setup::new("model.attention=9").spec, 0).err().unwrap();
    assert!(error.to_string().contains("`template.score.weight` has the shape [8, 1], and needs [9, 1]"), "{error}");
}
