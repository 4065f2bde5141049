//! The matmul (GEMM).
//!
//! A recurrent layer multiplies a few rows by the same weights again and again. General libraries
//! lay those weights out anew for each product, which then costs as much as the product itself.
//! Here they are packed once, as a [`PackedMatrix`]. Each value is summed in the same order whatever the width of
//! the vectors, and the number of threads or of other rows.

use std::cell::Cell;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::tile::{COLUMNS, Gathered, InPlace, LINE, Product, ROWS, Tile};
use super::view::View;

/// The terms summed in one pass, so that a block of a panel stays in the second cache.
const DEPTH: usize = 384;
/// The tiles that are gathered in one pass over a matrix's columns: three cache lines of each.
const GROUP: usize = 8;
/// With fewer multiplications, waking another thread costs more than it saves.
const LEAST_SHARED: usize = 1 << 19;

thread_local!(static SPARE: [Cell<Vec<f32>>; 2] = const { [Cell::new(Vec::new()), Cell::new(Vec::new())] });

/// The right matrix of many products, laid out as the kernel reads it.
pub struct PackedMatrix {
    storage: Vec<f32>,
    shape: [usize; 2],
}

/// The right matrix of a product.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    /// For one product.
    Loose(View<'a>),
    /// For one of many.
    Packed(&'a PackedMatrix),
}

impl<'a> From<View<'a>> for Right<'a> {
    fn from(view: View<'a>) -> Self {
        Self::Loose(view)
    }
}

impl<'a> From<&'a PackedMatrix> for Right<'a> {
    fn from(packed: &'a PackedMatrix) -> Self {
        Self::Packed(packed)
    }
}

impl Right<'_> {
    fn shape(self) -> [usize; 2] {
        match self {
            Self::Loose(view) => view.shape,
            Self::Packed(packed) => packed.shape,
        }
    }
}

/// Written by all the threads, since one alone would keep the others waiting.
pub(crate) fn zeros(count: usize) -> Vec<f32> {
    rayon::iter::repeat_n(0.0, count).with_min_len(LEAST_SHARED / 8).collect()
}

/// Where `storage` first meets the start of a cache line.
fn aligned(storage: &[f32]) -> usize {
    storage.as_ptr().align_offset(4 * LINE).min(LINE)
}

impl PackedMatrix {
    /// A copy of `view`.
    pub fn new(view: View) -> Self {
        let [depth, columns] = view.shape;
        let mut storage = zeros(columns.next_multiple_of(COLUMNS) * depth + LINE);
        let start = aligned(&storage);
        let panels =
            storage[start..].par_chunks_mut(depth.max(1) * COLUMNS).zip((0..columns).into_par_iter().step_by(COLUMNS));
        panels.for_each(|(panel, first)| view.columns(first..columns.min(first + COLUMNS)).pack::<COLUMNS>(panel));
        Self { storage, shape: view.shape }
    }

    /// Its rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }
}

/// `left × right`, row after row.
pub fn matmul<'a>(left: View, right: impl Into<Right<'a>>) -> Vec<f32> {
    let right = right.into();
    let mut sums = zeros(left.shape[0] * right.shape()[1]);
    add_matmul(left, right, &mut sums);
    sums
}

/// `left × right`, with `bias` added to each row.
pub fn affine<'a>(left: View, right: impl Into<Right<'a>>, bias: &[f32]) -> Vec<f32> {
    let mut sums = zeros(left.shape[0] * bias.len());
    sums.par_chunks_mut(bias.len())
        .with_min_len(LEAST_SHARED / 8 / bias.len())
        .for_each(|row| row.copy_from_slice(bias));
    add_matmul(left, right, &mut sums);
    sums
}

/// Adds `left × right` to `sums`.
pub fn add_matmul<'a>(left: View, right: impl Into<Right<'a>>, sums: &mut [f32]) {
    gemm(Arch::new(), rayon::current_num_threads(), left, right.into(), sums);
}

/// As [`add_matmul`], on this thread alone, for a caller that has shared out the work already.
pub(crate) fn add_matmul_alone(left: View, right: &PackedMatrix, sums: &mut [f32]) {
    gemm(Arch::new(), 1, left, right.into(), sums);
}

fn gemm(arch: Arch, threads: usize, left: View, right: Right, sums: &mut [f32]) {
    let [rows, depth] = left.shape;
    let [terms, columns] = right.shape();
    assert!(depth == terms && sums.len() == rows * columns, "{rows} × {depth} by {terms} × {columns}");
    if rows * depth * columns == 0 {
        return;
    }
    let threads = if rows * depth * columns < LEAST_SHARED { 1 } else { threads };
    // Rows are read where they lie. Columns are gathered into tiles first: `[tiles, depth, ROWS]`.
    let mut tiles = SPARE.with(|spare| spare[0].take());
    if left.strides[1] != 1 {
        let size = rows.next_multiple_of(ROWS) * depth;
        tiles.resize(tiles.len().max(size), 0.0);
        let gather = |(group, tiles): (usize, &mut [f32])| {
            left.rows(group * GROUP * ROWS..rows.min((group + 1) * GROUP * ROWS)).gather::<ROWS>(tiles);
        };
        tiles[..size].par_chunks_mut(GROUP * ROWS * depth).enumerate().for_each(gather);
    }

    // Threads share the panels if there are enough of them, and else the rows.
    let panels = columns.div_ceil(COLUMNS);
    let [high, wide] = if panels >= 2 * threads || rows <= columns {
        [rows.next_multiple_of(ROWS), panels.div_ceil(threads) * COLUMNS]
    } else {
        [rows.div_ceil(threads).next_multiple_of(ROWS), columns]
    };
    let mut parts = Vec::new();
    for (top, sums) in (0..rows).step_by(high).zip(sums.chunks_mut(high * columns)) {
        let start = parts.len();
        let left = left.rows(top..rows.min(top + high));
        let tiles = (left.strides[1] != 1).then(|| &tiles[top * depth..]);
        let part = |first: usize| Part { left, tiles, right, first, sums: Vec::with_capacity(high) };
        parts.extend((0..columns).step_by(wide).map(part));
        for row in sums.chunks_mut(columns) {
            parts[start..].iter_mut().zip(row.chunks_mut(wide)).for_each(|(part, cells)| part.sums.push(cells));
        }
    }
    if parts.len() == 1 {
        parts.into_iter().for_each(|part| arch.dispatch(part));
    } else {
        parts.into_par_iter().for_each(|part| arch.dispatch(part));
    }
    SPARE.with(|spare| spare[0].set(tiles));
}

/// One thread's share of a product.
struct Part<'a> {
    /// Its rows of the left matrix, and the same as tiles if they were gathered.
    left: View<'a>,
    tiles: Option<&'a [f32]>,
    right: Right<'a>,
    /// Its first column.
    first: usize,
    sums: Vec<&'a mut [f32]>,
}

impl WithSimd for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let depth = self.right.shape()[0];
        let width = self.sums[0].len();
        let mut buffer = SPARE.with(|spare| spare[1].take());
        buffer.resize(DEPTH * COLUMNS + LINE, 0.0);
        let start = aligned(&buffer);
        // The tiles share out the next block and ask for it a little at a time, to hide the wait for memory.
        let pace = COLUMNS.div_ceil(self.sums.len().div_ceil(ROWS)).min(LINE);
        for column in (0..width).step_by(COLUMNS) {
            let first = self.first + column;
            let count = COLUMNS.min(width - column);
            for top in (0..depth).step_by(DEPTH) {
                let terms = DEPTH.min(depth - top);
                let onward = match self.right {
                    Right::Packed(packed) => {
                        &packed.storage[aligned(&packed.storage) + first * depth + top * COLUMNS..]
                    }
                    Right::Loose(view) => {
                        view.columns(first..first + count).rows(top..top + terms).pack::<COLUMNS>(&mut buffer[start..]);
                        &buffer[start..start + terms * COLUMNS]
                    }
                };
                let (block, next) = onward.split_at(terms * COLUMNS);
                for (index, sums) in self.sums.chunks_mut(ROWS).enumerate() {
                    let ahead = next.get(index * terms * pace..).filter(|_| index * pace < COLUMNS).unwrap_or(block);
                    let tile = Tile { right: block.as_chunks().0, ahead, pace, columns: column..column + count };
                    if let Some(tiles) = self.tiles {
                        let left = &tiles[(index * depth + top) * ROWS..].as_chunks::<ROWS>().0[..terms];
                        simd.vectorize(Product { tile, left: Gathered(left), sums });
                    } else {
                        let View { values, strides, .. } = self.left;
                        let row = |row: usize| &values[(index * ROWS + row.min(sums.len() - 1)) * strides[0] + top..];
                        simd.vectorize(Product { tile, left: InPlace(std::array::from_fn(row)), sums });
                    }
                }
            }
        }
        SPARE.with(|spare| spare[1].set(buffer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whole numbers, whose sums are exact in any order.
    fn numbers(count: usize, seed: usize) -> Vec<f32> {
        (0..count).map(|n| ((n * n + seed * n) % 7) as f32 - 3.0).collect()
    }

    #[test]
    fn every_shape_layout_and_instruction_set_gives_the_plain_product() {
        let mut arches = vec![Arch::new(), Arch::Scalar];
        #[cfg(target_arch = "x86_64")]
        arches.extend(pulp::x86::V3::try_new().map(Arch::V3));
        for [rows, depth, columns] in [[1, 1, 1], [3, 0, 2], [8, 5, 1], [10, 400, 300], [700, 19, 70], [65, 1100, 129]]
        {
            let a = numbers((rows + 1) * (depth + 1), 1);
            let b = numbers((depth + 1) * (columns + 1), 2);
            let layouts = |values, [high, wide]: [usize; 2]| {
                [View::new(values, wide + 1), View::new(values, high + 1).transposed()]
                    .map(|all| all.rows(1..high + 1).columns(1..wide + 1))
            };
            for left in layouts(&a, [rows, depth]) {
                for right in layouts(&b, [depth, columns]) {
                    let at = |view: View, row: usize, column: usize| {
                        view.values[row * view.strides[0] + column * view.strides[1]]
                    };
                    let plain = |cell: usize| {
                        (0..depth).fold(1.0, |sum, n| sum + at(left, cell / columns, n) * at(right, n, cell % columns))
                    };
                    let expected = Vec::from_iter((0..rows * columns).map(plain));
                    let packed = PackedMatrix::new(right);
                    for (arch, right) in
                        arches.iter().flat_map(|&arch| [(arch, right.into()), (arch, Right::from(&packed))])
                    {
                        let mut sums = vec![1.0; rows * columns];
                        gemm(arch, 3, left, right, &mut sums);
                        assert!(sums == expected, "{rows} × {depth} × {columns} on {arch:?}");
                    }
                }
            }
        }
    }
}
