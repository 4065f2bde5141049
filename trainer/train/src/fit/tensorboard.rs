//! TensorBoard's event files: TFRecords, each of which holds one `Event` of TensorFlow's `event.proto`.

use crc::{CRC_32_ISCSI, Crc};

const CRC32C: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);
/// `SessionLog.SessionStatus.START`.
const SESSION_START: u64 = 1;

/// A protocol buffer, written a field at a time.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn integer(self, field: u64, value: u64) -> Self {
        self.varint(field << 3).varint(value)
    }

    fn double(self, field: u64, value: f64) -> Self {
        self.varint(field << 3 | 1).raw(&value.to_le_bytes())
    }

    fn bytes(self, field: u64, bytes: &[u8]) -> Self {
        self.varint(field << 3 | 2).varint(bytes.len() as u64).raw(bytes)
    }

    fn float(self, field: u64, value: f32) -> Self {
        self.varint(field << 3 | 5).raw(&value.to_le_bytes())
    }

    /// Its length and then itself, each followed by its masked checksum.
    fn record(&self) -> Vec<u8> {
        let checksum = |bytes: &[u8]| CRC32C.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
        let length = (self.0.len() as u64).to_le_bytes();
        [&length[..], &checksum(&length), &self.0, &checksum(&self.0)].concat()
    }
}

/// `Event.wall_time` and `Event.step`.
fn event(seconds: f64, step: usize) -> Message {
    Message::default().double(1, seconds).integer(2, step as u64)
}

/// What a file begins with: `Event.file_version`, and an `Event.session_log`, at which TensorBoard forgets what earlier
/// files say of `step` and after.
pub(super) fn start(seconds: f64, step: usize) -> Vec<u8> {
    let session = Message::default().integer(1, SESSION_START);
    [event(seconds, 0).bytes(3, b"brain.Event:2").record(), event(seconds, step).bytes(7, &session.0).record()].concat()
}

/// An `Event.summary`, each of whose values has a `tag` and a `simple_value`.
pub(super) fn scalars(seconds: f64, step: usize, values: impl Iterator<Item = (&'static str, f32)>) -> Vec<u8> {
    let add = |summary: Message, (tag, value): (&str, f32)| {
        summary.bytes(1, &Message::default().bytes(1, tag.as_bytes()).float(2, value).0)
    };
    event(seconds, step).bytes(5, &values.fold(Message::default(), add).0).record()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_bytes_that_tensorboards_own_writer_gives() {
        let record = scalars(1.5, 300, [("val/loss", 0.25), ("b", -2.0)].into_iter());
        let expected = "290000000000000037ff5f0009000000000000f83f10ac022a1b0a0f\
            0a0876616c2f6c6f7373150000803e0a080a016215000000c0875fcc4c";
        assert_eq!(String::from_iter(record.iter().map(|byte| format!("{byte:02x}"))), expected);
    }
}
