//! A word as the models see it: hashes of its spelling.

use crate::linear::{Feature, hash, mix};

/// The default is what lies beyond either end of a sentence.
#[derive(Clone, Copy, Default)]
pub(crate) struct Word {
    /// In lower case, with every digit a 0.
    pub(crate) id: Feature,
    /// Its runs of capitals, small letters, digits and marks.
    pub(crate) shape: Feature,
    /// Its last 1 to 5 letters.
    pub(crate) endings: [Feature; 5],
    /// Its first 1 to 4 letters.
    pub(crate) beginnings: [Feature; 4],
}

impl Word {
    /// The shape of "Zebra".
    pub(crate) const CAPITALISED: Feature = mix(mix(1, 'A' as u64), 'a' as u64);

    pub(crate) fn new(form: &str) -> Self {
        let plain = |c: char| if c.is_ascii_digit() { '0' } else { c.to_lowercase().next().unwrap_or(c) };
        let text: String = form.chars().map(plain).collect();
        let class = |c: char| match c {
            _ if c.is_uppercase() => 'A',
            _ if c.is_alphabetic() => 'a',
            _ => plain(c),
        };
        let (shape, _) = form.chars().map(class).fold((1, ' '), |(shape, last), class| {
            (if class == last { shape } else { mix(shape, class.into()) }, class)
        });
        Self { id: hash(&text), shape, endings: growing(text.chars().rev()), beginnings: growing(text.chars()) }
    }

    pub(crate) fn all(forms: &[String]) -> Vec<Self> {
        forms.iter().map(|form| Self::new(form)).collect()
    }
}

/// The hash of the first letter, of the first two, and so on.
fn growing<const N: usize>(mut letters: impl Iterator<Item = char>) -> [Feature; N] {
    let mut so_far = 1;
    std::array::from_fn(|_| {
        so_far = mix(so_far, letters.next().map_or(0, u64::from));
        so_far
    })
}

/// The item `offset` places from `index`, or the default beyond either end.
pub(crate) fn near<T: Copy + Default>(items: &[T], index: usize, offset: isize) -> T {
    items.get(index.wrapping_add_signed(offset)).copied().unwrap_or_default()
}
