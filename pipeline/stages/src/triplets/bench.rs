//! `mcnoc-triplets bench`: how fast one core parses.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use mcnoc_language::Parser;
use mcnoc_schemas::Result;

const PASSES: usize = 5;

/// Lines of `path` a second, from text to triplets on one thread, as the median of a few passes.
pub fn bench(parser: &Parser, path: &Path) -> Result<f64> {
    let lines = super::text::read_lines(path)?.collect::<Result<Vec<_>>>()?;
    let mut rates: [f64; PASSES] = std::array::from_fn(|_| {
        let start = Instant::now();
        lines.iter().for_each(|line| drop(black_box(parser.triplets(line))));
        lines.len() as f64 / start.elapsed().as_secs_f64()
    });
    rates.sort_by(f64::total_cmp);
    Ok(rates[PASSES / 2])
}
