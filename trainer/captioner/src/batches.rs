//! Reads the next photos while the last ones are captioned.

use std::sync::mpsc;
use std::thread;

/// They share each pass over the generator's weights, and twice as many are in memory at their full size.
const PHOTOS_AT_ONCE: usize = 4;

/// Hands `photos` to `work` a few at a time, each with what `open` has made of it on another thread.
pub fn in_batches<P: Sync, T: Send, E>(
    photos: &[P],
    open: impl Fn(&P) -> T + Send,
    mut work: impl FnMut(Vec<(&P, T)>) -> Result<(), E>,
) -> Result<(), E> {
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(0);
        scope.spawn(move || {
            let opened = |batch| Vec::from_iter(<[P]>::iter(batch).map(|photo| (photo, open(photo))));
            photos.chunks(PHOTOS_AT_ONCE).try_for_each(|batch| sender.send(opened(batch)))
        });
        receiver.into_iter().try_for_each(&mut work)
    })
}
