//! A drawing as one SVG file, with its photo inside.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcnoc_schemas::Corners;
use mcnoc_vision::PhotoError;

use super::font::{BASELINE, EM};
use super::{Colour, Drawing, Label, MARGIN, Outline, WIDTH};

fn rectangle(corners: Corners, paint: &str) -> String {
    let [x, y, ..] = corners.0;
    let [width, height] = corners.size();
    format!("<rect x='{x:.0}' y='{y:.0}' width='{width:.0}' height='{height:.0}' {paint}/>\n")
}

fn css([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

impl Drawing<'_> {
    pub(in crate::caption) fn svg(&self) -> Result<String, PhotoError> {
        let [photo_width, photo_height] = self.photo_size;
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{:.0}' font-family='DejaVu Sans, Verdana, sans-serif' font-size='{EM}'>\n\
             <rect width='100%' height='100%' fill='white'/>\n\
             <image width='{photo_width}' height='{photo_height}' preserveAspectRatio='none' href='data:image/jpeg;base64,{}'/>\n",
            self.height,
            STANDARD.encode(self.photo.to_jpeg(1200)?)
        );
        for &Outline { corners, colour, thickness } in self.outlines.iter().rev() {
            svg += &rectangle(corners, &format!("fill='none' stroke='{}' stroke-width='{thickness}'", css(colour)));
        }
        for Label { corners, ground, text } in &self.labels {
            svg += &rectangle(*corners, &format!("fill='{}'", css(*ground)));
            // Its length is fixed, so that it fits its ground in any font.
            svg += &format!(
                "<text x='{:.0}' y='{:.0}' textLength='{:.0}'>{}</text>\n",
                corners.0[0] + MARGIN,
                corners.0[1] + BASELINE,
                corners.size()[0] - 2.0 * MARGIN,
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            );
        }
        Ok(svg + "</svg>\n")
    }
}
