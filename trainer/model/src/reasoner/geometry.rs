//! t_η of Eq. 4: the sinusoidal box embedding of Hu et al., "Relation Networks for Object
//! Detection", with signed offsets so that above differs from below.

use burn::prelude::*;
use mcnoc_compute::host::floats;
use mcnoc_schemas::Corners;
use mcnoc_schemas::table::ImageFeatures;

use crate::nodes;

/// In radians a unit of log-offset or log-ratio. Each further frequency is twice the last.
const LOWEST_FREQUENCY: f32 = 0.0625;
const FREQUENCIES: usize = 8;
/// A sine and a cosine of four quantities at each frequency, then whether either node is the extra one.
pub(super) const WIDTH: usize = 4 * 2 * FREQUENCIES + 2;
/// A region's score sums L over many neighbours and relations, so L moves in small steps.
const GAIN: f32 = 0.1;

/// The values of [`PairTensors`], on the host.
#[derive(Clone)]
pub(crate) struct Pairs {
    images: usize,
    nodes: usize,
    embedded: Vec<f32>,
    gain: Vec<f32>,
}

/// Every ordered pair of nodes of each image.
pub(crate) struct PairTensors<B: Backend> {
    /// `[images, nodes, nodes, WIDTH]`, and 0 for padding.
    pub(super) embedded: Tensor<B, 4>,
    /// `[images, nodes, nodes, 1]`, and 0 from a node to itself.
    pub(super) gain: Tensor<B, 4>,
}

impl Pairs {
    pub(crate) fn new(batch: &[&ImageFeatures]) -> Self {
        let images = batch.len();
        let count = nodes::padded_count(batch);
        let mut embedded = vec![0.0; images * count * count * WIDTH];
        for (boxes, image) in
            batch.iter().map(|image| nodes::boxes(image)).zip(embedded.chunks_exact_mut(count * count * WIDTH))
        {
            for (i, &subject) in boxes.iter().enumerate() {
                for (j, &object) in boxes.iter().enumerate() {
                    let (waves, flags) = image[(i * count + j) * WIDTH..][..WIDTH].split_at_mut(WIDTH - 2);
                    waves
                        .chunks_mut(2 * FREQUENCIES)
                        .zip(relative(subject, object))
                        .for_each(|(waves, x)| embed(x, waves));
                    flags.copy_from_slice(&[f32::from(i == 0), f32::from(j == 0)]);
                }
            }
        }
        let gain =
            (0..images * count * count).map(|pair| if pair % count == pair / count % count { 0.0 } else { GAIN });
        Self { images, nodes: count, embedded, gain: gain.collect() }
    }

    pub(crate) fn upload<B: Backend>(self, device: &B::Device) -> PairTensors<B> {
        let Self { images, nodes, embedded, gain } = self;
        PairTensors {
            embedded: floats(embedded, [images, nodes, nodes, WIDTH], device),
            gain: floats(gain, [images, nodes, nodes, 1], device),
        }
    }
}

/// A sine and a cosine at each frequency, the highest first. All but the last come from doubling an angle.
fn embed(x: f32, waves: &mut [f32]) {
    let (mut sine, mut cosine) = (x * LOWEST_FREQUENCY).sin_cos();
    for wave in waves.as_chunks_mut().0.iter_mut().rev() {
        *wave = [sine, cosine];
        (sine, cosine) = (2.0 * sine * cosine, 1.0 - 2.0 * sine * sine);
    }
}

/// g_ij: where `object` lies, and how large it is, in units of `subject`.
fn relative(subject: Corners, object: Corners) -> [f32; 4] {
    let [size, other] = [subject, object].map(|corners| corners.size().map(|side| side.max(1.0)));
    let offset = |axis: usize| {
        let distance = (object.centre()[axis] - subject.centre()[axis]) / size[axis];
        distance.abs().ln_1p().copysign(distance)
    };
    [offset(0), offset(1), (other[0] / size[0]).ln(), (other[1] / size[1]).ln()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubled_angles_give_the_plain_waves() {
        let mut waves = [0.0; 2 * FREQUENCIES];
        embed(-3.7, &mut waves);
        for (wave, frequency) in waves.chunks(2).zip([8.0_f32, 4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625]) {
            let (sine, cosine) = (-3.7 * frequency).sin_cos();
            assert!((wave[0] - sine).abs() + (wave[1] - cosine).abs() < 1e-3, "{waves:?}");
        }
    }

    #[test]
    fn above_differs_from_below_and_scale_does_not_matter() {
        let upper = Corners([0.0, 0.0, 10.0, 10.0]);
        let lower = Corners([0.0, 20.0, 10.0, 30.0]);
        assert_eq!(relative(upper, lower), [0.0, 3f32.ln(), 0.0, 0.0]);
        assert_eq!(relative(lower, upper), [0.0, -(3f32.ln()), 0.0, 0.0]);
        let doubled = |corners: Corners| Corners(corners.0.map(|x| 2.0 * x));
        assert_eq!(relative(doubled(upper), doubled(lower)), relative(upper, lower));
    }
}
