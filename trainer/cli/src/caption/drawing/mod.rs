//! An explanation drawn on its photo. It is laid out once, and written as SVG and as PNG.

mod font;
mod png;
mod svg;

use mcnoc_schemas::Corners;
use mcnoc_vision::Photo;

use super::explanation::{Explanation, label};

/// In pixels of the drawing.
const WIDTH: f32 = 900.0;
const TALLEST_PHOTO: f32 = 1200.0;
const LINE: f32 = 22.0;
const MARGIN: f32 = 4.0;

type Colour = [u8; 3];

const BLACK: Colour = [0; 3];
const WHITE: Colour = [255; 3];
const GOLD: Colour = [255, 215, 0];
/// A region's box and its label have one of these, by which they are matched where the label had to move.
const PALETTE: [Colour; 8] = [
    WHITE,
    [130, 220, 255],
    [160, 255, 160],
    [255, 170, 200],
    [210, 180, 255],
    [255, 190, 130],
    [120, 240, 220],
    [200; 3],
];

struct Outline {
    corners: Corners,
    colour: Colour,
    thickness: f32,
}

/// One line of black text on a ground of its own.
struct Label {
    corners: Corners,
    ground: Colour,
    text: String,
}

pub(super) struct Drawing<'a> {
    photo: &'a Photo,
    /// As it is drawn, from the top left.
    photo_size: [f32; 2],
    height: f32,
    outlines: Vec<Outline>,
    labels: Vec<Label>,
}

impl<'a> Drawing<'a> {
    pub(super) fn new(photo: &'a Photo, explanation: &Explanation) -> Self {
        let [width, height] = <[u32; 2]>::from(photo.size()).map(|side| side as f32);
        let scale = (WIDTH / width).min(TALLEST_PHOTO / height);
        let photo_size = [width, height].map(|side| (scale * side).round().max(1.0));
        let mut drawing = Self { photo, photo_size, height: photo_size[1], outlines: Vec::new(), labels: Vec::new() };
        let scaled = |corners: Corners| Corners(corners.0.map(|value| value * scale));

        let captioned = &explanation.captioned;
        for object in captioned.objects.iter().filter(|object| object.is_located) {
            drawing.mark(scaled(object.corners), GOLD, 4.0, &format!("named: {}", object.name));
        }
        for (region, colour) in explanation.regions.iter().zip(PALETTE.into_iter().cycle()) {
            let before =
                if region.before.name == region.after.name { String::new() } else { label(&region.before) + " → " };
            drawing.mark(scaled(region.corners), colour, 2.0, &(before + &label(&region.after)));
        }
        drawing.height += MARGIN;
        drawing.write(&captioned.caption, GOLD);
        for (heading, text) in explanation.steps() {
            drawing.write(&format!("{heading}: {text}"), WHITE);
        }
        drawing.write(
            "Each box has its likeliest class and that probability. An arrow shows where the manual changed it.",
            WHITE,
        );
        drawing.height += MARGIN;
        drawing
    }

    /// Outlines a box. Its label goes to the free place that is nearest to its top left, or else below the photo.
    fn mark(&mut self, Corners([x1, y1, x2, y2]): Corners, colour: Colour, thickness: f32, text: &str) {
        let [right, bottom] = self.photo_size;
        let [x1, x2] = [x1, x2].map(|x| x.clamp(0.0, right).round());
        let [y1, y2] = [y1, y2].map(|y| y.clamp(0.0, bottom).round());
        self.outlines.push(Outline { corners: Corners([x1, y1, x2, y2]), colour, thickness });

        let text = font::wrapped(text, WIDTH - 2.0 * MARGIN).into_iter().next().unwrap_or_default();
        let width = (font::width(&text) + 2.0 * MARGIN).ceil();
        let left = x1.min(WIDTH - width);
        let at = |top: f32| Corners([left, top, left + width, top + LINE]);
        let steps = (0..(bottom / LINE) as u16).map(|step| f32::from(step) * LINE);
        let tops =
            steps.flat_map(|step| [y1 + step, y1 - step - LINE]).filter(|top| (0.0..=bottom - LINE).contains(top));
        let is_free = |place: &Corners| self.labels.iter().all(|other| other.corners.iou(*place) <= 0.0);
        let corners = tops.map(at).find(is_free).unwrap_or(at(self.height));
        self.height = self.height.max(corners.0[3]);
        self.labels.push(Label { corners, ground: colour, text });
    }

    /// Adds lines at the foot.
    fn write(&mut self, text: &str, ground: Colour) {
        for text in font::wrapped(text, WIDTH - 2.0 * MARGIN) {
            let corners = Corners([0.0, self.height, font::width(&text) + 2.0 * MARGIN, self.height + LINE]);
            self.labels.push(Label { corners, ground, text });
            self.height += LINE;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_stay_apart_and_inside_however_their_boxes_crowd_and_their_text_stays_text() {
        let photo = Photo::blank();
        for photo_size in [[900.0, 675.0], [900.0, 1.0], [3.0, 1200.0]] {
            let mut drawing =
                Drawing { photo: &photo, photo_size, height: photo_size[1], outlines: Vec::new(), labels: Vec::new() };
            for number in 0..12_u8 {
                let corners = Corners([880.0, 660.0 - f32::from(number), 2000.0, 2000.0]);
                drawing.mark(corners, WHITE, 2.0, &"<b>long & wide ".repeat(number.into()));
            }
            drawing.write(&"x".repeat(500), WHITE);
            for (index, Label { corners, .. }) in drawing.labels.iter().enumerate() {
                assert!(drawing.labels[..index].iter().all(|other| other.corners.iou(*corners) <= 0.0));
                assert!(corners.0[0] >= 0.0 && corners.0[2] <= WIDTH && corners.0[3] <= drawing.height, "{corners:?}");
            }
            assert!(!drawing.svg().unwrap().contains("<b>"));
            let png = image::load_from_memory(&drawing.png().unwrap()).unwrap().into_rgb8();
            let last_line = png.rows().rev().take(LINE as usize).flatten();
            assert!(png.width() == WIDTH as u32 && last_line.filter(|pixel| pixel.0[0] < 100).count() > 50);
        }
    }
}
