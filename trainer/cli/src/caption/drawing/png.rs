//! A drawing as a PNG file.

use std::io::Cursor;

use ab_glyph::{ScaleFont, point};
use image::{ImageFormat, ImageResult, Rgb, RgbImage, imageops};
use mcnoc_schemas::Corners;

use super::font::{BASELINE, FONT, advance};
use super::{BLACK, Colour, Drawing, Label, MARGIN, Outline, WHITE, WIDTH};

impl Drawing<'_> {
    pub(in crate::caption) fn png(&self) -> ImageResult<Vec<u8>> {
        let mut canvas = RgbImage::from_pixel(WIDTH as u32, self.height as u32, Rgb(WHITE));
        let [width, height] = self.photo_size.map(|side| side as u32);
        imageops::replace(&mut canvas, &self.photo.resized(width, height), 0, 0);
        for &Outline { corners: Corners([x1, y1, x2, y2]), colour, thickness } in self.outlines.iter().rev() {
            let sides = [
                [x1, y1, x2, y1 + thickness],
                [x1, y2 - thickness, x2, y2],
                [x1, y1, x1 + thickness, y2],
                [x2 - thickness, y1, x2, y2],
            ];
            sides.into_iter().for_each(|side| fill(&mut canvas, Corners(side), colour));
        }
        for Label { corners, ground, text } in &self.labels {
            fill(&mut canvas, *corners, *ground);
            write(&mut canvas, text, corners.0[0] + MARGIN, corners.0[1] + BASELINE);
        }
        let mut bytes = Cursor::new(Vec::new());
        canvas.write_to(&mut bytes, ImageFormat::Png)?;
        Ok(bytes.into_inner())
    }
}

/// Covers that share of a pixel, if it is on the canvas.
fn paint(canvas: &mut RgbImage, x: u32, y: u32, colour: Colour, coverage: f32) {
    if let Some(Rgb(pixel)) = canvas.get_pixel_mut_checked(x, y) {
        *pixel = [0, 1, 2].map(|channel| {
            (f32::from(pixel[channel]) * (1.0 - coverage) + f32::from(colour[channel]) * coverage) as u8
        });
    }
}

fn fill(canvas: &mut RgbImage, corners: Corners, colour: Colour) {
    let [x1, y1, x2, y2] = corners.0.map(|value| value as u32);
    for y in y1..y2 {
        (x1..x2).for_each(|x| paint(canvas, x, y, colour, 1.0));
    }
}

fn write(canvas: &mut RgbImage, text: &str, mut left: f32, baseline: f32) {
    for letter in text.chars() {
        let glyph = ab_glyph::Glyph { position: point(left, baseline), ..FONT.scaled_glyph(letter) };
        if let Some(outlined) = FONT.outline_glyph(glyph) {
            let corner = outlined.px_bounds().min;
            outlined.draw(|x, y, coverage| {
                paint(canvas, corner.x as u32 + x, corner.y as u32 + y, BLACK, coverage.min(1.0))
            });
        }
        left += advance(letter);
    }
}
