//! Reduces a line of wikitext to what a reader sees.

use std::sync::LazyLock;

use quick_xml::escape::unescape;
use regex::{Captures, Regex};

use super::template::{Template, split_outside};

/// No entry nests its templates and links deeper.
const DEEPEST: usize = 12;

static INLINE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
          (?<gap> <(?:br|p)\s*/?> | ¶ )
        | </?[a-zA-Z][^<>]*> | '{2,}
        | \[ (?:https?:)?//[^\s\]]* \s? (?<label> [^\]]* ) \]
        | (?<entity> &\#?\w+; )";
    Regex::new(pattern).expect("the pattern is constant")
});

pub(super) fn plain(wikitext: &str) -> String {
    let mut text = String::new();
    expand(wikitext, 0, &mut text);
    let text = INLINE.replace_all(&text, |found: &Captures| match (found.name("label"), found.name("entity")) {
        (Some(label), _) => label.as_str().to_owned(),
        (_, Some(entity)) => unescape(entity.as_str()).unwrap_or_default().into_owned(),
        _ => found.name("gap").map_or("", |_| " ").to_owned(),
    });
    // An em space parts two examples.
    let examples = text.split('\u{2003}').map(|example| Vec::from_iter(example.split_whitespace()).join(" "));
    Vec::from_iter(examples.filter(|example| !example.is_empty())).join("\u{2003}")
}

/// Replaces templates and links by their text. One that never closes takes the rest with it.
fn expand(mut text: &str, depth: usize, out: &mut String) {
    while let Some(start) = text.as_bytes().windows(2).position(|pair| pair == b"{{" || pair == b"[[") {
        out.push_str(&text[..start]);
        let is_template = text[start..].starts_with('{');
        let closed = split_outside(&text[start + 2..], if is_template { "}}" } else { "]]" });
        let Some((inside, after)) = closed.filter(|_| depth < DEEPEST) else { return };
        expand(if is_template { Template::parse(inside).shown() } else { link_text(inside) }, depth + 1, out);
        text = after;
    }
    out.push_str(text);
}

fn link_text(link: &str) -> &str {
    match (link.split_once(':').map(|(space, _)| space.trim()), split_outside(link, "|")) {
        (Some("File" | "Image" | "Category"), _) => "",
        (_, Some((_, label))) if !label.is_empty() => label,
        _ => link.trim_end_matches('|').rsplit(':').next().unwrap_or(link),
    }
}
