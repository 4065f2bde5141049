//! Position embeddings for another grid of patches than the model was trained on.

/// The parameter of PyTorch's bicubic kernel.
const SHARPNESS: f32 = -0.75;

/// The four source indices around target `index`, with their weights.
fn taps(index: usize, from: usize, to: usize) -> [(usize, f32); 4] {
    let place = (index as f32 + 0.5) * from as f32 / to as f32 - 0.5;
    [-1.0, 0.0, 1.0, 2.0].map(|offset| {
        let source = place.floor() + offset;
        let weight = match (place - source).abs() {
            near @ ..=1.0 => ((SHARPNESS + 2.0) * near - (SHARPNESS + 3.0)) * near * near + 1.0,
            far => SHARPNESS * (((far - 5.0) * far + 8.0) * far - 4.0),
        };
        (source.clamp(0.0, from as f32 - 1.0) as usize, weight)
    })
}

/// `[from, from, width]` to `[to, to, width]`, as PyTorch's bicubic `interpolate` does without `align_corners`.
pub(crate) fn interpolate(grid: &[f32], from: usize, to: usize, width: usize) -> Vec<f32> {
    let mut resized = vec![0.0; to * to * width];
    for (index, target) in resized.chunks_exact_mut(width).enumerate() {
        for (row, row_weight) in taps(index / to, from, to) {
            for (column, column_weight) in taps(index % to, from, to) {
                let source = &grid[(row * from + column) * width..][..width];
                target.iter_mut().zip(source).for_each(|(sum, value)| *sum += row_weight * column_weight * value);
            }
        }
    }
    resized
}
