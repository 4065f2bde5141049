//! `mcnoc-triplets bench`: how fast one core parses.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use mcnoc_schemas::Result;

use mcnoc_prose::Parsers;

const PASSES: usize = 5;

/// Lines of `path` a second, from text to triplets on one thread, as the median of a few passes.
pub fn bench(parsers: &Parsers, path: &Path) -> anyhow::Result<f64> {
    let lines = super::text::read_lines(path)?.collect::<Result<Vec<_>>>()?;
    let pass = || -> Result<f64> {
        let start = Instant::now();
        for batch in lines.chunks(super::text::BATCH) {
            parsers
                .trees(batch.iter().map(String::as_str))?
                .iter()
                .for_each(|trees| drop(black_box(parsers.linear.triplets_of(trees))));
        }
        Ok(lines.len() as f64 / start.elapsed().as_secs_f64())
    };
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let mut rates = (0..PASSES).map(|_| one_thread.install(pass)).collect::<Result<Vec<_>>>()?;
    rates.sort_by(f64::total_cmp);
    Ok(rates[PASSES / 2])
}
