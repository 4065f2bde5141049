//! The limits that keep a wrong or damaged file from filling memory.

use std::io::{self, BufRead, Read};

/// A row of 100 regions of 2,048 values is about 1 MiB.
pub(super) const LINE_BYTES: u64 = 64 << 20;
/// The most bytes of a file that is read whole, such as TOML or a list of names.
pub(super) const SMALL_FILE_BYTES: u64 = 64 << 20;
/// A packed file may unpack to this many times its size, and [`UNPACKED_BYTES`] more. Text packs about tenfold.
pub(super) const UNPACKED_RATIO: u64 = 200;
pub(super) const UNPACKED_BYTES: u64 = 256 << 20;
/// A file under this size is unpacked once for a trial, which takes a few seconds at the most.
pub(super) const TRIED_BYTES: u64 = 8 << 20;
/// No text has this much white space in one stretch, and reading it line by line is slow.
const BLANK_BYTES: u64 = 4 << 20;

fn too_large(what: &str, bytes: u64) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("{what} more than {} MiB", bytes >> 20))
}

/// Fails if `bytes` go past their limit. Any other fault is left to the reader, which knows its line.
pub(super) fn try_unpacking(mut bytes: Limited<impl Read>) -> io::Result<()> {
    match io::copy(&mut bytes, &mut io::sink()) {
        Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => Err(cause),
        _ => Ok(()),
    }
}

/// The next line with its line feed, or nothing at the end.
pub(super) fn next_line(stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match stream.take(LINE_BYTES + 1).read_until(b'\n', &mut line)? as u64 {
        ..=LINE_BYTES => Ok(line),
        _ => Err(too_large("a line has", LINE_BYTES)),
    }
}

/// Fails in a line that does not end, for a reader that does not go by lines.
pub(super) struct ShortLines<R> {
    bytes: R,
    in_line: u64,
}

impl<R> ShortLines<R> {
    pub(super) fn new(bytes: R) -> Self {
        Self { bytes, in_line: 0 }
    }
}

impl<R: Read> Read for ShortLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.in_line = if buffer[..count].contains(&b'\n') { 0 } else { self.in_line + count as u64 };
        if self.in_line > LINE_BYTES { Err(too_large("a line has", LINE_BYTES)) } else { Ok(count) }
    }
}

/// Fails once it has given more than its limit.
pub(super) struct Limited<R> {
    bytes: R,
    given: u64,
    most: u64,
    what: &'static str,
}

impl<R> Limited<R> {
    /// `what` starts the message, as in "the file has".
    pub(super) fn new(bytes: R, most: u64, what: &'static str) -> Self {
        Self { bytes, given: 0, most, what }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.given += count as u64;
        if self.given > self.most { Err(too_large(self.what, self.most)) } else { Ok(count) }
    }
}

/// Fails in a stretch of white space that does not end.
pub(super) struct NotBlank<R> {
    bytes: R,
    blank: u64,
}

impl<R> NotBlank<R> {
    pub(super) fn new(bytes: R) -> Self {
        Self { bytes, blank: 0 }
    }
}

impl<R: Read> Read for NotBlank<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.blank = if buffer[..count].trim_ascii().is_empty() { self.blank + count as u64 } else { 0 };
        if self.blank > BLANK_BYTES { Err(too_large("blank lines in a row make up", BLANK_BYTES)) } else { Ok(count) }
    }
}
