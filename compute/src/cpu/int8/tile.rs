//! The innermost loop of the int8 product, once for all instruction sets. Each gives the same integers, and scales and
//! adds them in the same order.

#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "loops of fixed lengths are unrolled into registers")]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::quantise::InputBlock;
use super::{BLOCK, PANEL, WeightBlock};

/// A way to multiply bytes. Holding one shows that the CPU has it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Instructions(Kind);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Plain,
}

/// Some rows of the left matrix and some panels of the right, each with `blocks` blocks.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub(super) rows: &'a [InputBlock],
    pub(super) panels: &'a [WeightBlock],
    pub(super) blocks: usize,
}

impl Instructions {
    /// All that this CPU has, the fastest first.
    pub fn available() -> Vec<Self> {
        let mut kinds = Vec::new();
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            let has_wide_vnni = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni");
            kinds.extend(has_wide_vnni.then_some(Kind::Avx512Vnni));
            kinds.extend(is_x86_feature_detected!("avxvnni").then_some(Kind::AvxVnni));
            kinds.push(Kind::Avx2);
        }
        kinds.push(Kind::Plain);
        kinds.into_iter().map(Self).collect()
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            Kind::Plain => "plain",
        }
    }

    /// Writes the product into `sums`, row after row, without the weights' scales.
    pub(super) fn multiply(self, operands: Operands, sums: &mut [f32]) {
        // SAFETY: `available` alone makes a value of this type, and has found its instructions.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Kind::Avx512Vnni => with_avx512_vnni(operands, sums),
                #[cfg(target_arch = "x86_64")]
                Kind::AvxVnni => with_avx_vnni(operands, sums),
                #[cfg(target_arch = "x86_64")]
                Kind::Avx2 => with_avx2(operands, sums),
                Kind::Plain => multiply::<Plain, 4, 1>(operands, sums),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512vnni")]
unsafe fn with_avx512_vnni(operands: Operands, sums: &mut [f32]) {
    unsafe { multiply::<Avx512Vnni, 6, 4>(operands, sums) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,avxvnni")]
unsafe fn with_avx_vnni(operands: Operands, sums: &mut [f32]) {
    unsafe { multiply::<Avx<true>, 6, 1>(operands, sums) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn with_avx2(operands: Operands, sums: &mut [f32]) {
    unsafe { multiply::<Avx<false>, 4, 1>(operands, sums) }
}

/// A sum for each column of a panel. Its methods need their instructions, and are safe in every other way.
trait PanelSums: Copy {
    unsafe fn filled(value: i32) -> Self;

    /// Each sum plus the dot product of `inputs` with its column's four weights.
    unsafe fn plus_products(self, weights: &[[u8; 4]; PANEL], inputs: [i8; 4]) -> Self;

    /// Adds each sum times `scale` to its total, with one rounding.
    unsafe fn add_scaled(self, scale: f32, totals: &mut [f32; PANEL]);
}

/// Works on `HIGH` rows and `WIDE` panels at a time, whose sums fill the registers.
#[inline(always)]
unsafe fn multiply<S: PanelSums, const HIGH: usize, const WIDE: usize>(operands: Operands, sums: &mut [f32]) {
    let Operands { rows, panels, blocks } = operands;
    let width = panels.len() / blocks * PANEL;
    for (group, panels) in panels.chunks_exact(WIDE * blocks).enumerate() {
        for (rows, sums) in rows.chunks(HIGH * blocks).zip(sums.chunks_mut(HIGH * width)) {
            let operands = Operands { rows, panels, blocks };
            let sums = &mut sums[group * WIDE * PANEL..];
            unsafe {
                match rows.len() / blocks {
                    1 => tile::<S, 1, WIDE>(operands, sums, width),
                    2 => tile::<S, 2, WIDE>(operands, sums, width),
                    3 => tile::<S, 3, WIDE>(operands, sums, width),
                    4 => tile::<S, 4, WIDE>(operands, sums, width),
                    5 if HIGH > 5 => tile::<S, 5, WIDE>(operands, sums, width),
                    _ => tile::<S, HIGH, WIDE>(operands, sums, width),
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn tile<S: PanelSums, const HIGH: usize, const WIDE: usize>(operands: Operands, sums: &mut [f32], width: usize) {
    let Operands { rows, panels, blocks } = operands;
    let rows: [&[InputBlock]; HIGH] = std::array::from_fn(|row| &rows[row * blocks..][..blocks]);
    let panels: [&[WeightBlock]; WIDE] = std::array::from_fn(|panel| &panels[panel * blocks..][..blocks]);
    let mut totals = [[[0.0; PANEL]; WIDE]; HIGH];
    for block in 0..blocks {
        // The totals stay in memory, which leaves the registers to the sums.
        let totals = std::hint::black_box(&mut totals);
        let mut whole = [[unsafe { S::filled(0) }; WIDE]; HIGH];
        for row in 0..HIGH {
            whole[row] = [unsafe { S::filled(rows[row][block].start) }; WIDE];
        }
        for four in 0..BLOCK / 4 {
            for row in 0..HIGH {
                for panel in 0..WIDE {
                    let inputs = rows[row][block].values[four];
                    whole[row][panel] = unsafe { whole[row][panel].plus_products(&panels[panel][block][four], inputs) };
                }
            }
        }
        for row in 0..HIGH {
            for panel in 0..WIDE {
                unsafe { whole[row][panel].add_scaled(rows[row][block].scale, &mut totals[row][panel]) };
            }
        }
    }
    for (row, totals) in totals.iter().enumerate() {
        sums[row * width..][..WIDE * PANEL].copy_from_slice(totals.as_flattened());
    }
}

#[derive(Clone, Copy)]
struct Plain([i32; PANEL]);

impl PanelSums for Plain {
    #[inline(always)]
    unsafe fn filled(value: i32) -> Self {
        Self([value; PANEL])
    }

    #[inline(always)]
    unsafe fn plus_products(mut self, weights: &[[u8; 4]; PANEL], inputs: [i8; 4]) -> Self {
        for (sum, weights) in self.0.iter_mut().zip(weights) {
            *sum += (0..4).map(|term| i32::from(weights[term]) * i32::from(inputs[term])).sum::<i32>();
        }
        self
    }

    #[inline(always)]
    unsafe fn add_scaled(self, scale: f32, totals: &mut [f32; PANEL]) {
        totals.iter_mut().zip(self.0).for_each(|(total, sum)| *total = (sum as f32).mul_add(scale, *total));
    }
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Avx<const HAS_VNNI: bool>([__m256i; 2]);

#[cfg(target_arch = "x86_64")]
impl<const HAS_VNNI: bool> PanelSums for Avx<HAS_VNNI> {
    #[inline(always)]
    unsafe fn filled(value: i32) -> Self {
        Self([unsafe { _mm256_set1_epi32(value) }; 2])
    }

    #[inline(always)]
    unsafe fn plus_products(mut self, weights: &[[u8; 4]; PANEL], inputs: [i8; 4]) -> Self {
        let weights: [__m256i; 2] = pulp::bytemuck::cast(*weights);
        for (sums, weights) in self.0.iter_mut().zip(weights) {
            *sums = unsafe {
                let inputs = _mm256_set1_epi32(pulp::bytemuck::cast(inputs));
                if HAS_VNNI {
                    _mm256_dpbusd_avx_epi32(*sums, weights, inputs)
                } else {
                    let pairs = _mm256_maddubs_epi16(weights, inputs);
                    _mm256_add_epi32(*sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                }
            };
        }
        self
    }

    #[inline(always)]
    unsafe fn add_scaled(self, scale: f32, totals: &mut [f32; PANEL]) {
        for (totals, sums) in totals.as_chunks_mut::<8>().0.iter_mut().zip(self.0) {
            let before = pulp::bytemuck::cast(*totals);
            *totals = pulp::bytemuck::cast(unsafe {
                _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums), _mm256_set1_ps(scale), before)
            });
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Avx512Vnni(__m512i);

#[cfg(target_arch = "x86_64")]
impl PanelSums for Avx512Vnni {
    #[inline(always)]
    unsafe fn filled(value: i32) -> Self {
        Self(unsafe { _mm512_set1_epi32(value) })
    }

    #[inline(always)]
    unsafe fn plus_products(self, weights: &[[u8; 4]; PANEL], inputs: [i8; 4]) -> Self {
        let weights = pulp::bytemuck::cast(*weights);
        Self(unsafe { _mm512_dpbusd_epi32(self.0, weights, _mm512_set1_epi32(pulp::bytemuck::cast(inputs))) })
    }

    #[inline(always)]
    unsafe fn add_scaled(self, scale: f32, totals: &mut [f32; PANEL]) {
        let before = pulp::bytemuck::cast(*totals);
        *totals =
            pulp::bytemuck::cast(unsafe { _mm512_fmadd_ps(_mm512_cvtepi32_ps(self.0), _mm512_set1_ps(scale), before) });
    }
}
