//! What a GPU says of itself.

use std::path::PathBuf;

/// Why a GPU cannot be used, whoever asked for it.
#[derive(Clone)]
pub(crate) struct Unusable {
    pub(crate) problem: String,
    pub(crate) remedy: String,
}

impl Unusable {
    pub(crate) fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

/// A GPU, for a person to read.
#[derive(Clone, Debug)]
pub struct Description {
    /// As its driver names it.
    pub model: String,
    /// What compiles its kernels.
    pub compiler: String,
    /// The folder that keeps them, once they are tuned and compiled.
    pub kernels: PathBuf,
}

/// What has passed between the host and a GPU.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Traffic {
    /// The launches of kernels.
    pub launches: u64,
    /// The size of their arguments in all. No kernel can loop over more than it is given.
    pub bytes_bound: u64,
    /// From the host.
    pub bytes_written: u64,
    /// Each of them waits for the GPU.
    pub reads: u64,
    /// By the host.
    pub bytes_read: u64,
}

#[cfg(feature = "wgpu")]
impl Traffic {
    pub(crate) const NONE: Self = Self { launches: 0, bytes_bound: 0, bytes_written: 0, reads: 0, bytes_read: 0 };
}
