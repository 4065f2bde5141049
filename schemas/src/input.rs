//! Opens any input as a stream, unpacking gzip, zstd, bzip2 and zip by content.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::CrcReader;
use zip::CompressionMethod;

use crate::{Error, Result};

const BUFFER_BYTES: usize = 1 << 16;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A file's unpacked bytes.
pub type Stream = BufReader<Box<dyn Read + Send>>;

/// Opens `path` past any UTF-8 byte-order mark. An empty file is an error.
pub fn open(path: &Path) -> Result<Stream> {
    let mut stream = unpack(path).map_err(|cause| Error::reading(path, &cause))??;
    if stream.fill_buf().map_err(|cause| Error::reading(path, &cause))?.is_empty() {
        return Err(Error::input(path, "the file is empty", "get a complete copy"));
    }
    Ok(stream)
}

/// Opens `path` like [`open`], for the kinds of file that may be empty.
pub fn open_or_empty(path: &Path) -> Result<Stream> {
    unpack(path).map_err(|cause| Error::reading(path, &cause))?
}

/// The whole of a small text file, which may be empty.
pub fn read_text(path: &Path) -> Result<String> {
    io::read_to_string(open_or_empty(path)?).map_err(|cause| Error::reading(path, &cause))
}

/// The lines of `stream` with their numbers, counted from 1. `path` names it in errors.
pub fn lines(path: &Path, stream: impl BufRead) -> impl Iterator<Item = Result<(usize, String)>> {
    (1..).zip(stream.lines()).map(move |(number, line)| match line {
        Ok(line) => Ok((number, line)),
        Err(cause) => Err(Error::reading(path, &cause).at(format!("line {number}"))),
    })
}

/// `path` itself if it is a file, or else every file below it, in order of name.
/// Hidden files are passed over.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    let failed = |cause: io::Error| Error::reading(path, &cause);
    if !path.metadata().map_err(failed)?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in path.read_dir().map_err(failed)? {
        let entry = entry.map_err(failed)?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") {
            found.extend(files(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
}

fn unpack(path: &Path) -> io::Result<Result<Stream>> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let bytes: Box<dyn Read + Send> = match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [b'P', b'K', 3, 4, ..] => match only_member(path, file)? {
            Ok(member) => member,
            Err(error) => return Ok(Err(error)),
        },
        _ => Box::new(file),
    };
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, bytes);
    if stream.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        stream.consume(BYTE_ORDER_MARK.len());
    }
    Ok(Ok(stream))
}

/// The zip crate's readers borrow their archive, so the member is decoded from its offset.
fn only_member(path: &Path, file: BufReader<File>) -> io::Result<Result<Box<dyn Read + Send>>> {
    let mut archive = zip::ZipArchive::new(file)?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        if !member.is_dir() && !member.name_raw().starts_with(b"__MACOSX/") {
            let place = (member.data_start(), member.compressed_size());
            members.push((place, member.compression(), member.crc32()));
        }
    }
    let refuse = |problem: String| Ok(Err(Error::input(path, problem, "unpack it and name the file that you mean")));
    let [((Some(start), length), method, crc)] = members[..] else {
        return refuse(format!("the zip archive holds {} files, not one", members.len()));
    };
    let mut file = archive.into_inner();
    file.seek(SeekFrom::Start(start))?;
    let packed = file.take(length);
    let bytes: Box<dyn Read + Send> = match method {
        CompressionMethod::STORE => Box::new(packed),
        CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        other => return refuse(format!("the zip archive uses the compression {other}")),
    };
    Ok(Ok(Box::new(Checked { bytes: CrcReader::new(bytes), crc })))
}

struct Checked {
    bytes: CrcReader<Box<dyn Read + Send>>,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.bytes.crc().sum() != self.crc {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the zip checksum is wrong"));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    const TEXT: &str = "a zebra\nin a field\n";

    fn zipped(names: &[&str], method: CompressionMethod) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for name in names {
            let options = zip::write::SimpleFileOptions::default().compression_method(method);
            zip.start_file(*name, options).unwrap();
            zip.write_all(TEXT.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    fn gzipped() -> Vec<u8> {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzip.write_all(TEXT.as_bytes()).unwrap();
        gzip.finish().unwrap()
    }

    fn read(bytes: &[u8]) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        open(file.path())?;
        read_text(file.path())
    }

    #[test]
    fn every_packing_is_told_by_content() {
        let mut bzip = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
        bzip.write_all(TEXT.as_bytes()).unwrap();
        for bytes in [
            TEXT.into(),
            format!("\u{feff}{TEXT}").into(),
            gzipped(),
            bzip.finish().unwrap(),
            zstd::encode_all(TEXT.as_bytes(), 1).unwrap(),
            zipped(&["a"], CompressionMethod::DEFLATE),
            zipped(&["a", "__MACOSX/._a"], CompressionMethod::STORE),
        ] {
            assert_eq!(read(&bytes).unwrap(), TEXT);
        }
    }

    #[test]
    fn damage_is_reported() {
        let mut flipped = zipped(&["a"], CompressionMethod::STORE);
        let at = flipped.windows(5).position(|w| w == b"zebra").unwrap();
        flipped[at] = b'Z';
        for (bytes, expected) in [
            (Vec::new(), "is empty"),
            (gzipped()[..20].to_vec(), "cut short"),
            (flipped, "checksum"),
            (zipped(&["a", "b"], CompressionMethod::STORE), "holds 2 files"),
        ] {
            let message = read(&bytes).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
