//! Refuses work that cannot fit in memory. An allocation that fails would end the process without a word.

use std::fs;

use indicatif::DecimalBytes;

use crate::{Error, Result};

/// The least of the machine's memory, this process's address space and its control group's limit, where the system says.
fn limit_bytes() -> Option<u64> {
    let number_after = |path: &str, label: &str| {
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let of_groups = std::path::Path::new(group)
        .ancestors()
        .map(|group| number_after(&format!("/sys/fs/cgroup{}/memory.max", group.display()), ""));
    let limits = [
        number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| 1024 * kibibytes),
        number_after("/proc/self/limits", "Max address space"),
        number_after("/proc/self/limits", "Max data size"),
        number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
    ];
    limits.into_iter().chain(of_groups).flatten().min()
}

/// Fails if `bytes` are more than this process can have. `key` is the setting that asks for them.
pub fn require_memory(bytes: u64, key: &str) -> Result<()> {
    match limit_bytes().filter(|&limit| bytes > limit) {
        Some(limit) => {
            let problem = format!(
                "it needs about {} of memory, and {} can be had here",
                DecimalBytes(bytes),
                DecimalBytes(limit)
            );
            Err(Error::setting(key, problem, "lower it, or run with more memory"))
        }
        None => Ok(()),
    }
}
