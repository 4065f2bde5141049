//! What one cell holds: an image's name, or captions as a text, a list, a conversation or a labelling tool's result.

use std::str::Chars;

use serde_json::Value;

/// The keys under which an object has its caption.
const TEXT_KEYS: [&str; 3] = ["caption", "raw", "text"];
/// In a conversation, these speakers give the caption.
const ANSWERERS: [&str; 3] = ["gpt", "assistant", "model"];
/// Each piece of a cell must have this many words for it to be taken for a list without brackets.
const LEAST_WORDS: usize = 2;

/// The name or the id of an image. A Hugging Face image is an object with its `path`.
pub(super) fn image_name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        Value::Array(names) if names.len() == 1 => image_name(&names[0]),
        _ => image_name(value.get("path")?),
    }
}

/// The captions in a cell of `column`, or what is wrong with them. There is no message if it holds no text at all.
pub(super) fn captions(value: &Value, column: &str) -> Result<Vec<String>, Option<String>> {
    match value {
        Value::String(text) => in_text(text, column),
        Value::Array(turns) if turns.first().is_some_and(|turn| speaker(turn).is_some()) => answer(turns),
        // The items of a list have been parted already.
        Value::Array(items) => {
            let of_item =
                |item: &Value| item.as_str().map_or_else(|| captions(item, ""), |text| Ok(vec![text.to_owned()]));
            Ok(items.iter().map(of_item).collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ => captions(TEXT_KEYS.into_iter().find_map(|key| value.get(key)).ok_or(None)?, ""),
    }
}

fn speaker(turn: &Value) -> Option<&str> {
    turn.get("from").or_else(|| turn.get("role"))?.as_str()
}

/// The one answer of a conversation, as LLaVA and chat templates write it.
fn answer(turns: &[Value]) -> Result<Vec<String>, Option<String>> {
    let answers = Vec::from_iter(turns.iter().filter(|turn| speaker(turn).is_some_and(|who| ANSWERERS.contains(&who))));
    let [answer] = answers[..] else {
        return Err(Some(format!("its conversation has {} answers, and a caption is one", answers.len())));
    };
    match answer.get("value").or_else(|| answer.get("content")).ok_or(None)? {
        Value::String(text) => Ok(vec![text.clone()]),
        parts => Ok(vec![captions(parts, "")?.join(" ")]),
    }
}

fn in_text(cell: &str, column: &str) -> Result<Vec<String>, Option<String>> {
    let text = cell.trim();
    // As JSON, Python, numpy, R and Postgres print a list, a tuple or a set.
    let inside = [("[", "]"), ("(", ")"), ("c(", ")"), ("{", "}")]
        .into_iter()
        .find_map(|(open, close)| Some(text.strip_prefix(open)?.strip_suffix(close)?.trim()));
    let Some(inside) = inside.filter(|inside| text == "[]" || inside.starts_with(['\'', '"', '{'])) else {
        return Ok(parted(text, column).unwrap_or_else(|| vec![cell.to_owned()]));
    };
    let as_json = || captions(&serde_json::from_str(text).ok()?, "").ok();
    as_json().or_else(|| python_strings(inside)).ok_or_else(|| {
        Some(format!(
            "the cell {}… is a list, and not one of quoted captions",
            String::from_iter(text.chars().take(30))
        ))
    })
}

/// The captions of a cell that has bars between them or, under a name in the plural, line breaks or semicolons.
fn parted(text: &str, column: &str) -> Option<Vec<String>> {
    let is_plural = column.ends_with('s');
    let separators: &[&str] = if is_plural { &["<sep>", "|", "\n", ";"] } else { &["<sep>", "|"] };
    separators.iter().find_map(|separator| {
        let pieces = Vec::from_iter(text.split(separator).map(str::trim).filter(|piece| !piece.is_empty()));
        let are_captions =
            pieces.len() > 1 && pieces.iter().all(|piece| piece.split_whitespace().count() >= LEAST_WORDS);
        are_captions.then(|| pieces.into_iter().map(str::to_owned).collect())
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
