//! Pillow's bicubic and Lanczos resampling, on all threads. The `image` crate's takes a tenth of a photo's whole extraction.

use image::RgbImage;
use mcnoc_nets::Filter;
use rayon::prelude::*;

fn cubic(x: f64) -> f64 {
    match x.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

fn lanczos(x: f64) -> f64 {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (std::f64::consts::PI * x).sin() / (std::f64::consts::PI * x) };
    if x.abs() < 3.0 { sinc(x) * sinc(x / 3.0) } else { 0.0 }
}

/// For each new pixel along one axis: the first old pixel that it is made of, and the weights from there on.
fn filters(old: usize, new: usize, filter: Filter) -> Vec<(usize, Vec<f32>)> {
    let (kernel, support): (fn(f64) -> f64, f64) = match filter {
        Filter::Bicubic => (cubic, 2.0),
        Filter::Lanczos => (lanczos, 3.0),
    };
    let scale = old as f64 / new as f64;
    let stretch = scale.max(1.0);
    let reach = support * stretch;
    let filter = |pixel: usize| {
        let centre = (pixel as f64 + 0.5) * scale;
        let span = (centre - reach + 0.5) as usize..old.min((centre + reach + 0.5) as usize);
        let weights = Vec::from_iter(span.clone().map(|at| kernel((at as f64 + 0.5 - centre) / stretch)));
        let total: f64 = weights.iter().sum();
        (span.start, weights.iter().map(|weight| (weight / total) as f32).collect())
    };
    (0..new).map(filter).collect()
}

/// `photo` as `side` by `side` pixels of three bytes. It goes across, rounds to bytes, and then goes down.
pub(crate) fn square(photo: &RgbImage, side: usize, filter: Filter) -> Vec<u8> {
    let width = photo.width() as usize;
    let height = photo.height() as usize;
    let byte = |value: f32| (value + 0.5) as u8;
    let across = filters(width, side, filter);
    let mut narrow = vec![0; 3 * side * height];
    narrow.par_chunks_mut(3 * side).zip(photo.par_chunks(3 * width)).for_each(|(new, old)| {
        for (pixel, (first, weights)) in new.as_chunks_mut().0.iter_mut().zip(&across) {
            let [mut red, mut green, mut blue] = [0.0; 3];
            for (old, weight) in old[3 * first..].as_chunks::<3>().0.iter().zip(weights) {
                red += weight * f32::from(old[0]);
                green += weight * f32::from(old[1]);
                blue += weight * f32::from(old[2]);
            }
            *pixel = [byte(red), byte(green), byte(blue)];
        }
    });
    let mut square = vec![0; 3 * side * side];
    square.par_chunks_mut(3 * side).zip(filters(height, side, filter)).for_each(|(new, (first, weights))| {
        let mut sums = vec![0.0; new.len()];
        for (old, weight) in narrow.chunks(3 * side).skip(first).zip(weights) {
            sums.iter_mut().zip(old).for_each(|(sum, &old)| *sum += weight * f32::from(old));
        }
        new.iter_mut().zip(sums).for_each(|(new, sum)| *new = byte(sum));
    });
    square
}

#[cfg(test)]
mod tests {
    use image::imageops::{FilterType, resize};

    use super::*;

    #[test]
    fn it_agrees_with_the_plain_resampler_when_it_shrinks_and_when_it_stretches() {
        for (width, height) in [(90, 7), (1, 50), (24, 24)] {
            let photo = RgbImage::from_fn(width, height, |x, y| {
                image::Rgb([x * x * 7, y * 40, x * y].map(|value| value as u8))
            });
            for (filter, kind) in [(Filter::Bicubic, FilterType::CatmullRom), (Filter::Lanczos, FilterType::Lanczos3)] {
                let plain = resize(&resize(&photo, 24, height, kind), 24, 24, kind);
                assert!(
                    square(&photo, 24, filter).iter().zip(plain.iter()).all(|(ours, plain)| ours.abs_diff(*plain) <= 1)
                );
            }
        }
    }
}
