//! Tells whether two sets of features come from one extractor.

use serde_json::{Map, Value};

const WEIGHTS: &str = "weights";

/// Whether two values of [`EXTRACTOR_KEY`](super::EXTRACTOR_KEY) agree. The hash of the weights counts only where
/// both have one. The precision never counts, since a model reads either.
pub fn is_same_extractor(ours: &str, theirs: &str) -> bool {
    agree_but_for(&["precision"], ours, theirs)
}

/// Whether the regions of two extractors agree, whatever else either takes from a photo.
pub fn has_same_regions(ours: &str, theirs: &str) -> bool {
    agree_but_for(&["precision", "photo_tokens", "matcher"], ours, theirs)
}

fn agree_but_for(ignored: &[&str], ours: &str, theirs: &str) -> bool {
    let [Ok(mut our_keys), Ok(mut their_keys)] = [ours, theirs].map(serde_json::from_str::<Map<String, Value>>) else {
        return ours == theirs;
    };
    let weights = our_keys.remove(WEIGHTS).zip(their_keys.remove(WEIGHTS));
    [&mut our_keys, &mut their_keys].into_iter().for_each(|keys| keys.retain(|key, _| !ignored.contains(&&**key)));
    our_keys == their_keys && weights.is_none_or(|(ours, theirs)| ours == theirs)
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
