//! Runs a property on seeded inputs, or with `FUZZ_SECONDS` on ever new ones for that long.

use std::time::{Duration, Instant};

pub use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
pub use proptest::{collection, option, sample};

/// Panics with the smallest input on which `property` panics.
#[track_caller]
pub fn check<S: Strategy>(inputs: S, property: impl Fn(S::Value)) {
    let seconds = std::env::var("FUZZ_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
    let end = Instant::now() + Duration::from_secs(seconds.unwrap_or(0));
    for round in 1_u64.. {
        let config =
            Config { cases: 512, rng_seed: RngSeed::Fixed(round), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&inputs, |input| {
            property(input);
            Ok(())
        });
        if let Err(failure) = outcome {
            panic!("{failure}");
        } else if Instant::now() >= end {
            return println!("{}: {} inputs", std::thread::current().name().unwrap_or_default(), 512 * round);
        }
    }
}

/// Up to 40 of `pieces` and of any characters, in any order.
pub fn soup(pieces: &'static [&str]) -> impl Strategy<Value = String> {
    let piece =
        prop_oneof![6 => sample::select(pieces).prop_map(str::to_owned), 1 => any::<char>().prop_map(String::from)];
    collection::vec(piece, 0..40).prop_map(String::from_iter)
}

/// `sample` with a few runs of bytes replaced by others.
pub fn damaged(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), sample::select(sample.clone()), Just(0), Just(255)];
    let edit = (0..sample.len(), 0..4_usize, collection::vec(byte, 0..4), any::<bool>());
    collection::vec(edit, 1..4).prop_map(move |edits| {
        let mut bytes = sample.clone();
        for (start, removed, added, keeps_length) in edits {
            let end = start + if keeps_length { added.len() } else { removed };
            bytes.splice(start.min(bytes.len())..end.min(bytes.len()), added);
        }
        bytes
    })
}
