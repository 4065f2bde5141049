//! DejaVu Sans, which is built in, so that a drawing needs no font of the machine's.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, PxScaleFont, ScaleFont};

/// In pixels.
pub(super) const EM: f32 = 14.0;
/// From the top of a line.
pub(super) const BASELINE: f32 = 16.0;

pub(super) static FONT: LazyLock<PxScaleFont<FontRef>> = LazyLock::new(|| {
    let font = FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in");
    let height = EM * font.height_unscaled() / font.units_per_em().expect("the font has a size");
    font.into_scaled(height)
});

pub(super) fn advance(letter: char) -> f32 {
    FONT.h_advance(FONT.glyph_id(letter))
}

pub(super) fn width(text: &str) -> f32 {
    text.chars().map(advance).sum()
}

/// Lines no wider than `most`, broken at spaces where there are any. Control characters become spaces.
pub(super) fn wrapped(text: &str, most: f32) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    for letter in text.replace(char::is_control, " ").chars() {
        if width(&line) + advance(letter) > most - 1.0 {
            let rest = line.split_off(line.rfind(' ').map_or(line.len(), |space| space + 1));
            lines.push(std::mem::replace(&mut line, rest));
        }
        line.push(letter);
    }
    lines.push(line);
    lines
}
