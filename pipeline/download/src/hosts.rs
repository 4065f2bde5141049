//! Limits the connections to each host.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};

use reqwest::Url;

pub(super) struct Hosts {
    limit: usize,
    open: Mutex<HashMap<String, usize>>,
    closed: Condvar,
}

impl Hosts {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, open: Mutex::default(), closed: Condvar::new() }
    }

    /// Runs `work` as soon as the host of `url` has room for another connection.
    pub(super) fn visit<T>(&self, url: &str, work: impl FnOnce() -> T) -> T {
        let host = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
        let lock = || self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let is_full = |open: &mut HashMap<String, usize>| open.get(&host).is_some_and(|&count| count >= self.limit);
        *self
            .closed
            .wait_while(lock(), is_full)
            .unwrap_or_else(PoisonError::into_inner)
            .entry(host.clone())
            .or_default() += 1;
        let result = work();
        lock().entry(host).and_modify(|count| *count -= 1);
        self.closed.notify_all();
        result
    }
}
