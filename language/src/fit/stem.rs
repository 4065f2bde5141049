//! Stems, by which the words of a phrase are matched with those of its scene graph.

const IRREGULAR: &str = "men:man women:woman children:child people:person feet:foot teeth:tooth leaves:leaf \
    shelves:shelf knives:knife mice:mouse geese:goose has:have had:have sat:sit stood:stand held:hold worn:wear \
    wore:wear hung:hang lying:lie made:make rode:ride";

/// A crude stem, which need only be the same for the forms of one word.
pub(super) fn stem(word: &str) -> String {
    let irregular = IRREGULAR.split(' ').find_map(|pair| pair.strip_prefix(word)?.strip_prefix(':'));
    let mut stem = irregular.unwrap_or(word).to_owned();
    let mut cut = |ending: &str, least_left: usize, added: &str| {
        let left = stem
            .strip_suffix(ending)
            .filter(|left| left.len() >= least_left && !(ending == "s" && left.ends_with('s')));
        left.map(|left| format!("{left}{added}")).map(|shorter| stem = shorter)
    };
    cut("ies", 2, "y");
    cut("ing", 3, "").or_else(|| cut("ed", 3, "")).or_else(|| cut("s", 2, ""));
    cut("e", 2, "");
    if stem.chars().rev().nth(1).is_some_and(|letter| stem.ends_with(letter)) {
        stem.pop();
    }
    stem
}
