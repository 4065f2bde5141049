//! The product with a frozen matrix in int8, which takes a quarter of the memory and half of the time or less.
//!
//! Weights have a scale for each output, and inputs one for each block of each row. Sums within a block are exact, so a
//! row's result depends on neither the instruction set, the threads nor the other rows.

mod quantise;
mod tile;

use std::sync::LazyLock;

use rayon::prelude::*;

use crate::vectorised;
use quantise::InputBlock;
pub use tile::Instructions;
use tile::Operands;

/// The terms that share a scale.
const BLOCK: usize = 64;
/// The outputs whose weights lie together: one vector of AVX-512.
const PANEL: usize = 16;
/// Outputs are padded to a multiple of this, which is the most that a tile has.
const WIDEST_TILE: usize = 4 * PANEL;
/// It makes the weights unsigned, as the instructions need one side to be.
const WEIGHT_OFFSET: i32 = 128;
/// The rows of one task. They stay in the second cache from their norm to their activation.
const TASK_ROWS: usize = 48;

/// One block of one panel: by four terms, and then by output.
type WeightBlock = [[[u8; 4]; PANEL]; BLOCK / 4];

/// A frozen weight matrix as bytes, which may be those of a mapped file.
pub struct QuantisedMatrix {
    /// The blocks of one panel after another, and then each output's scale.
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    inputs: usize,
    outputs: usize,
}

/// What a product does to each row, before and after.
pub(crate) trait RowSteps: Sync {
    /// The row as it is multiplied. It may be written to `spare`, which is as long.
    fn before<'a>(&self, row: &'a [f32], spare: &'a mut [f32]) -> &'a [f32];

    /// Finishes the `sums` of the row with that index.
    fn after(&self, row: usize, sums: &mut [f32]);
}

impl Instructions {
    /// The fastest instructions of this CPU, which every product uses.
    pub fn best() -> Self {
        static BEST: LazyLock<Instructions> = LazyLock::new(|| Instructions::available()[0]);
        *BEST
    }
}

impl QuantisedMatrix {
    /// Raise it when the bytes of a matrix change, since caches hold them.
    pub const LAYOUT_VERSION: u32 = 1;

    /// `weights` has a row of `inputs` for each output.
    pub fn new(weights: &[f32], inputs: usize) -> Self {
        let outputs = weights.len() / inputs;
        let mut bytes = vec![0; Self::size(inputs, outputs)];
        let (panels, scales) = bytes.split_at_mut(Self::size_of_weights(inputs, outputs));
        let panels = panels.par_chunks_mut(PANEL * inputs.next_multiple_of(BLOCK));
        let scales = scales.as_chunks_mut().0.par_chunks_mut(PANEL);
        (panels, scales, weights.par_chunks(PANEL * inputs)).into_par_iter().for_each(|(panel, scales, weights)| {
            vectorised! {
                for (column, weights) in weights.chunks(inputs).enumerate() {
                    let (values, scale) = quantise::weights(weights);
                    scales[column] = scale.to_le_bytes();
                    let places = panel.as_chunks_mut::<4>().0.as_chunks_mut::<PANEL>().0;
                    places.iter_mut().zip(values.as_chunks().0).for_each(|(place, four)| place[column] = *four);
                }
            }
        });
        Self { bytes: Box::new(bytes), inputs, outputs }
    }

    /// The matrix of which these are the [`bytes`](Self::bytes), unless they have another length.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static, inputs: usize, outputs: usize) -> Option<Self> {
        (bytes.as_ref().len() == Self::size(inputs, outputs)).then(|| Self { bytes: Box::new(bytes), inputs, outputs })
    }

    /// All that it holds but its shape.
    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// The width of a product.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    fn size_of_weights(inputs: usize, outputs: usize) -> usize {
        inputs.next_multiple_of(BLOCK) * outputs.next_multiple_of(WIDEST_TILE)
    }

    fn size(inputs: usize, outputs: usize) -> usize {
        Self::size_of_weights(inputs, outputs) + size_of::<f32>() * outputs
    }

    /// `rows × self`, row after row.
    pub(crate) fn product(&self, rows: &[f32], steps: &impl RowSteps, instructions: Instructions) -> Vec<f32> {
        let count = rows.len() / self.inputs;
        let threads = rayon::current_num_threads();
        // Threads share the rows if there are enough of them, and else the outputs.
        let (high, shares) = if count >= threads * TASK_ROWS { (TASK_ROWS, 1) } else { (count.max(1), threads) };
        let mut sums = vec![0.0; count * self.outputs];
        let tasks = sums.par_chunks_mut(high * self.outputs).zip(rows.par_chunks(high * self.inputs)).enumerate();
        tasks.for_each(|(task, (sums, rows))| {
            let parts = self.unscaled_parts(&self.quantised(rows, steps), shares, instructions);
            let scales = self.bytes()[Self::size_of_weights(self.inputs, self.outputs)..].as_chunks().0;
            let height = rows.len() / self.inputs;
            let wide = parts[0].len() / height;
            vectorised! {
                for (row, sums) in sums.chunks_mut(self.outputs).enumerate() {
                    for ((sums, scales), part) in sums.chunks_mut(wide).zip(scales.chunks(wide)).zip(&parts) {
                        for ((sum, scale), unscaled) in sums.iter_mut().zip(scales).zip(&part[row * (part.len() / height)..]) {
                            *sum = unscaled * f32::from_le_bytes(*scale);
                        }
                    }
                    steps.after(task * high + row, sums);
                }
            }
        });
        sums
    }

    fn quantised(&self, rows: &[f32], steps: &impl RowSteps) -> Vec<InputBlock> {
        let mut blocks = Vec::with_capacity(rows.len() / self.inputs * self.inputs.div_ceil(BLOCK));
        let mut spare = vec![0.0; self.inputs];
        vectorised! {
            for row in rows.chunks(self.inputs) {
                quantise::push_input(steps.before(row, &mut spare), &mut blocks);
            }
        }
        blocks
    }

    /// The product of `rows` with each of so many `shares` of the outputs.
    fn unscaled_parts(&self, rows: &[InputBlock], shares: usize, instructions: Instructions) -> Vec<Vec<f32>> {
        let blocks = self.inputs.div_ceil(BLOCK);
        let weights = &self.bytes()[..Self::size_of_weights(self.inputs, self.outputs)];
        let panels: &[WeightBlock] = weights.as_chunks().0.as_chunks().0.as_chunks().0;
        let wide = self.outputs.div_ceil(shares).next_multiple_of(WIDEST_TILE);
        let multiply = |panels: &[WeightBlock]| {
            let mut sums = vec![0.0; rows.len() / blocks * (panels.len() / blocks * PANEL)];
            instructions.multiply(Operands { rows, panels, blocks }, &mut sums);
            sums
        };
        panels.par_chunks(wide / PANEL * blocks).map(multiply).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::{View, matmul};

    struct Nothing;

    impl RowSteps for Nothing {
        fn before<'a>(&self, row: &'a [f32], _: &'a mut [f32]) -> &'a [f32] {
            row
        }

        fn after(&self, _: usize, _: &mut [f32]) {}
    }

    fn waves(count: usize, step: f32) -> Vec<f32> {
        (0..count).map(|n| (((n * n) % 1009) as f32 * step).sin()).collect()
    }

    fn relative_error(rows: &[f32], weights: &[f32], inputs: usize) -> f32 {
        let exact = matmul(View::new(rows, inputs), View::new(weights, inputs).transposed());
        let rounded = QuantisedMatrix::new(weights, inputs).product(rows, &Nothing, Instructions::best());
        let error: f32 = exact.iter().zip(rounded).map(|(exact, rounded)| (exact - rounded).powi(2)).sum();
        (error / exact.iter().map(|exact| exact * exact).sum::<f32>()).sqrt()
    }

    #[test]
    fn every_instruction_set_thread_count_and_batch_gives_the_same_bits() {
        println!("compared: {:?}", Vec::from_iter(Instructions::available().into_iter().map(Instructions::name)));
        for [count, inputs, outputs] in [[1, 1, 1], [5, 64, 16], [7, 100, 70], [203, 192, 130]] {
            let matrix = QuantisedMatrix::new(&waves(inputs * outputs, 0.7), inputs);
            let rows = waves(count * inputs, 1.3);
            let plain = *Instructions::available().last().unwrap();
            let expected = Vec::from_iter(rows.chunks(inputs).flat_map(|row| matrix.product(row, &Nothing, plain)));
            for instructions in Instructions::available() {
                for threads in [1, 3] {
                    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                    let found = pool.install(|| matrix.product(&rows, &Nothing, instructions));
                    assert!(found == expected, "{count} × {inputs} × {outputs} with {instructions:?}");
                }
            }
        }
    }

    /// One large channel turns into a block of the largest values on both sides.
    #[test]
    fn the_largest_products_do_not_saturate() {
        for sign in [1.0, -1.0] {
            let [mut row, mut weights] = [[0.0; BLOCK]; 2];
            (row[0], weights[0]) = (3.0 * sign, 5.0);
            for instructions in Instructions::available() {
                let product = QuantisedMatrix::new(&weights, BLOCK).product(&row, &Nothing, instructions)[0];
                assert!((product - 15.0 * sign).abs() < 1e-4, "{product} with {instructions:?}");
            }
        }
    }

    #[test]
    fn it_is_near_the_exact_product_though_one_channel_is_far_larger() {
        let mut rows = waves(9 * 200, 1.3);
        let mut weights = waves(200 * 70, 0.7);
        assert!(relative_error(&rows, &weights, 200) < 0.02);
        // No output reads that channel, so all that it can add is error.
        rows.iter_mut().step_by(200).for_each(|value| *value = 60.0);
        weights.iter_mut().step_by(200).for_each(|weight| *weight = 0.0);
        assert!(relative_error(&rows, &weights, 200) < 0.07);
    }

    #[test]
    fn a_matrix_comes_back_from_its_bytes_and_zeros_stay_zeros() {
        let bytes = QuantisedMatrix::new(&waves(6, 0.7), 3).bytes().to_vec();
        assert!(QuantisedMatrix::from_bytes(bytes[1..].to_vec(), 3, 2).is_none());
        let matrix = QuantisedMatrix::from_bytes(bytes, 3, 2).unwrap();
        assert_eq!(matrix.product(&[0.0; 3], &Nothing, Instructions::best()), [0.0; 2]);
    }
}
