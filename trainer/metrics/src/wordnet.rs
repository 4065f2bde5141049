//! WordNet's synonym sets, as METEOR's jar holds them.

use foldhash::HashMap;

/// WordNet's rules for a base form: an ending and what replaces it, for nouns, verbs and adjectives.
#[rustfmt::skip]
const DETACHMENTS: [(&str, &str); 18] = [
    ("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man"), ("ies", "y"),
    ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", ""),
    ("er", ""), ("est", ""), ("er", "e"), ("est", "e"),
];

pub(crate) struct WordNet<'a> {
    /// Each word's line of set numbers.
    synsets: HashMap<&'a str, &'a str>,
    /// The base forms of each irregular form.
    bases: HashMap<&'a str, Vec<&'a str>>,
}

/// The numbers of some synonym sets, in order.
#[derive(Clone, Default)]
pub(crate) struct Senses(Vec<u32>);

impl<'a> WordNet<'a> {
    /// Both texts have a word on one line, and its sets or irregular forms on the next.
    pub(crate) fn new(synsets: &'a str, exceptions: &'a str) -> Self {
        let pairs = |text: &'a str| text.lines().step_by(2).zip(text.lines().skip(1).step_by(2));
        let mut bases: HashMap<&str, Vec<&str>> = HashMap::default();
        for (base, forms) in pairs(exceptions) {
            forms.split(' ').for_each(|form| bases.entry(form).or_default().push(base));
        }
        Self { synsets: pairs(synsets).collect(), bases }
    }

    /// The senses of `word` and of its base form.
    pub(crate) fn senses(&self, word: &str) -> Senses {
        let detach = |(ending, other): &(&str, &str)| {
            self.synsets.get_key_value(&*format!("{}{other}", word.strip_suffix(ending)?)).map(|(&base, _)| base)
        };
        let bases = match self.bases.get(word) {
            Some(bases) => bases.clone(),
            None if word.ends_with("ss") || word.len() <= 2 => Vec::new(),
            None => Vec::from_iter(DETACHMENTS.iter().find_map(detach)),
        };
        let lines = bases.into_iter().chain([word]).filter_map(|form| self.synsets.get(form));
        let mut numbers: Vec<u32> = lines.flat_map(|line| line.split(' ')).filter_map(|set| set.parse().ok()).collect();
        numbers.sort_unstable();
        Senses(numbers)
    }
}

impl Senses {
    pub(crate) fn numbers(&self) -> &[u32] {
        &self.0
    }
    pub(crate) fn overlap(&self, other: &Self) -> bool {
        let mut ours = &self.0[..];
        let mut theirs = &other.0[..];
        while let ([a, ..], [b, ..]) = (ours, theirs) {
            match a.cmp(b) {
                std::cmp::Ordering::Less => ours = &ours[1..],
                std::cmp::Ordering::Greater => theirs = &theirs[1..],
                std::cmp::Ordering::Equal => return true,
            }
        }
        false
    }
}
