//! A matmul whose operands are rounded to bfloat16, for CPUs with AVX-512 BF16. It sums in f32.

use super::matmul::add_matmul;
use super::view::View;

/// Adds `left × right` to `sums`. A CPU without the instructions does not round the operands.
pub(crate) fn add_rounded_matmul(left: View, right: View, sums: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if avx512::try_add_matmul(left, right, sums) {
        return;
    }
    add_matmul(left, right, sums);
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx512 {
    use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps, _mm512_setzero_ps};
    use std::mem::transmute;

    use rayon::prelude::*;

    use super::View;
    use crate::vectorised;

    /// A tile's sums fill 24 of the 32 registers.
    const ROWS: usize = 6;
    const VECTORS: usize = 4;
    const LANES: usize = 16;
    const COLUMNS: usize = VECTORS * LANES;

    /// Two terms of each of a panel's columns.
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Pairs([u32; COLUMNS]);

    /// Two values as bfloat16, each rounded to the nearest, the first in the low half.
    #[inline(always)]
    fn pair(first: f32, second: f32) -> u32 {
        (first.to_bits().wrapping_add(0x8000) >> 16) | (second.to_bits().wrapping_add(0x8000) & 0xffff_0000)
    }

    /// False, and nothing is done, without the instructions or for an odd or scattered row of `left`.
    pub(super) fn try_add_matmul(left: View, right: View, sums: &mut [f32]) -> bool {
        let [rows, depth] = left.shape;
        let columns = right.shape[1];
        let has_instructions = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bf16");
        if !has_instructions || !depth.is_multiple_of(2) || left.strides[1] != 1 || rows * depth * columns == 0 {
            return false;
        }
        assert!(right.shape[0] == depth && sums.len() == rows * columns);
        let panels: Vec<Vec<Pairs>> = (0..columns)
            .into_par_iter()
            .step_by(COLUMNS)
            .map(|first| pack_panel(right.columns(first..columns.min(first + COLUMNS))))
            .collect();
        let share = rows.div_ceil(rayon::current_num_threads()).next_multiple_of(ROWS);
        sums.par_chunks_mut(share * columns).enumerate().for_each(|(part, sums)| {
            let left = pack_rows(left.rows(part * share..rows.min((part + 1) * share)));
            // SAFETY: the CPU has both features, as was checked above.
            unsafe { multiply(&left, &panels, sums, columns) }
        });
        true
    }

    /// Filled up with zeros to whole tiles.
    fn pack_rows(left: View) -> Vec<u32> {
        let [rows, depth] = left.shape;
        let mut packed = vec![0; rows.next_multiple_of(ROWS) * depth / 2];
        vectorised! {
            for (row, packed) in packed.chunks_exact_mut(depth / 2).take(rows).enumerate() {
                let values = left.values[row * left.strides[0]..][..depth].as_chunks().0;
                for (packed, &[first, second]) in packed.iter_mut().zip(values) {
                    *packed = pair(first, second);
                }
            }
        }
        packed
    }

    fn pack_panel(right: View) -> Vec<Pairs> {
        let [depth, columns] = right.shape;
        let mut panel = vec![Pairs([0; COLUMNS]); depth / 2];
        if right.strides[1] == 1 {
            let row = |index: usize| &right.values[index * right.strides[0]..][..columns];
            vectorised! {
                for (term, Pairs(packed)) in panel.iter_mut().enumerate() {
                    for ((packed, &first), &second) in packed.iter_mut().zip(row(2 * term)).zip(row(2 * term + 1)) {
                        *packed = pair(first, second);
                    }
                }
            }
        } else {
            let by_column = pack_rows(right.transposed());
            // A square at a time stays in the first cache while it is turned.
            for (top, square) in (0..).step_by(COLUMNS).zip(panel.chunks_mut(COLUMNS)) {
                for (column, values) in by_column.chunks_exact(depth / 2).take(columns).enumerate() {
                    square.iter_mut().zip(&values[top..]).for_each(|(Pairs(packed), &value)| packed[column] = value);
                }
            }
        }
        panel
    }

    #[target_feature(enable = "avx512f,avx512bf16")]
    fn multiply(left: &[u32], panels: &[Vec<Pairs>], sums: &mut [f32], columns: usize) {
        for (first, panel) in (0..).step_by(COLUMNS).zip(panels) {
            let terms = panel.len();
            for (left, sums) in left.chunks_exact(ROWS * terms).zip(sums.chunks_mut(ROWS * columns)) {
                let left: [&[u32]; ROWS] = std::array::from_fn(|row| &left[row * terms..][..terms]);
                let mut totals = [[_mm512_setzero_ps(); VECTORS]; ROWS];
                for (term, Pairs(right)) in panel.iter().enumerate() {
                    // SAFETY, here and below: the two types have one size, and any bits are a value of each.
                    let right = unsafe { transmute::<[u32; COLUMNS], [__m512bh; VECTORS]>(*right) };
                    for (totals, left) in totals.iter_mut().zip(left) {
                        let left = unsafe { transmute::<[u32; LANES], __m512bh>([left[term]; LANES]) };
                        for (total, right) in totals.iter_mut().zip(right) {
                            *total = _mm512_dpbf16_ps(*total, left, right);
                        }
                    }
                }
                for (totals, row) in totals.into_iter().zip(sums.chunks_exact_mut(columns)) {
                    let totals = unsafe { transmute::<[__m512; VECTORS], [f32; COLUMNS]>(totals) };
                    row[first..].iter_mut().zip(totals).for_each(|(sum, total)| *sum += total);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_whole_numbers_give_the_exact_product_in_every_shape_and_layout() {
        let numbers =
            |count: usize, seed: usize| Vec::from_iter((0..count).map(|n| ((n * n + seed * n) % 7) as f32 - 3.0));
        for [rows, depth, columns] in [[1, 2, 1], [5, 3, 4], [13, 200, 130], [70, 18, 64]] {
            let left = numbers(rows * depth, 1);
            let right = numbers(depth * columns, 2);
            for right in [View::new(&right, columns), View::new(&right, depth).transposed()] {
                let [mut rounded, mut exact] = [0; 2].map(|_| vec![1.0; rows * columns]);
                add_rounded_matmul(View::new(&left, depth), right, &mut rounded);
                add_matmul(View::new(&left, depth), right, &mut exact);
                assert!(rounded == exact, "{rows} × {depth} × {columns}");
            }
        }
    }
}
