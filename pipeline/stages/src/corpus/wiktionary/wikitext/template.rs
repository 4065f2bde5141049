//! A template call, `{{name|first|key=value}}`, and the text that it shows.

pub(super) struct Template<'a> {
    name: &'a str,
    unnamed: Vec<&'a str>,
    named: Vec<(&'a str, &'a str)>,
}

/// The text up to the first `mark` that no template or link encloses, and the text after it.
pub(super) fn split_outside<'a>(text: &'a str, mark: &str) -> Option<(&'a str, &'a str)> {
    let bytes = text.as_bytes();
    let mut depth = 0usize;
    let mut at = 0;
    while at < bytes.len() {
        match &bytes[at..] {
            rest if depth == 0 && rest.starts_with(mark.as_bytes()) => {
                return Some((&text[..at], &text[at + mark.len()..]));
            }
            [b'{', b'{', ..] | [b'[', b'[', ..] => (depth, at) = (depth + 1, at + 2),
            [b'}', b'}', ..] | [b']', b']', ..] => (depth, at) = (depth.saturating_sub(1), at + 2),
            _ => at += 1,
        }
    }
    None
}

impl<'a> Template<'a> {
    /// `call` is what stands between the braces.
    pub(super) fn parse(call: &'a str) -> Self {
        let mut rest = Some(call);
        let mut parts = std::iter::from_fn(|| {
            let text = rest.take()?;
            Some(split_outside(text, "|").map_or(text, |(part, after)| {
                rest = Some(after);
                part
            }))
        });
        let mut template =
            Self { name: parts.next().unwrap_or_default().trim(), unnamed: Vec::new(), named: Vec::new() };
        for part in parts {
            match split_outside(part, "=") {
                Some((key, value)) => template.named.push((key.trim(), value)),
                None => template.unnamed.push(part),
            }
        }
        template
    }

    /// The outermost templates of `text`.
    pub(super) fn all(mut text: &'a str) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let call;
            (call, text) = split_outside(text.split_once("{{")?.1, "}}")?;
            Some(Self::parse(call))
        })
    }

    fn value(&self, keys: &[&str]) -> Option<&'a str> {
        keys.iter()
            .find_map(|key| self.named.iter().find(|(name, value)| name == key && !value.trim().is_empty()))
            .map(|pair| pair.1)
    }

    /// Argument `number`, counted from 1.
    fn argument(&self, number: usize) -> Option<&'a str> {
        self.value(&[&number.to_string()])
            .or(self.unnamed.get(number - 1).copied())
            .filter(|text| !text.trim().is_empty())
    }

    /// The quoted text of a citation.
    pub(super) fn passage(&self) -> Option<&'a str> {
        let by_position = || match self.name {
            "quote-book" | "quote-journal" | "quote-news" => {
                self.unnamed.get(6..)?.iter().copied().find(|text| text.split(' ').count() > 4)
            }
            _ => None,
        };
        self.value(&["passage", "text", "quote"]).or_else(by_position).or_else(|| self.example())
    }

    /// Older entries give the language by name or not at all, and newer ones first.
    fn example(&self) -> Option<&'a str> {
        let is_example = matches!(self.name, "ux" | "uxi" | "uxa" | "usex" | "eg" | "co" | "coi" | "quote");
        self.argument(2).filter(|_| self.value(&["lang"]).is_none()).or(self.argument(1)).filter(|_| is_example)
    }

    /// What a reader sees of it in a sentence. Labels, links to synonyms and the like show nothing here.
    pub(super) fn shown(&self) -> &'a str {
        let shown = match self.name {
            "..." | "nb..." | "…" => Some("[…]"),
            "," => Some(","),
            "'" => Some("'"),
            "nbsp" | "thinsp" | "sp" => Some(" "),
            "emsp" => Some("\u{2003}"),
            "mdash" | "ndash" | "--" => Some(" — "),
            "l" | "ll" | "m" | "link" | "mention" | "l-self" => self.argument(3).or(self.argument(2)),
            "w" | "lang" | "term" => self.argument(2).or(self.argument(1)),
            "smallcaps" | "sc" | "smc" | "small caps" | "nowrap" | "sup" | "sub" | "taxlink" | "taxfmt" | "vern" => {
                self.argument(1)
            }
            _ => self.passage(),
        };
        shown.unwrap_or_default()
    }
}
