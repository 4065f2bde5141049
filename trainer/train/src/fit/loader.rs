//! Streams the training shards in a seeded order, through a bounded shuffle buffer, on threads of their own.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::thread::Scope;
use std::time::{Duration, Instant};

use mcnoc_schemas::Result;
use mcnoc_schemas::config::TrainSettings;
use mcnoc_schemas::table::{Example, PhotolessText, Reader, Table};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// The batches that each worker has ready before they are needed.
const AHEAD: usize = 2;
/// More would only hold more batches in memory.
const MOST_WORKERS: usize = 8;

/// A step, with its images and its texts.
type Drawn = (usize, Vec<Example>, Vec<PhotolessText>);

/// The batches of some steps, in order. They depend neither on where those steps start nor on the number of threads.
pub(super) struct Loader<T> {
    /// The workers take the steps in turn.
    workers: Vec<Receiver<Result<T>>>,
    taken: usize,
    /// For batches that were not ready.
    pub(super) waited: Duration,
}

/// Half of the threads, since the others read row groups and feed the device.
pub(super) fn usual_workers() -> usize {
    (rayon::current_num_threads() / 2).clamp(1, MOST_WORKERS)
}

impl<T: Send> Loader<T> {
    /// One thread draws each step's images and texts, and `workers` others `make` its batch. They end at an error, or when
    /// the loader is dropped.
    pub(super) fn spawn<'scope>(
        scope: &'scope Scope<'scope, '_>,
        shards: &'scope [Reader<Example>],
        mut texts: TextStream<'scope>,
        steps: Range<usize>,
        workers: usize,
        make: &'scope (impl Fn(&[Example], &[PhotolessText], usize) -> Result<T> + Sync),
    ) -> Self
    where
        T: 'scope,
    {
        let start_worker = |_| {
            let (give, given) = mpsc::sync_channel::<Result<Drawn>>(0);
            let (hand_in, made) = mpsc::sync_channel(AHEAD);
            let batch = move |(step, examples, texts): Drawn| make(&examples, &texts, step);
            scope.spawn(move || given.into_iter().try_for_each(|drawn| hand_in.send(drawn.and_then(batch))).is_ok());
            (give, made)
        };
        let (senders, workers): (Vec<_>, Vec<_>) = (0..workers).map(start_worker).unzip();
        let TrainSettings { batch_images, shuffle_buffer, seed, .. } = *texts.settings;
        let steps_an_epoch = shards.iter().map(Reader::row_count).sum::<usize>().div_ceil(batch_images);
        scope.spawn(move || {
            for epoch in steps.start / steps_an_epoch..steps.end.div_ceil(steps_an_epoch) {
                let mut images = Epoch::new(shards, shuffle_buffer, seed, epoch as u64);
                for step in epoch * steps_an_epoch..steps.end.min((epoch + 1) * steps_an_epoch) {
                    let drawn = match images.next_batch(batch_images) {
                        Ok(_) if step < steps.start => continue,
                        examples => examples.and_then(|examples| Ok((step, examples, texts.of_step(step)?))),
                    };
                    let has_failed = drawn.is_err();
                    if senders[step.saturating_sub(steps.start) % senders.len()].send(drawn).is_err() || has_failed {
                        return;
                    }
                }
            }
        });
        Self { workers, taken: 0, waited: Duration::ZERO }
    }
}

impl<T> Iterator for Loader<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let since = Instant::now();
        let batch = self.workers[self.taken % self.workers.len()].recv().ok();
        self.taken += 1;
        self.waited += since.elapsed();
        batch
    }
}

/// Text without photos. It has passes of its own, since there may be far more or less of it than of images.
pub(super) struct TextStream<'a> {
    tables: &'a [Reader<PhotolessText>],
    settings: &'a TrainSettings,
    /// The texts of a step.
    batch: usize,
    /// The current pass, and the step that its next batch is for.
    pass: Option<(Epoch<'a, PhotolessText>, usize)>,
}

impl<'a> TextStream<'a> {
    pub(super) fn new(tables: &'a [Reader<PhotolessText>], batch: usize, settings: &'a TrainSettings) -> Self {
        Self { tables, settings, batch, pass: None }
    }

    /// They depend on `step` alone, and come quickest for the step after the last.
    fn of_step(&mut self, step: usize) -> Result<Vec<PhotolessText>> {
        let steps_a_pass = self.tables.iter().map(Reader::row_count).sum::<usize>().div_ceil(self.batch);
        if steps_a_pass == 0 {
            return Ok(Vec::new());
        }
        let first = step - step % steps_a_pass;
        let TrainSettings { shuffle_buffer, seed, .. } = *self.settings;
        let current = self.pass.take().filter(|&(_, next)| first < next && next <= step);
        let (mut texts, next) = current
            .unwrap_or_else(|| (Epoch::new(self.tables, shuffle_buffer, !seed, (step / steps_a_pass) as u64), first));
        (next..step).try_for_each(|_| texts.next_batch(self.batch).map(drop))?;
        let batch = texts.next_batch(self.batch);
        self.pass = Some((texts, step + 1));
        batch
    }
}

/// One pass over the shards. It shuffles the row groups of all shards, and then draws images at
/// random from a buffer that those groups refill.
struct Epoch<'a, T: Table> {
    groups: Vec<(&'a Reader<T>, usize)>,
    /// The groups that have been read ahead. The next is the last, as in `groups`.
    read: Vec<Result<Vec<Vec<T>>>>,
    buffer: Vec<T>,
    capacity: usize,
    rng: ChaCha8Rng,
}

impl<'a, T: Table + Send> Epoch<'a, T> {
    /// The buffer holds at most `capacity` images and one row group.
    fn new(shards: &'a [Reader<T>], capacity: usize, seed: u64, epoch: u64) -> Self {
        // The trainer counts its streams up from 0, so these count down.
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(u64::MAX - epoch);
        let mut groups: Vec<_> =
            shards.iter().flat_map(|shard| (0..shard.group_count()).map(move |group| (shard, group))).collect();
        groups.shuffle(&mut rng);
        Self { groups, read: Vec::new(), buffer: Vec::new(), capacity, rng }
    }

    /// It decodes several at once, each on a thread of its own.
    fn next_group(&mut self) -> Option<Result<Vec<Vec<T>>>> {
        if self.read.is_empty() {
            let next = self.groups.split_off(self.groups.len().saturating_sub(usual_workers()));
            self.read = next.into_par_iter().map(|(shard, group)| shard.group(group).collect()).collect();
        }
        self.read.pop()
    }

    /// The next `size` images, fewer at the end of the pass, and none after it.
    fn next_batch(&mut self, size: usize) -> Result<Vec<T>> {
        let mut batch = Vec::new();
        while batch.len() < size {
            while self.buffer.len() < self.capacity
                && let Some(group) = self.next_group()
            {
                self.buffer.extend(group?.into_iter().flatten());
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
    use mcnoc_schemas::table::{self, ImageFeatures};

    use super::*;

    #[test]
    fn a_steps_texts_do_not_depend_on_where_training_starts() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        table::write(&path, (0..7).map(|id| PhotolessText { image_id: Some(ImageId(id)), ..Default::default() }))
            .unwrap();
        let tables = [Reader::open(&path).unwrap()];
        let settings = mcnoc_schemas::Config::defaults().unwrap().train;
        let from = |start: usize| {
            let mut stream = TextStream::new(&tables, 3, &settings);
            Vec::from_iter((start..9).map(|step| stream.of_step(step).unwrap()))
        };
        let all = from(0);
        assert!((1..9).all(|start| from(start) == all[start..]));
        assert!(all[..3].concat().len() == 7 && all[..3] != all[3..6]);
    }

    #[test]
    fn each_image_comes_once_in_a_seeded_order_from_a_bounded_buffer() {
        let dir = tempfile::tempdir().unwrap();
        let shards = [0..300, 300..505].map(|ids| {
            let path = dir.path().join(ids.start.to_string());
            let image = |id| ImageFeatures { image_id: ImageId(id), width: 1, height: 1, ..Default::default() };
            table::write(&path, ids.map(|id| Example { image: image(id), ..Default::default() })).unwrap();
            Reader::<Example>::open(&path).unwrap()
        });
        let settings = mcnoc_schemas::Config::defaults().unwrap().train;
        let loaded = |steps: Range<usize>, workers| {
            let ids = |examples: &[Example], _: &[_], step| {
                Ok((step, Vec::from_iter(examples.iter().map(|example| example.image.image_id))))
            };
            std::thread::scope(|scope| {
                let loader = Loader::spawn(scope, &shards, TextStream::new(&[], 1, &settings), steps, workers, &ids);
                loader.collect::<Result<Vec<_>>>().unwrap()
            })
        };
        let alone = loaded(0..60, 1);
        assert!(alone.len() == 60 && loaded(0..60, 3) == alone && loaded(49..60, 4) == alone[49..]);

        let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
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
        assert!([1, 12].iter().all(|&threads| pool(threads).install(|| order(0, 0)) == first));
        assert!(first != order(0, 1) && first != order(1, 0));
        assert!(first[..250].iter().any(|&id| id >= 300) && first[250..].iter().any(|&id| id < 300));
        first.sort();
        assert_eq!(first, Vec::from_iter(0..505));
    }
}
