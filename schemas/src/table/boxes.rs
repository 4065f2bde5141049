//! The two box conventions.

use serde::{Deserialize, Serialize};

/// `[x1, y1, x2, y2]` in pixels, as detectors write.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Corners(pub [f32; 4]);

/// `[x, y, width, height]` in pixels, as COCO's annotations write.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct CocoBox(pub [f32; 4]);

impl From<CocoBox> for Corners {
    fn from(CocoBox([x, y, width, height]): CocoBox) -> Self {
        Self([x, y, x + width, y + height])
    }
}

impl Corners {
    /// Width and height, never negative.
    pub fn size(self) -> [f32; 2] {
        let [x1, y1, x2, y2] = self.0;
        [(x2 - x1).max(0.0), (y2 - y1).max(0.0)]
    }

    /// The middle point.
    pub fn centre(self) -> [f32; 2] {
        let [x1, y1, x2, y2] = self.0;
        [(x1 + x2) / 2.0, (y1 + y2) / 2.0]
    }

    /// Width times height.
    pub fn area(self) -> f32 {
        self.size().iter().product()
    }

    /// Intersection over union, and 0 for two empty boxes.
    pub fn iou(self, other: Self) -> f32 {
        let a = self.0;
        let b = other.0;
        let shared = Self([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]).area();
        let union = self.area() + other.area() - shared;
        if union > 0.0 { shared / union } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn iou_of_overlapping_apart_and_empty_boxes() {
        let a = Corners::from(CocoBox([0.0, 0.0, 4.0, 2.0]));
        assert_eq!(a.iou(Corners([2.0, 0.0, 6.0, 2.0])), 1.0 / 3.0);
        assert_eq!(a.iou(Corners([5.0, 3.0, 6.0, 4.0])), 0.0);
        assert_eq!(Corners::default().iou(Corners::default()), 0.0);
    }
}
