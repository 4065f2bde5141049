//! Arithmetic that the compiler can turn into vector instructions, inside [`vectorised!`](crate::vectorised).

/// Sums are kept this many at a time.
const LANES: usize = 16;

/// Compiles a block once for each instruction set, and runs the best one that the CPU has.
#[macro_export]
macro_rules! vectorised {
    ($($body:tt)*) => {
        $crate::cpu::simd::dispatch(#[inline(always)] || { $($body)* })
    };
}

/// The bound makes `work` a closure that is called directly, so that it is compiled with each caller's instructions.
#[doc(hidden)]
#[inline(always)]
pub fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// e to the `x`, without a branch, to about six digits. Far from 0 it levels off, well before
/// the subnormal numbers that would slow a product down.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    let twos = x.clamp(-40.0, 40.0) * std::f32::consts::LOG2_E;
    let rounded = twos + ROUNDER;
    let x = (twos - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        1.0 + x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0))))));
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

/// The logistic function.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

/// Combines `values` in an order that does not depend on the instruction set.
#[inline(always)]
fn fold(values: &[f32], start: f32, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = combine(*lane, value);
        }
    }
    lanes.iter().chain(rest).copied().fold(start, combine)
}

/// The sum of `values`.
#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    fold(values, 0.0, |a, b| a + b)
}

/// The dot product of two slices of one length.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for ((lane, a), b) in lanes.iter_mut().zip(a).zip(b) {
            *lane += a * b;
        }
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// axpy: adds `factor × values` to `sums`.
#[inline(always)]
pub fn add(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// Replaces `row` by `factor` times the softmax of `scale × row`, and returns the log-sum-exp.
#[inline(always)]
pub fn softmax(row: &mut [f32], scale: f32, factor: f32) -> f32 {
    let highest = fold(row, f32::MIN, |a, b| if a > b { a } else { b });
    for x in &mut *row {
        *x = exp((*x - highest) * scale);
    }
    let total = sum(row);
    let share = factor / total;
    for x in row {
        *x *= share;
    }
    highest * scale + total.ln()
}

/// The sum of the rows of a matrix that is `width` wide.
pub fn sum_rows(values: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    vectorised! {
        for row in values.chunks_exact(width) {
            add(&mut sums, 1.0, row);
        }
    }
    sums
}
