//! How a stage's parts are divided among workers.

use std::str::FromStr;

/// One worker's share of a stage's parts, written `I/N` with `I` from 0 to `N - 1`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Share {
    rank: usize,
    workers: usize,
}

impl Share {
    /// The share of a worker who is alone.
    pub const WHOLE: Self = Self { rank: 0, workers: 1 };

    /// The share of each of `workers`.
    pub fn each(workers: usize) -> impl Iterator<Item = Self> {
        (0..workers).map(move |rank| Self { rank, workers })
    }

    /// Its stretch of `count` parts, for work in which neighbours read the same input.
    pub fn stretch(self, count: usize) -> std::ops::Range<usize> {
        count * self.rank / self.workers..count * (self.rank + 1) / self.workers
    }

    /// Whether part `index` is this worker's.
    pub fn holds(self, index: usize) -> bool {
        index % self.workers == self.rank
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
        match numbers {
            Some((rank, workers)) if rank < workers => Ok(Self { rank, workers }),
            _ => Err("write I/N with I from 0 to N-1, such as 0/4".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_divide_the_parts() {
        let share: Share = "1/3".parse().unwrap();
        assert_eq!((0..7).filter(|&i| share.holds(i)).collect::<Vec<_>>(), [1, 4]);
        assert_eq!([share.stretch(7), Share::WHOLE.stretch(7)], [2..4, 0..7]);
        assert!(["3/3", "1/0", "2", "a/b"].iter().all(|text| text.parse::<Share>().is_err()));
    }
}
