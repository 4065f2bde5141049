//! Makes every line end a line feed, whether it was saved as CRLF or as a lone carriage return.

use std::io::{self, Read};

pub(super) struct LineEnds<R> {
    bytes: R,
    /// Whether the last byte was a carriage return, so that a line feed next belongs to it.
    after_return: bool,
}

impl<R> LineEnds<R> {
    pub(super) fn new(bytes: R) -> Self {
        Self { bytes, after_return: false }
    }
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.bytes.read(buffer)?;
            if count == 0 || !(self.after_return || buffer[..count].contains(&b'\r')) {
                return Ok(count);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_split_between_reads_is_one_line_end() {
        let pieces = b"a\r".chain(&b"\n"[..]).chain(&b"b\rc\r\n\nd"[..]);
        assert_eq!(io::read_to_string(LineEnds::new(pieces)).unwrap(), "a\nb\nc\n\nd");
    }
}
