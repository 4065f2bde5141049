use mcnoc_schemas::Layout;
use mcnoc_tests::{Ran, Running, Scratch};
use serde_json::Value;

fn ready() -> Scratch {
    let scratch = Scratch::default();
    scratch.make("shards", "").ok();
    scratch.make("manual", "").ok();
    scratch
}

fn losses(scratch: &Scratch) -> Vec<Value> {
    scratch.text(Layout::LOSSES).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

const TRAIN: [&str; 3] = ["train", "--device", "cpu"];

#[test]
fn a_signal_saves_the_state_and_training_goes_on_to_the_same_bytes() {
    let settings = "train.steps=600 train.joint=true train.critic_epochs=1";
    let whole = ready();
    let stopped = ready();
    Ran::of(&mut whole.mcnoc(&TRAIN, settings)).ok();
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let mut training = Running::start(&mut stopped.mcnoc(&TRAIN, settings));
        training.until(" left");
        training.signal(signal);
        let (ended, said) = training.finish();
        assert!(ended == Some(code) && said.contains("after saving the state"), "{ended:?}: {said}");
    }
    assert!(Ran::of(&mut stopped.mcnoc(&TRAIN, settings)).ok().stderr.contains("going on from step"));
    assert!(whole.outputs() == stopped.outputs());
}

#[test]
fn a_damaged_state_gives_way_to_the_one_before() {
    let settings = "train.steps=600 train.joint=true accumulation.parts=2";
    let whole = ready();
    let stopped = ready();
    Ran::of(&mut whole.mcnoc(&TRAIN, settings)).ok();
    for _ in 0..2 {
        let mut training = Running::start(&mut stopped.mcnoc(&TRAIN, settings));
        training.until(" left");
        training.signal("TERM");
        training.finish();
    }
    let mut saved = stopped.out(Layout::STATE).join("saved").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let previous = saved.find(|path| path.extension().is_some_and(|ending| ending == "previous")).unwrap();
    std::fs::write(previous.with_extension(""), "cut short").unwrap();
    let said = Ran::of(&mut stopped.mcnoc(&TRAIN, settings)).ok().stderr;
    assert!(said.contains("is damaged") && said.contains("going on from step"), "{said}");
    assert!(whole.outputs() == stopped.outputs() && !previous.exists());
}

#[test]
fn an_edited_manual_is_taken_up_only_when_asked_for() {
    for follows in [true, false] {
        let settings =
            format!("train.steps=600 train.joint=true train.checkpoint_steps=20 train.follow_manual={follows}");
        let scratch = ready();
        let mut training = Running::start(&mut scratch.mcnoc(&TRAIN, &settings));
        training.until(" left");
        training.signal("STOP");
        Ran::of(&mut scratch.mcnoc(&["manual", "add", "a zebra sleeps on a couch"], &settings)).ok();
        training.signal("CONT");
        let (code, said) = training.finish();
        assert_eq!((code, said.contains("took up a manual")), (Some(0), follows), "{said}");
        assert_eq!(scratch.json("manifests/train.json")["counts"]["kept"]["changes of manual"] == 1, follows);
        assert_eq!(Ran::of(&mut scratch.mcnoc(&TRAIN, &settings)).ok().stderr.contains("up to date"), follows);
    }
}

#[test]
fn training_stops_early_when_val_no_longer_gains() {
    let scratch = ready();
    scratch.make("train", "train.steps=0 train.epochs=300 train.critic_epochs=0 train.patience=2").ok();
    let val = Vec::from_iter(losses(&scratch).iter().filter_map(|line| line["val"].as_f64()));
    let best = (0..val.len()).min_by(|&a, &b| val[a].total_cmp(&val[b])).unwrap();
    assert!(val.len() < 300 && val.len() == best + 3, "{val:?}");
}

#[test]
fn fine_tuning_starts_from_the_checkpoint() {
    let first = ready();
    let second = Scratch::default();
    first.make("train", "train.steps=150").ok();
    let from =
        format!("demo.train_images=160 model.hidden=8 train.init_from='{}'", first.out(Layout::CHECKPOINT).display());
    second.make("all", &from).ok();
    let [fresh, tuned] = [&first, &second].map(|scratch| losses(scratch)[0]["template"].as_f64().unwrap());
    assert!(tuned < fresh / 2.0, "{tuned} against {fresh}");
    second.make("all", &format!("{from} dataset.held_out=[horse]")).fails_with(&["`horse`, which is now held out"]);
}

#[test]
fn evaluate_takes_another_manual_without_training() {
    let scratch = Scratch::default();
    scratch.make("all", "train.steps=40").ok();
    let count =
        |folder: &str, text: &str| scratch.text(&format!("{folder}/run/explanations-test.jsonl")).matches(text).count();
    assert!(count(".", "\"triplet\"") > 0);
    scratch.write("other.csv", "subject,relation,object\nzebra,dream of,pizza\n");
    let words = ["evaluate", "--device", "cpu", "--manual", "other.csv", "--output", "my out/other"];
    let ran = Ran::of(&mut scratch.mcnoc(&words, "train.steps=40")).ok();
    assert!(ran.stderr.contains("`dream of` as `near`"), "{}", ran.stderr);
    assert_eq!(count("other", "\"triplet\""), count("other", "dream of"));
}

#[test]
fn the_literal_w_is_neither_calibrated_nor_given_learned_mentions() {
    let scratch = Scratch::default();
    let checkpoint = |settings: &str| {
        scratch.make("train", settings).ok();
        std::fs::read(scratch.out("run/checkpoint.safetensors")).unwrap()
    };
    let off = "objects.calibrate=false objects.learn_mentions=false";
    assert!(checkpoint("") != checkpoint(off));
    assert!(checkpoint("model.class_weights=literal") == checkpoint(&format!("model.class_weights=literal {off}")));
}
