//! Reads JSON documents whole, and JSON arrays an element at a time.

use std::fmt;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::path::Path;

use serde::de::{self, DeserializeOwned, Deserializer};

use crate::io::input;
use crate::{Error, Result};

/// Reads one JSON document. `layout` names what it should be, such as "a COCO captions file".
pub fn read<T: DeserializeOwned>(path: &Path, layout: &str) -> Result<T> {
    serde_json::from_reader(input::open(path)?).map_err(|cause| malformed(path, &cause, 0, layout))
}

/// Parses line `number` of a JSON Lines file.
pub fn parse_line<T: DeserializeOwned>(path: &Path, number: usize, line: &str, layout: &str) -> Result<T> {
    serde_json::from_str(line).map_err(|cause| malformed(path, &cause, number - 1, layout))
}

/// Reads every line of a JSON Lines file.
pub fn read_lines<T: DeserializeOwned>(path: &Path, layout: &str) -> Result<Vec<T>> {
    let parse = |line: Result<(usize, String)>| line.and_then(|(number, line)| parse_line(path, number, &line, layout));
    input::lines(path, input::open_or_empty(path)?).map(parse).collect()
}

/// Calls `visit` on each element of a top-level array, until it breaks or fails.
pub fn for_each<T: DeserializeOwned>(
    path: &Path,
    layout: &str,
    visit: impl FnMut(T) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut stopped = None;
    let mut parser = serde_json::Deserializer::from_reader(input::open(path)?);
    let elements = Elements { visit, stopped: &mut stopped, element: PhantomData };
    let parsed = parser.deserialize_seq(elements).and_then(|()| parser.end());
    stopped.unwrap_or_else(|| parsed.map_err(|cause| malformed(path, &cause, 0, layout)))
}

/// What is wrong, without the place.
pub fn problem(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem).to_owned()
}

pub(crate) fn malformed(path: &Path, cause: &serde_json::Error, lines_before: usize, layout: &str) -> Error {
    let remedy = if cause.is_eof() || cause.is_io() {
        "the text is cut short or damaged: get a complete copy".to_owned()
    } else {
        format!("mend that place, and check that this is {layout}")
    };
    let error = Error::input(path, problem(cause), remedy);
    match cause.line() {
        0 => error,
        line => error.at(format!("line {}, column {}", lines_before + line, cause.column())),
    }
}

/// JSON as Python writes it. A bare `NaN` becomes an empty list and `Infinity` a zero, each of the same length, so that
/// places in messages stay right.
pub(crate) struct Lenient<R> {
    bytes: R,
    is_in_string: bool,
    is_escaped: bool,
    /// What is still to come of such a word, and what it is turned into.
    word: [&'static [u8]; 2],
}

impl<R> Lenient<R> {
    pub(crate) fn new(bytes: R) -> Self {
        Self { bytes, is_in_string: false, is_escaped: false, word: [&[]; 2] }
    }
}

impl<R: Read> Read for Lenient<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        for byte in &mut buffer[..count] {
            if self.is_in_string {
                self.is_in_string = self.is_escaped || *byte != b'"';
                self.is_escaped = !self.is_escaped && *byte == b'\\';
                continue;
            }
            self.is_in_string = *byte == b'"';
            let [word, new]: [&[u8]; 2] = match (self.word, *byte) {
                ([[], _], b'N') => [b"NaN", b"[ ]"],
                ([[], _], b'I') => [b"Infinity", b"0.000000"],
                (begun, _) => begun,
            };
            self.word = [&[]; 2];
            if word.first() == Some(byte) {
                *byte = new[0];
                self.word = [&word[1..], &new[1..]];
            }
        }
        Ok(count)
    }
}

struct Elements<'a, T, F> {
    visit: F,
    /// serde can only stop early with an error of its own, so the true reason waits here.
    stopped: &'a mut Option<Result<()>>,
    element: PhantomData<T>,
}

impl<'de, T, F> de::Visitor<'de> for Elements<'_, T, F>
where
    T: DeserializeOwned,
    F: FnMut(T) -> Result<ControlFlow<()>>,
{
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut array: A) -> Result<(), A::Error> {
        while let Some(element) = array.next_element()? {
            let flow = (self.visit)(element);
            if !matches!(flow, Ok(ControlFlow::Continue(()))) {
                *self.stopped = Some(flow.map(drop));
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
