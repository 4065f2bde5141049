//! Tells whether two sets of features come from one extractor.

use serde_json::{Map, Value};

const WEIGHTS: &str = "weights";

/// Whether two values of [`EXTRACTOR_KEY`](super::EXTRACTOR_KEY) agree. The hash of the weights counts only where
/// both have one.
pub fn is_same_extractor(ours: &str, theirs: &str) -> bool {
    let [Ok(mut our_keys), Ok(mut other)] = [ours, theirs].map(serde_json::from_str::<Map<String, Value>>) else {
        return ours == theirs;
    };
    let weights = our_keys.remove(WEIGHTS).zip(other.remove(WEIGHTS));
    our_keys == other && weights.is_none_or(|(our_keys, other)| our_keys == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_count_where_both_have_them() {
        let [old, first, second] =
            [r#"{"side": 8}"#, r#"{"side": 8, "weights": "a"}"#, r#"{"side": 8, "weights": "b"}"#];
        assert!(is_same_extractor(old, first) && is_same_extractor(second, old) && is_same_extractor("own", "own"));
        assert!(!is_same_extractor(first, second) && !is_same_extractor(first, r#"{"side": 9}"#));
    }
}
