//! Streams the training shards in a seeded order, through a bounded shuffle buffer, on a thread of its own.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use mcnoc_schemas::Result;
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::table::{Example, Reader};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Batches that are ready before they are needed.
const AHEAD: usize = 4;

/// Calls `consume` on what `make` made of each step's images until it breaks, and returns how long it had to wait for them.
/// A step's images do not depend on where `steps` start.
pub(crate) fn feed<T: Send>(
    shards: &[Reader<Example>],
    settings: &TrainSettings,
    steps: Range<usize>,
    make: impl Fn(&[Example], usize) -> T + Send,
    mut consume: impl FnMut(usize, T) -> Result<ControlFlow<()>>,
) -> Result<Duration> {
    let steps_an_epoch = shards.iter().map(Reader::row_count).sum::<usize>().div_ceil(settings.batch_images);
    std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(AHEAD);
        let maker = scope.spawn(move || {
            for epoch in steps.start / steps_an_epoch..steps.end.div_ceil(steps_an_epoch) {
                let mut images = Epoch::new(shards, settings.shuffle_buffer, settings.seed, epoch as u64);
                for step in epoch * steps_an_epoch..steps.end.min((epoch + 1) * steps_an_epoch) {
                    let examples = images.next_batch(settings.batch_images)?;
                    if step >= steps.start && sender.send((step, make(&examples, step))).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        let mut waited = Duration::ZERO;
        let mut since = Instant::now();
        for (step, batch) in receiver {
            waited += since.elapsed();
            if consume(step, batch)?.is_break() {
                break;
            }
            since = Instant::now();
        }
        maker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| waited)
    })
}

/// One pass over the shards. It shuffles the row groups of all shards, and then draws images at
/// random from a buffer that those groups refill.
struct Epoch<'a> {
    groups: Vec<(&'a Reader<Example>, usize)>,
    buffer: Vec<Example>,
    capacity: usize,
    rng: ChaCha8Rng,
}

impl<'a> Epoch<'a> {
    /// The buffer holds at most `capacity` images and one row group.
    fn new(shards: &'a [Reader<Example>], capacity: usize, seed: u64, epoch: u64) -> Self {
        // The trainer counts its streams up from 0, so these count down.
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(u64::MAX - epoch);
        let mut groups: Vec<_> =
            shards.iter().flat_map(|shard| (0..shard.group_count()).map(move |group| (shard, group))).collect();
        groups.shuffle(&mut rng);
        Self { groups, buffer: Vec::new(), capacity, rng }
    }

    /// The next `size` images, fewer at the end of the pass, and none after it.
    fn next_batch(&mut self, size: usize) -> Result<Vec<Example>> {
        let mut batch = Vec::new();
        while batch.len() < size {
            while self.buffer.len() < self.capacity
                && let Some((shard, group)) = self.groups.pop()
            {
                for rows in shard.group(group) {
                    self.buffer.extend(rows?);
                }
            }
            if self.buffer.is_empty() {
                break;
            }
            batch.push(self.buffer.swap_remove(self.rng.random_range(0..self.buffer.len())));
        }
        Ok(batch)
    }
}

#[cfg(test)]
mod tests {
    use mcnoc_schemas::ImageId;
    use mcnoc_schemas::table::{self, ImageFeatures, Table};

    use super::*;

    #[test]
    fn each_image_comes_once_in_a_seeded_order_from_a_bounded_buffer() {
        let dir = tempfile::tempdir().unwrap();
        let shards = [0..300, 300..505].map(|ids| {
            let path = dir.path().join(ids.start.to_string());
            let image = |id| ImageFeatures { image_id: ImageId(id), width: 1, height: 1, ..Default::default() };
            table::write(&path, ids.map(|id| Example { image: image(id), ..Default::default() })).unwrap();
            Reader::open(&path).unwrap()
        });
        let order = |seed, number| {
            let mut epoch = Epoch::new(&shards, 50, seed, number);
            let mut ids = Vec::new();
            while let batch @ [_, ..] = &epoch.next_batch(10).unwrap()[..] {
                assert!(epoch.buffer.len() < 50 + Example::GROUP_ROWS);
                ids.extend(batch.iter().map(|example| example.image.image_id.0));
            }
            ids
        };
        let mut first = order(0, 0);
        assert_eq!(first, order(0, 0));
        assert!(first != order(0, 1) && first != order(1, 0));
        assert!(first[..250].iter().any(|&id| id >= 300) && first[250..].iter().any(|&id| id < 300));
        first.sort();
        assert_eq!(first, Vec::from_iter(0..505));
    }
}
