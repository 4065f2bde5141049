//! Finds the colours that a caption claims.

use mcnoc_schemas::ClassTable;

const COLOURS: [&str; 13] =
    ["black", "blue", "brown", "gold", "gray", "green", "grey", "orange", "pink", "purple", "red", "white", "yellow"];

/// Whether `words` have a colour that is no part of a class's name, as it is of "red panda".
pub(crate) fn claims_colour(words: &[String], classes: &ClassTable) -> bool {
    let names = classes.mentions(words);
    let is_claim = |(at, word): (usize, &String)| {
        COLOURS.contains(&word.as_str()) && !names.iter().any(|(_, span)| span.contains(&at))
    };
    words.iter().enumerate().any(is_claim)
}

#[cfg(test)]
mod tests {
    use mcnoc_language::tokenise;
    use mcnoc_schemas::table::Class;

    use super::*;

    #[test]
    fn a_colour_inside_a_name_is_no_claim() {
        let name = "blue whale".to_owned();
        let classes = ClassTable::new(vec![Class { spoken: vec![name.clone()], name, ..Class::default() }]);
        let claims = ["a blue whale", "a blue boat", "a blue whale and a white boat", "a boat"]
            .map(|caption| claims_colour(&tokenise(caption), &classes));
        assert_eq!(claims, [false, true, true, false]);
    }
}
