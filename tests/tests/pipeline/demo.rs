use mcnoc_tests::{Ran, Scratch};

#[test]
fn the_demo_explains_itself_and_its_true_manual_beats_an_empty_and_a_shuffled_one() {
    let scratch = Scratch::default();
    let run = |control: &str| {
        let ran = Ran::of(&mut scratch.make_command(&[&format!("SET=manual.control={control}")])).ok();
        let metrics = scratch.json("run/metrics-test.json");
        assert_eq!(metrics["synthetic"], true);
        let score = |pointer| metrics.pointer(pointer).unwrap().as_f64().unwrap();
        (ran.stdout, [score("/held_out_f1/mean"), score("/region_accuracy/held_out/after_reasoning")])
    };

    let (printed, true_manual) = run("none");
    for expected in ["template", "triplet     ⟨", "synthetic", "my out/run/predictions-test.json"] {
        assert!(printed.contains(expected), "no `{expected}` in {printed}");
    }
    assert!(!printed.contains("CIDEr"), "the demo's scores are not results");
    assert!(true_manual.iter().all(|&score| score > 90.0), "{true_manual:?}");

    for control in ["empty", "shuffled"] {
        let (_, scores) = run(control);
        assert!((0..2).all(|n| true_manual[n] > scores[n] + 15.0), "{control}: {scores:?} against {true_manual:?}");
    }
}
