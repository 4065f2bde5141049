//! t_η of Eq. 4: the sinusoidal box embedding of Hu et al., "Relation Networks for Object
//! Detection", with signed offsets so that above differs from below.

use mcnoc_schemas::Corners;

/// In radians a unit of log-offset or log-ratio.
const FREQUENCIES: [f32; 8] = [8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625];
/// A sine and a cosine of four quantities at each frequency, then whether either node is the extra one.
pub(super) const WIDTH: usize = 4 * 2 * FREQUENCIES.len() + 2;

/// `[images, nodes, nodes, WIDTH]`, flat, and 0 for padding.
pub(super) fn embed_pairs(images: &[Vec<Corners>], nodes: usize) -> Vec<f32> {
    let mut embedded = vec![0.0; images.len() * nodes * nodes * WIDTH];
    for (boxes, image) in images.iter().zip(embedded.chunks_exact_mut(nodes * nodes * WIDTH)) {
        for (i, &subject) in boxes.iter().enumerate() {
            for (j, &object) in boxes.iter().enumerate() {
                let angles =
                    relative(subject, object).into_iter().flat_map(|x| FREQUENCIES.map(|frequency| x * frequency));
                let waves = angles.flat_map(|angle| <[f32; 2]>::from(angle.sin_cos()));
                let values = waves.chain([f32::from(i == 0), f32::from(j == 0)]);
                image[(i * nodes + j) * WIDTH..].iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            }
        }
    }
    embedded
}

/// g_ij: where `object` lies, and how large it is, in units of `subject`.
fn relative(subject: Corners, object: Corners) -> [f32; 4] {
    let [own, other] = [subject, object].map(|corners| corners.size().map(|side| side.max(1.0)));
    let offset = |axis: usize| {
        let distance = (object.centre()[axis] - subject.centre()[axis]) / own[axis];
        distance.abs().ln_1p().copysign(distance)
    };
    [offset(0), offset(1), (other[0] / own[0]).ln(), (other[1] / own[1]).ln()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn above_differs_from_below_and_scale_does_not_matter() {
        let (upper, lower) = (Corners([0.0, 0.0, 10.0, 10.0]), Corners([0.0, 20.0, 10.0, 30.0]));
        assert_eq!(relative(upper, lower), [0.0, 3f32.ln(), 0.0, 0.0]);
        assert_eq!(relative(lower, upper), [0.0, -(3f32.ln()), 0.0, 0.0]);
        let doubled = |corners: Corners| Corners(corners.0.map(|x| 2.0 * x));
        assert_eq!(relative(doubled(upper), doubled(lower)), relative(upper, lower));
    }
}
