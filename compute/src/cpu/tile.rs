//! The matmul's innermost loop, which keeps a tile of sums in registers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

/// The rows of a tile. With four vectors a row, its sums fill 24 of AVX-512's 32 registers, and with two, 12 of AVX2's 16.
pub(super) const ROWS: usize = 6;
/// The columns of a panel of the right matrix.
pub(super) const COLUMNS: usize = 64;
/// The values in a cache line.
pub(super) const LINE: usize = 16;
/// The terms in one turn of the loop, which share its counting.
const RUN: usize = 4;

/// The part of the right matrix that one tile of sums needs.
pub(super) struct Tile<'a> {
    pub(super) right: &'a [[f32; COLUMNS]],
    /// What to prefetch, and how many values of it with each term.
    pub(super) ahead: &'a [f32],
    pub(super) pace: usize,
    pub(super) columns: Range<usize>,
}

/// The rows of the left matrix that one tile of sums needs.
pub(super) trait LeftRows: Copy {
    /// Reads `runs` runs of `LENGTH` terms from `first_term` on, by row, run and place in the run. The bounds are
    /// checked here, so that the loop has no checks.
    fn in_runs<const LENGTH: usize>(self, first_term: usize, runs: usize) -> impl Fn(usize, usize, usize) -> f32;
}

/// Each row where it lies.
#[derive(Clone, Copy)]
pub(super) struct InPlace<'a>(pub(super) [&'a [f32]; ROWS]);

/// A copy that has each term's rows side by side.
#[derive(Clone, Copy)]
pub(super) struct Gathered<'a>(pub(super) &'a [[f32; ROWS]]);

impl LeftRows for InPlace<'_> {
    #[inline(always)]
    fn in_runs<const LENGTH: usize>(self, first_term: usize, runs: usize) -> impl Fn(usize, usize, usize) -> f32 {
        let mut rows: [&[[f32; LENGTH]]; ROWS] = [&[]; ROWS];
        for (row, values) in rows.iter_mut().zip(self.0) {
            *row = &values[first_term..].as_chunks().0[..runs];
        }
        #[inline(always)]
        move |row, run, place| rows[row][run][place]
    }
}

impl LeftRows for Gathered<'_> {
    #[inline(always)]
    fn in_runs<const LENGTH: usize>(self, first_term: usize, runs: usize) -> impl Fn(usize, usize, usize) -> f32 {
        let terms = &self.0[first_term..].as_chunks::<LENGTH>().0[..runs];
        #[inline(always)]
        move |row, run, place| terms[run][place][row]
    }
}

/// Adds `left × tile` to `sums`. It is compiled as a function of its own, so that its loop has every register.
pub(super) struct Product<'a, 'b, L> {
    pub(super) tile: Tile<'a>,
    pub(super) left: L,
    pub(super) sums: &'a mut [&'b mut [f32]],
}

impl<L: LeftRows> WithSimd for Product<'_, '_, L> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (S::REGISTER_COUNT >= 32, self.sums.len()) {
            (true, ..=2) => self.add::<S, 2, 4>(simd),
            (true, ..=4) => self.add::<S, 4, 4>(simd),
            (true, _) => self.add::<S, ROWS, 4>(simd),
            (false, ..=3) => self.add::<S, 3, 2>(simd),
            (false, _) => self.add::<S, ROWS, 2>(simd),
        }
    }
}

impl<L: LeftRows> Product<'_, '_, L> {
    /// Works on `HIGH` rows and `WIDE` vectors at a time.
    #[inline(always)]
    fn add<S: Simd, const HIGH: usize, const WIDE: usize>(self, simd: S) {
        let width = WIDE * size_of::<S::f32s>() / size_of::<f32>();
        let Range { start, end } = self.tile.columns;
        for first in (0..(end - start).min(COLUMNS)).step_by(width) {
            let totals = [[simd.splat_f32s(0.0); WIDE]; HIGH];
            let totals = self.with_runs::<S, HIGH, WIDE, RUN>(simd, totals, 0, first);
            let totals = self.with_runs::<S, HIGH, WIDE, 1>(simd, totals, self.tile.right.len() / RUN * RUN, first);
            for (index, totals) in totals.iter().enumerate() {
                let Some(row) = self.sums.get_mut(index) else { break };
                let cells = &mut row[start + first..end];
                if cells.len() >= width {
                    for (cell, &total) in S::as_mut_simd_f32s(&mut cells[..width]).0.iter_mut().zip(totals) {
                        *cell = simd.add_f32s(*cell, total);
                    }
                } else {
                    // A copy, since the address of the sums themselves would keep them out of the registers.
                    let totals = *totals;
                    cells
                        .iter_mut()
                        .zip(pulp::bytemuck::cast_slice::<_, f32>(&totals))
                        .for_each(|(cell, total)| *cell += total);
                }
            }
        }
    }

    /// `totals`, which are of the columns from `first` on, plus every whole run of `LENGTH` terms from `first_term` on.
    #[inline(always)]
    fn with_runs<S: Simd, const HIGH: usize, const WIDE: usize, const LENGTH: usize>(
        &self,
        simd: S,
        mut totals: [[S::f32s; WIDE]; HIGH],
        first_term: usize,
        first: usize,
    ) -> [[S::f32s; WIDE]; HIGH] {
        let width = WIDE * size_of::<S::f32s>() / size_of::<f32>();
        let Tile { right, ahead, pace, .. } = self.tile;
        let (runs, _) = right[first_term..].as_chunks::<LENGTH>();
        let left = self.left.in_runs::<LENGTH>(first_term, runs.len());
        let first = first.min(COLUMNS - width);
        for (run, terms) in runs.iter().enumerate() {
            // The passes over a panel's columns share out the prefetches of a run.
            for share in 0..width * LENGTH / COLUMNS {
                prefetch(ahead.as_ptr().wrapping_add((run * LENGTH + first * LENGTH / COLUMNS + share) * pace));
            }
            for (place, right) in terms.iter().enumerate() {
                let (right, _) = S::as_simd_f32s(&right[first..first + width]);
                for (row, totals) in totals.iter_mut().enumerate() {
                    let left = simd.splat_f32s(left(row, run, place));
                    for (total, &right) in totals.iter_mut().zip(right) {
                        *total = simd.mul_add_e_f32s(left, right, *total);
                    }
                }
            }
        }
        totals
    }
}

#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(_place: *const f32) {
    // SAFETY: every x86-64 has this instruction, and it never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_place.cast());
    }
}
