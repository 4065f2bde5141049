//! A cell of captions: one, or a list as JSON, Python or numpy prints it.

use std::str::Chars;

pub(super) fn captions(cell: &str) -> Result<Vec<String>, String> {
    let text = cell.trim();
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(str::trim);
    let Some(inside) = inside.filter(|inside| inside.is_empty() || inside.starts_with(['\'', '"', '{'])) else {
        return Ok(vec![cell.to_owned()]);
    };
    serde_json::from_str(text).ok().or_else(|| python_strings(inside)).ok_or_else(|| {
        format!("the cell {}… is a list, and not one of quoted captions", String::from_iter(text.chars().take(30)))
    })
}

/// Quoted strings, with commas or only spaces between them.
fn python_strings(text: &str) -> Option<Vec<String>> {
    let mut letters = text.chars();
    let mut strings = Vec::new();
    while let Some(quote) = letters.find(|&mark| !mark.is_whitespace() && mark != ',') {
        strings.push(matches!(quote, '\'' | '"').then(|| string_until(quote, &mut letters))??);
    }
    Some(strings)
}

fn string_until(quote: char, letters: &mut Chars) -> Option<String> {
    let mut string = String::new();
    loop {
        let code = |digits: usize, letters: &mut Chars| {
            char::from_u32(u32::from_str_radix(&String::from_iter(letters.take(digits)), 16).ok()?)
        };
        string.push(match letters.next()? {
            mark if mark == quote => return Some(string),
            '\\' => match letters.next()? {
                'n' | 'r' | 't' => ' ',
                'x' => code(2, letters)?,
                'u' => code(4, letters)?,
                'U' => code(8, letters)?,
                other => other,
            },
            other => other,
        });
    }
}
