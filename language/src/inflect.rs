//! Plurals and articles.

/// Singular and plural, matched as the whole last word.
const IRREGULAR: &[(&str, &str)] = &[
    ("cactus", "cacti"),
    ("child", "children"),
    ("die", "dice"),
    ("foot", "feet"),
    ("goose", "geese"),
    ("mango", "mangoes"),
    ("mouse", "mice"),
    ("ox", "oxen"),
    ("person", "people"),
    ("potato", "potatoes"),
    ("tomato", "tomatoes"),
    ("tooth", "teeth"),
];
/// Endings that change, in compounds such as "bookshelf" too.
const IRREGULAR_ENDINGS: &[(&str, &str)] = &[
    ("alf", "alves"),
    ("elf", "elves"),
    ("ife", "ives"),
    ("leaf", "leaves"),
    ("loaf", "loaves"),
    ("scarf", "scarves"),
    ("wolf", "wolves"),
];
const SAME_IN_THE_PLURAL: &[&str] = &["bison", "cattle", "deer", "dice", "moose", "sheep", "shrimp"];

pub(crate) fn is_vowel(c: char) -> bool {
    "aeiou".contains(c)
}

/// The plural of a lower-case name. One that is plural already, such as "scissors", stays.
pub fn plural(name: &str) -> String {
    if let Some((head, rest)) = name.split_once(" of ") {
        return format!("{} of {rest}", plural(head));
    }
    let (before, word) = name.split_at(name.rfind(' ').map_or(0, |space| space + 1));
    let changed_ending = |&(one, many): &(&str, &str)| Some(format!("{}{many}", word.strip_suffix(one)?));
    let ends = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    let word = if let Some((_, many)) = IRREGULAR.iter().find(|(one, _)| *one == word) {
        (*many).to_owned()
    } else if SAME_IN_THE_PLURAL.contains(&word) || ends(&["fish", "craft"]) {
        word.to_owned()
    } else if let Some(word) = IRREGULAR_ENDINGS.iter().find_map(changed_ending) {
        word
    } else if let Some(stem) = word.strip_suffix("man").filter(|_| !ends(&["human", "ottoman"])) {
        format!("{stem}men")
    } else if ends(&["ss", "us", "x", "z", "ch", "sh"]) {
        format!("{word}es")
    } else if word.ends_with('s') {
        word.to_owned()
    } else if let Some(stem) = word.strip_suffix('y').filter(|stem| !stem.ends_with(is_vowel)) {
        format!("{stem}ies")
    } else {
        format!("{word}s")
    };
    format!("{before}{word}")
}

/// `name` without any "a", "an" or "the" before it.
pub fn without_article(name: &str) -> &str {
    ["a ", "an ", "the "].iter().find_map(|article| name.strip_prefix(article)).unwrap_or(name)
}

/// "a" or "an", by the sound that `name` starts with.
pub fn article(name: &str) -> &'static str {
    let starts = |beginnings: &[&str]| beginnings.iter().any(|beginning| name.starts_with(beginning));
    let consonant_sound = starts(&["uni", "use", "usu", "ute", "uku", "uri", "ufo", "usb", "eu", "ewe", "one"]);
    let vowel_sound = starts(&["hour", "heir", "honest", "hono", "x-", "xbox", "suv", "rv", "lcd", "mp3"]);
    if vowel_sound || (name.starts_with(is_vowel) && !consonant_sound) { "an" } else { "a" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plurals() {
        for (one, many) in [
            ("bus", "buses"),
            ("couch", "couches"),
            ("wine glass", "wine glasses"),
            ("strawberry", "strawberries"),
            ("donkey", "donkeys"),
            ("kitchen knife", "kitchen knives"),
            ("snowman", "snowmen"),
            ("computer mouse", "computer mice"),
            ("box", "boxes"),
            ("goldfish", "goldfish"),
            ("scissors", "scissors"),
            ("chest of drawers", "chests of drawers"),
        ] {
            assert_eq!(plural(one), many);
        }
    }

    #[test]
    fn articles_go_by_sound() {
        assert_eq!(["orca", "zebra", "unicycle", "umbrella", "hourglass"].map(article), ["an", "a", "a", "an", "an"]);
    }
}
