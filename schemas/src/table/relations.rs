//! Which relations mean nearly the same.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The text of the groups.
pub const GROUPS: &str = include_str!("../../../data/relations.toml");
/// These say only that two things are together.
const VAGUE: [&str; 2] = ["near", "with"];

/// Each group, with its usual relation first.
static PARSED: LazyLock<Vec<Vec<String>>> = LazyLock::new(|| {
    let groups: BTreeMap<String, Vec<String>> = toml::from_str(GROUPS).expect("the file is built in");
    groups.into_iter().map(|(usual, others)| [vec![usual], others].concat()).collect()
});

fn group(relation: &str) -> &'static [String] {
    PARSED.iter().find(|group| group.iter().any(|member| member == relation)).map_or(&[], Vec::as_slice)
}

/// The usual relation of its group. After a verb its preposition is folded, so "sit beside" is "sit near".
pub fn folded(relation: &str) -> String {
    let with_verb = || {
        let (verb, preposition) = relation.split_once(' ')?;
        Some(format!("{verb} {}", group(preposition).first()?))
    };
    group(relation).first().cloned().or_else(with_verb).unwrap_or_else(|| relation.to_owned())
}

/// The one of `known` that is nearest to `relation`: a near-synonym of it, or else of its preposition, or else of its
/// verb, or else a vague one. Where two boxes lie depends more on the preposition than on the verb.
pub fn nearest<'a>(relation: &str, known: &[&'a str]) -> Option<&'a str> {
    let (verb, preposition) = relation.split_once(' ').unwrap_or((relation, ""));
    let alike = |words: &str| {
        let words = folded(words);
        known
            .iter()
            .copied()
            .find(|&other| other == words)
            .or_else(|| known.iter().copied().find(|other| folded(other) == words))
    };
    [relation, preposition, verb].into_iter().chain(VAGUE).find_map(alike)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_synonyms_fold_with_or_without_a_verb() {
        let relations = ["next to", "sit beside", "stand on top of", "tow", "fly over", "ride"];
        assert_eq!(relations.map(folded), ["near", "sit near", "stand on", "pull", "fly above", "ride"]);
    }

    #[test]
    fn the_nearest_is_a_synonym_then_the_preposition_then_the_verb_then_a_vague_one() {
        let known = ["above", "beside", "on", "pull", "ride"];
        let found = ["tow", "fly over", "ride without", "charge"].map(|relation| nearest(relation, &known));
        assert_eq!(found, ["pull", "above", "ride", "beside"].map(Some));
        assert_eq!(nearest("charge", &["on"]), None);
    }

    #[test]
    fn no_relation_is_in_two_groups() {
        assert!(PARSED.iter().all(|family| family.iter().all(|member| group(member) == family)));
    }
}
