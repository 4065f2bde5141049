//! An explanation drawn on its photo, as one SVG file that any browser opens.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcnoc_schemas::Corners;
use mcnoc_vision::{Photo, PhotoError};

use super::explanation::{Explanation, label};

/// In pixels of the drawing.
const WIDTH: f32 = 900.0;
const LINE: f32 = 24.0;

fn escaped(text: &str) -> String {
    text.replace(char::is_control, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn svg(photo: &Photo, explanation: &Explanation) -> Result<String, PhotoError> {
    let scale = WIDTH / photo.size().0 as f32;
    let height = scale * photo.size().1 as f32;
    let steps = explanation.steps();
    let outlined = |corners: Corners, colour: &str, stroke: u8, label: &str, drop: f32| {
        let [x, y, ..] = corners.0.map(|value| value * scale);
        let [width, height] = corners.size().map(|side| side * scale);
        format!(
            "<rect x='{x:.0}' y='{y:.0}' width='{width:.0}' height='{height:.0}' fill='none' stroke='{colour}' stroke-width='{stroke}'/>\n\
             <text x='{:.0}' y='{:.0}' fill='{colour}' stroke='black' stroke-width='3' paint-order='stroke'>{}</text>\n",
            x + 5.0,
            y + drop * LINE - 6.0,
            escaped(label)
        )
    };
    let mut drawing = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{:.0}' font-family='sans-serif' font-size='16'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <image width='{WIDTH}' height='{height:.0}' preserveAspectRatio='none' href='data:image/jpeg;base64,{}'/>\n",
        height + LINE * (steps.len() as f32 + 1.5),
        STANDARD.encode(photo.to_jpeg(1200)?)
    );
    for region in &explanation.regions {
        let text = if region.before.name == region.after.name {
            label(&region.after)
        } else {
            format!("{} → {}", label(&region.before), label(&region.after))
        };
        drawing += &outlined(region.corners, "white", 1, &text, 1.0);
    }
    if let Some(object) = explanation.captioned.object.as_ref().filter(|_| explanation.captioned.position.is_some()) {
        drawing += &outlined(object.corners, "gold", 4, &format!("named: {}", object.name), 2.0);
    }
    drawing += &format!(
        "<text x='8' y='{:.0}' font-weight='bold'>{}</text>\n",
        height + LINE,
        escaped(&explanation.captioned.caption)
    );
    for (row, (heading, text)) in steps.iter().enumerate() {
        drawing +=
            &format!("<text x='8' y='{:.0}'>{heading}: {}</text>\n", height + LINE * (row as f32 + 2.0), escaped(text));
    }
    Ok(drawing + "</svg>\n")
}
