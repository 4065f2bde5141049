use mcnoc_tests::{Ran, Scratch, TINY};

/// The stages that did some work, in order.
fn rebuilt(ran: &Ran) -> Vec<&str> {
    let lines = ran.stderr.lines().filter(|line| !line.starts_with(' ') && !line.ends_with("up to date"));
    let mut stages: Vec<&str> = lines.filter_map(|line| line.split([':', '/']).next()).collect();
    stages.dedup();
    stages.retain(|&stage| stage != "evaluate");
    stages
}

#[test]
fn a_changed_setting_rebuilds_exactly_what_depends_on_it() {
    let scratch = Scratch::default();
    scratch.make("all", "").ok();
    let first = scratch.outputs();
    assert_eq!(rebuilt(&scratch.make("all", "").ok()), [""; 0]);
    assert_eq!(rebuilt(&scratch.make("all", "decode.beam=1").ok()), ["evaluate-test", "report"]);
    assert_eq!(
        rebuilt(&scratch.make("all", "train.seed=1").ok()),
        ["template", "train", "calibrate", "evaluate-test", "report"]
    );
    scratch.make("all", "").ok();
    let smaller = scratch.make("all", "manual.fraction=0.5").ok();
    assert_eq!(rebuilt(&smaller), ["manual", "train", "calibrate", "evaluate-test", "report"]);

    std::fs::remove_file(scratch.out("shards/val/part-00000.parquet")).unwrap();
    assert!(rebuilt(&scratch.make("all", "").ok()).contains(&"shards"));
    assert!(scratch.outputs() == first, "the first settings give the first bytes again");
}

#[test]
fn threads_and_parallel_make_do_not_change_a_byte() {
    let [one, many] = ["1", "4"].map(|threads| {
        let scratch = Scratch::default();
        let mut make = scratch.make_command(&["-j", threads, &format!("SET={TINY}")]);
        Ran::of(make.env("RAYON_NUM_THREADS", threads).env("POLARS_MAX_THREADS", threads)).ok();
        scratch.outputs()
    });
    assert!(one.len() > 20 && one.keys().eq(many.keys()));
    one.iter().for_each(|(name, bytes)| assert!(*bytes == many[name], "{} differs", name.display()));
}

#[test]
fn workers_with_shares_make_what_one_worker_makes() {
    let whole = Scratch::default();
    let shared = Scratch::default();
    whole.make("manual", "").ok();
    shared.make("classes", "").ok();
    shared.make("corpus", "").ok();
    let stage = |words: &[&str]| shared.run("mcnoc", &[words, &["--out", "my out", "--set", TINY]].concat());
    stage(&["triplets", "--shard", "1/2"]).ok();
    stage(&["manual"]).fails_with(&["part-00000.parquet", "make triplets"]);
    stage(&["triplets", "--shard", "0/2"]).ok();
    stage(&["manual"]).ok();
    assert!(whole.outputs() == shared.outputs());
}

#[test]
fn the_last_worker_puts_the_shards_together_as_one_worker_would() {
    let whole = Scratch::default();
    let shared = Scratch::default();
    whole.make("shards", "").ok();
    shared.make("features", "").ok();
    for share in ["2/3", "0/3", "1/3"] {
        assert!(!shared.out("shards").exists());
        Ran::of(&mut shared.mcnoc(&["shards", "--shard", share], "")).ok();
    }
    assert!(whole.outputs() == shared.outputs());
}
