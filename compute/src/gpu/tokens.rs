//! Top-k and sampling. A cube of threads shares each beam or row, and a step is one read-back.

use burn::prelude::Tensor;
use cubecl::prelude::*;

use super::launch::{GpuBackend, Launcher, UNITS, array, contiguous, integers, reduce};
use crate::kernels::tokens::{Continuation, Drawing, RULED_OUT, Ranked, RankedRow, Ranking};

/// Nothing else may hold `log_probabilities`, since the penalties are taken off where they lie.
pub(super) fn rank<B: GpuBackend>(log_probabilities: Tensor<B, 2>, ranking: &Ranking) -> Vec<Ranked> {
    let &Ranking { kinds, ref beams, width } = ranking;
    let gpu = Launcher::<B>::new(&log_probabilities.device());
    let scores = contiguous(log_probabilities);
    let [count, tokens] = scores.dims();
    let rows = || beams.iter().flatten();
    let penalties = || rows().flat_map(|row| &row.penalties);
    // A place and a total for each continuation, and then what was looked up.
    let first_lookup = 2 * width * beams.len();
    let output = gpu.integer_output(first_lookup + rows().map(|row| row.lookups.len()).sum::<usize>());

    let (cubes, size) = gpu.threads(count);
    look_up_and_penalise::launch(
        &gpu.client,
        cubes,
        size,
        array(&scores),
        gpu.starts(rows().map(|row| row.lookups.len())),
        gpu.list(rows().flat_map(|row| row.lookups.iter().copied())),
        gpu.starts(rows().map(|row| row.penalties.len())),
        gpu.list(penalties().map(|&(token, _)| token)),
        gpu.float_list(penalties().map(|&(_, cost)| cost)),
        integers(&output),
        count,
        tokens,
        first_lookup,
    );
    let (cubes, size) = gpu.cubes(beams.len(), UNITS);
    best_continuations::launch(
        &gpu.client,
        cubes,
        size,
        array(&scores),
        gpu.list(kinds.iter().map(|&kind| kind as usize)),
        gpu.starts(beams.iter().map(Vec::len)),
        gpu.list(rows().map(|row| row.allowed as usize)),
        gpu.float_list(rows().map(|row| row.total)),
        integers(&output),
        beams.len(),
        tokens,
        width,
    );

    let words = Vec::from_iter(output.into_data().iter::<i32>().map(i32::cast_unsigned));
    let mut looked_up = words[first_lookup..].iter().map(|&bits| f32::from_bits(bits));
    let continuation = |&[place, total]: &[u32; 2]| Continuation {
        row: place as usize / tokens,
        token: place as usize % tokens,
        total: f32::from_bits(total),
    };
    let of_beam = |(rows, best): (&Vec<RankedRow>, &[u32])| Ranked {
        best: best.as_chunks().0.iter().map(continuation).filter(|found| found.total > RULED_OUT).collect(),
        looked_up: rows.iter().map(|row| looked_up.by_ref().take(row.lookups.len()).collect()).collect(),
    };
    beams.iter().zip(words.chunks(2 * width)).map(of_beam).collect()
}

#[cube(launch)]
fn look_up_and_penalise(
    scores: &mut Array<f32>,
    lookup_starts: &Array<u32>,
    lookups: &Array<u32>,
    penalty_starts: &Array<u32>,
    penalised: &Array<u32>,
    costs: &Array<f32>,
    output: &mut Array<u32>,
    rows: usize,
    tokens: usize,
    first_lookup: usize,
) {
    let row = ABSOLUTE_POS;
    if row < rows {
        for at in lookup_starts[row] as usize..lookup_starts[row + 1] as usize {
            output[first_lookup + at] = u32::reinterpret(scores[row * tokens + lookups[at] as usize]);
        }
        for at in penalty_starts[row] as usize..penalty_starts[row + 1] as usize {
            let place = row * tokens + penalised[at] as usize;
            scores[place] -= costs[at];
        }
    }
}

/// Each round finds the best continuation that ranks after the last round's.
#[cube(launch)]
fn best_continuations(
    scores: &Array<f32>,
    kinds: &Array<u32>,
    beam_starts: &Array<u32>,
    allowed: &Array<u32>,
    totals: &Array<f32>,
    output: &mut Array<u32>,
    beams: usize,
    tokens: usize,
    width: usize,
) {
    // A spare cube repeats the last beam, so that every thread reaches every barrier.
    let beam = usize::min(CUBE_POS, beams - 1);
    let unit = UNIT_POS as usize;
    let first = beam_starts[beam] as usize;
    let mut last_total = f32::new(-RULED_OUT);
    let mut last_place = 0u32;
    let mut places = SharedMemory::<u32>::new(UNITS);
    for round in 0..width {
        let mut best = f32::new(RULED_OUT);
        let mut best_place = 0u32;
        for row in first..beam_starts[beam + 1] as usize {
            for token in range_stepped(unit, tokens, UNITS) {
                let place = ((row - first) * tokens + token) as u32;
                let total = totals[row] + scores[row * tokens + token];
                let is_left = total < last_total || (total == last_total && place > last_place);
                if is_left && total > best && kinds[token] & allowed[row] != 0 {
                    best = total;
                    best_place = place;
                }
            }
        }
        last_total = reduce(best, UNITS, true);
        places[unit] = select(best == last_total, best_place, u32::MAX);
        sync_cube();
        last_place = places[0];
        for other in 1..UNITS {
            last_place = u32::min(last_place, places[other]);
        }
        if unit == 0 {
            output[2 * (beam * width + round)] = last_place;
            output[2 * (beam * width + round) + 1] = u32::reinterpret(last_total);
        }
    }
}

pub(super) fn draw<B: GpuBackend>(log_probabilities: Tensor<B, 2>, drawing: &Drawing) -> Vec<Vec<(usize, f32)>> {
    let Drawing { kinds, rows, floor } = drawing;
    let gpu = Launcher::<B>::new(&log_probabilities.device());
    let output = gpu.integer_output(2 * rows.iter().map(|row| row.points.len()).sum::<usize>());
    let (cubes, size) = gpu.cubes(rows.len(), UNITS);
    inverse_cdf::launch(
        &gpu.client,
        cubes,
        size,
        array(&log_probabilities),
        gpu.list(kinds.iter().map(|&kind| kind as usize)),
        gpu.list(rows.iter().map(|row| row.allowed as usize)),
        gpu.starts(rows.iter().map(|row| row.points.len())),
        gpu.float_list(rows.iter().flat_map(|row| row.points.iter().copied())),
        integers(&output),
        rows.len(),
        kinds.len(),
        floor.ln().max(RULED_OUT),
    );
    let words = Vec::from_iter(output.into_data().iter::<i32>().map(i32::cast_unsigned));
    let mut drawn = words.as_chunks().0.iter().map(|&[token, score]| (token as usize, f32::from_bits(score)));
    rows.iter().map(|row| drawn.by_ref().take(row.points.len()).collect()).collect()
}

/// Each thread sums one stretch of the tokens. A point then walks over the stretches, and through its own.
#[cube(launch)]
fn inverse_cdf(
    scores: &Array<f32>,
    kinds: &Array<u32>,
    allowed: &Array<u32>,
    point_starts: &Array<u32>,
    points: &Array<f32>,
    output: &mut Array<u32>,
    rows: usize,
    tokens: usize,
    log_floor: f32,
) {
    let row = usize::min(CUBE_POS, rows - 1);
    let unit = UNIT_POS as usize;
    let mut own_highest = f32::new(RULED_OUT);
    for token in range_stepped(unit, tokens, UNITS) {
        if kinds[token] & allowed[row] != 0 {
            own_highest = f32::max(own_highest, scores[row * tokens + token]);
        }
    }
    let highest = reduce(own_highest, UNITS, true);
    let least = f32::min(log_floor, highest);

    let stretch = tokens.div_ceil(UNITS);
    let mut own_sum = 0.0f32;
    for token in unit * stretch..usize::min(tokens, (unit + 1) * stretch) {
        let score = scores[row * tokens + token];
        if kinds[token] & allowed[row] != 0 && score >= least {
            own_sum += f32::exp(score - highest);
        }
    }
    let mut sums = SharedMemory::<f32>::new(UNITS);
    sums[unit] = own_sum;
    let total = reduce(own_sum, UNITS, false);

    for at in range_stepped(point_starts[row] as usize + unit, point_starts[row + 1] as usize, UNITS) {
        // Where rounding leaves the point beyond the sum, both walks end at the last that may be drawn.
        let mut left = points[at] * total;
        let mut left_in_stretch = left;
        let mut first = 0usize;
        let mut is_found = false;
        for other in 0..UNITS {
            if !is_found && sums[other] > 0.0 {
                first = other * stretch;
                left_in_stretch = left;
                left -= sums[other];
                is_found = left <= 0.0;
            }
        }
        let mut drawn = 0usize;
        is_found = false;
        for token in first..usize::min(tokens, first + stretch) {
            let score = scores[row * tokens + token];
            if !is_found && kinds[token] & allowed[row] != 0 && score >= least {
                drawn = token;
                left_in_stretch -= f32::exp(score - highest);
                is_found = left_in_stretch <= 0.0;
            }
        }
        output[2 * at] = drawn as u32;
        output[2 * at + 1] = u32::reinterpret(scores[row * tokens + drawn]);
    }
}
