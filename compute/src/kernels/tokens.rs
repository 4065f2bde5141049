//! Chooses next tokens where their log-probabilities lie, so that only the choices are read back.
//!
//! Each token has a kind, which is one bit. A row may take only the kinds that it allows.

use rayon::prelude::*;

use crate::cpu::Matrix;
use crate::vectorised;

/// The penalty that rules a token out.
pub const BARRED: f32 = 1e30;
/// No total this low is ever chosen.
pub(crate) const RULED_OUT: f32 = -1e20;
/// A scan passes over this many tokens at once, unless one of them is high enough.
const BLOCK: usize = 32;

/// A hypothesis of a beam.
#[derive(Default)]
pub struct RankedRow {
    /// Its log-probability so far.
    pub total: f32,
    /// The kinds of token that may follow.
    pub allowed: u32,
    /// Tokens, and what each loses.
    pub penalties: Vec<(usize, f32)>,
    /// The tokens whose log-probabilities are wanted, before any penalty.
    pub lookups: Vec<usize>,
}

/// One step of many beams, whose rows follow one another.
pub struct Ranking<'a> {
    /// The kind of each token.
    pub kinds: &'a [u32],
    /// The rows of each beam.
    pub beams: Vec<Vec<RankedRow>>,
    /// The continuations that each keeps.
    pub width: usize,
}

/// A row of a beam, and a token for it.
#[derive(Clone, Copy, Debug)]
pub struct Continuation {
    /// Counted within the beam.
    pub row: usize,
    /// Its column.
    pub token: usize,
    /// The row's total, plus the token's log-probability, less its penalties.
    pub total: f32,
}

/// What a [`Ranking`] gives for one beam.
pub struct Ranked {
    /// The highest first. The earlier row, and then the lower token, wins a tie.
    pub best: Vec<Continuation>,
    /// For each row, in the order of its lookups.
    pub looked_up: Vec<Vec<f32>>,
}

/// A row that tokens are drawn for.
pub struct DrawnRow {
    /// The kinds of token that may be drawn, of which there is at least one.
    pub allowed: u32,
    /// Each draw's place in the cumulative distribution, from 0 to 1.
    pub points: Vec<f32>,
}

/// One step of sampling.
pub struct Drawing<'a> {
    /// The kind of each token.
    pub kinds: &'a [u32],
    /// One for each row of the log-probabilities.
    pub rows: Vec<DrawnRow>,
    /// A token with less probability is not drawn, unless it is the likeliest that is allowed.
    pub floor: f32,
}

/// Calls `visit` with each token whose score reaches the bar, which starts at `least`, and is then what `visit` returned.
#[inline(always)]
fn scan(scores: &[f32], mut least: f32, mut visit: impl FnMut(usize, f32) -> f32) {
    for (first, block) in (0..).step_by(BLOCK).zip(scores.chunks(BLOCK)) {
        if block.iter().fold(false, |any, &score| any | (score >= least)) {
            for (token, &score) in (first..).zip(block) {
                if score >= least {
                    least = visit(token, score);
                }
            }
        }
    }
}

pub(crate) fn rank_on_the_host(log_probabilities: &Matrix, ranking: &Ranking) -> Vec<Ranked> {
    let firsts =
        Vec::from_iter(ranking.beams.iter().scan(0, |end, rows| Some(std::mem::replace(end, *end + rows.len()))));
    let of_beam = |(rows, first): (&Vec<RankedRow>, usize)| {
        let mut best = Vec::<Continuation>::new();
        let mut looked_up = Vec::new();
        let bar = |best: &[Continuation]| best.get(ranking.width - 1).map_or(RULED_OUT, |last| last.total);
        for (row, request) in rows.iter().enumerate() {
            let scores = log_probabilities.row(first + row);
            looked_up.push(request.lookups.iter().map(|&token| scores[token]).collect());
            vectorised!(scan(scores, bar(&best) - request.total, |token, score| {
                let penalties = request.penalties.iter().filter(|(penalised, _)| *penalised == token);
                let total = request.total + penalties.fold(score, |score, (_, cost)| score - cost);
                if ranking.kinds[token] & request.allowed != 0 && total > bar(&best) {
                    best.insert(best.partition_point(|other| other.total >= total), Continuation { row, token, total });
                    best.truncate(ranking.width);
                }
                bar(&best) - request.total
            }));
        }
        Ranked { best, looked_up }
    };
    ranking.beams.par_iter().zip(firsts).map(of_beam).collect()
}

pub(crate) fn draw_on_the_host(log_probabilities: &Matrix, drawing: &Drawing) -> Vec<Vec<(usize, f32)>> {
    let of_row = |(row, DrawnRow { allowed, points }): (usize, &DrawnRow)| {
        let scores = log_probabilities.row(row);
        let is_allowed = |token: usize| drawing.kinds[token] & allowed != 0;
        let mut highest = f32::MIN;
        vectorised!(scan(scores, highest, |token, score| {
            highest = if is_allowed(token) { score } else { highest };
            highest
        }));
        let least = drawing.floor.ln().min(highest);
        let mut total = 0.0;
        let mut cumulative = Vec::new();
        vectorised!(scan(scores, least, |token, score| {
            if is_allowed(token) {
                total += (score - highest).exp();
                cumulative.push((token, total));
            }
            least
        }));
        let draw = |point: &f32| {
            let found = cumulative.get(cumulative.partition_point(|entry| entry.1 < point * total));
            let token = found.or(cumulative.last()).map_or(0, |entry| entry.0);
            (token, scores[token])
        };
        points.iter().map(draw).collect()
    };
    drawing.rows.par_iter().enumerate().map(of_row).collect()
}
