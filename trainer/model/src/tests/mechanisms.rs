//! Which parts of a model each decoding method reads, and what the open world may know.

use mcnoc_schemas::config::Method;

use super::*;
use crate::Protocol;

const METHODS: [&str; 5] = ["plain", "constrained", "replace", "reconstruct", "copy"];

fn scenes() -> Vec<Example> {
    let objects: [&[&str]; 4] =
        [&["zebra", "tree", "tree"], &["zebra", "bed"], &["dog", "zebra", "bed", "tree"], &["zebra", "cat"]];
    (8..).zip(objects).map(|(id, objects)| example(id, objects, &[])).collect()
}

/// The methods whose captions change when the weights whose names start with `part` are spoiled.
fn readers_of(part: &str, model: &Model, decoding: &str) -> Vec<&'static str> {
    let mut spoiled = model.clone();
    for (_, array) in spoiled.weights.iter_mut().filter(|(name, _)| name.starts_with(part)) {
        array.values.iter_mut().enumerate().for_each(|(n, value)| *value = -3.0 * *value + (1.7 * n as f32).sin());
    }
    let changes = |method: &&str| {
        let setup = Setup::new(&format!("model.copy_share=0.5 decode.method={method} decode.positions=1 {decoding}"));
        let [before, after] = [model, &spoiled].map(|model| {
            Vec::from_iter(setup.caption(model, &scenes(), 0.0).into_iter().map(|(captioned, _)| captioned.caption))
        });
        before != after
    };
    METHODS.into_iter().filter(changes).collect()
}

#[test]
fn only_copy_is_cued_and_only_replace_and_reconstruct_read_the_position_attention() {
    let (model, _) = Setup::new("model.copy_share=0.5").fit(150);
    for decoding in ["decode.samples=0", "decode.samples=32"] {
        assert_eq!(readers_of("template.from_cue", &model, decoding), ["copy"], "{decoding}");
        assert_eq!(readers_of("reasoning.position", &model, decoding), ["replace", "reconstruct"], "{decoding}");
    }
}

#[test]
fn a_method_that_a_model_was_not_trained_for_is_an_error() {
    let mut setup = Setup::new("decode.method=copy");
    let decoder = Decoder::new(&setup.untrained(), &OpenDevice::CPU);
    let refused = decoder.caption(&[&scenes()[0].image], &setup.config.reason, &setup.config.decode, 0.0);
    assert!(refused.unwrap_err().to_string().contains("without the copy mechanism"));

    let can_do = |spec: &ModelSpec| {
        [Method::Constrained, Method::Replace, Method::Reconstruct].map(|method| spec.check_method(method).is_ok())
    };
    assert_eq!(can_do(&setup.spec), [true; 3]);
    setup.spec.roles.masked.clear();
    assert_eq!(can_do(&setup.spec), [true, false, false]);
}

#[test]
fn the_open_world_is_the_same_whatever_is_held_out() {
    let setup = Setup::new("reason.objects=unseen");
    // A kind of zebra, which a model that knew the test would call a zebra.
    let mut tables = tables();
    let foal =
        Class { name: "foal".into(), spoken: vec!["foal".into()], parent: Some("zebra".into()), ..Class::default() };
    tables.classes.push(foal);
    tables.class_vectors.push(vector("zebra").iter().map(|value| 1.1 * value).collect());
    tables.stats.mentions.push(0);
    let chosen = |held_out: &[&str]| {
        let held_out_objects = held_out.iter().map(|&name| name.into()).collect();
        let protocol = Protocol { held_out_objects, ..setup.spec.protocol.clone() };
        let spec = ModelSpec::new(setup.spec.architecture.clone(), protocol, tables.clone()).unwrap();
        let decoder = Decoder::new(&Model::untrained(spec, 0), &OpenDevice::CPU);
        let object = decoder.reason(&[&scenes()[0].image], &setup.config.reason).unwrap().remove(0).objects.remove(0);
        (object.name, object.score)
    };
    assert_eq!(chosen(&["zebra"]), chosen(&[]));
}
