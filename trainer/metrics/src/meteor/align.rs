//! Chooses, among all the matches of two captions, those that make the alignment.
//!
//! METEOR searches with a beam, and the published scores have its particular choices in them, so
//! this is no search for the true optimum.

use std::cmp::Reverse;
use std::ops::Range;

const BEAM: usize = 40;

#[derive(Clone, Debug)]
pub(super) struct Match {
    pub(super) ours: Range<usize>,
    pub(super) theirs: Range<usize>,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Stage {
    Exact,
    Stem,
    Synonym,
    Paraphrase,
}

#[derive(Clone, Copy, Default)]
struct Path {
    /// Its last link.
    last: Option<usize>,
    /// The first word of the reference that it has not dealt with.
    next: usize,
    /// Where in the prediction its open chunk would go on.
    open: Option<usize>,
    credit: usize,
    chunks: usize,
    distance: usize,
}

impl Match {
    /// In the search, an inexact match counts half on each side, rounded down.
    fn credit(&self) -> usize {
        let divisor = if self.stage == Stage::Exact { 1 } else { 2 };
        self.ours.len() / divisor + self.theirs.len() / divisor
    }

    fn distance(&self) -> usize {
        self.ours.start.abs_diff(self.theirs.start)
    }
}

impl Path {
    fn close(&mut self) {
        self.chunks += usize::from(self.open.take().is_some());
    }
}

/// The chosen matches, and how many chunks they make. `lengths` are those of the prediction and the reference.
pub(super) fn align(matches: &[Match], lengths: [usize; 2]) -> (Vec<&Match>, usize) {
    let mut ours = vec![0; lengths[0]];
    let mut theirs = vec![0; lengths[1]];
    let mut starting: Vec<Vec<&Match>> = vec![Vec::new(); lengths[1]];
    for found in matches {
        ours[found.ours.clone()].iter_mut().chain(&mut theirs[found.theirs.clone()]).for_each(|count| *count += 1);
        starting[found.theirs.start].push(found);
    }
    let has_no_rival =
        |found: &Match| ours[found.ours.clone()].iter().chain(&theirs[found.theirs.clone()]).all(|&count| count == 1);

    let mut links: Vec<(&Match, Option<usize>)> = Vec::new();
    let mut paths = vec![Path::default()];
    let rank = |path: &Path| (Reverse(path.credit), path.chunks, path.distance);
    for (word, candidates) in starting.iter().enumerate() {
        let is_certain = matches!(candidates[..], [only] if has_no_rival(only));
        let mut longer = Vec::with_capacity(paths.len() * (candidates.len() + 1));
        for mut path in paths {
            if word < path.next {
                longer.push(path);
                continue;
            }
            for &found in candidates {
                let mut taken = std::iter::successors(path.last, |&link| links[link].1).map(|link| &links[link].0.ours);
                if taken.any(|span| span.start < found.ours.end && found.ours.start < span.end) {
                    continue;
                }
                links.push((found, path.last));
                longer.push(Path {
                    last: Some(links.len() - 1),
                    next: found.theirs.end,
                    open: Some(found.ours.end),
                    credit: path.credit + found.credit(),
                    chunks: path.chunks + usize::from(path.open.is_some_and(|open| open != found.ours.start)),
                    distance: path.distance + if is_certain { found.distance() } else { 0 },
                });
                // METEOR charges a match's distance to the alternatives that come after it.
                path.distance += found.distance();
            }
            if !is_certain {
                path.close();
                longer.push(path);
            }
        }
        longer.sort_by_key(rank);
        longer.truncate(BEAM);
        paths = longer;
    }
    paths.iter_mut().for_each(Path::close);
    let best = paths.into_iter().min_by_key(rank).unwrap_or_default();
    (std::iter::successors(best.last, |&link| links[link].1).map(|link| links[link].0).collect(), best.chunks)
}
