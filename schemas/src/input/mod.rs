//! Opens any input as a stream, unpacking gzip, zstd, bzip2 and zip by content.

mod archive;
mod bundle;
mod line_ends;
mod sheet;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use bundle::{Bundle, Member, PHOTO_ENDINGS, read_bounded};
pub use sheet::{Row, Sheet};

use crate::{Error, Result};
use archive::Archive;
use line_ends::LineEnds;

const BUFFER_BYTES: usize = 1 << 16;
/// The problem with a line or a cell in an older encoding.
pub const NOT_UTF8: &str = "it is not UTF-8 text, so the file may need saving as UTF-8";

/// A file's unpacked bytes.
pub type Stream = BufReader<Box<dyn Read + Send>>;

/// Opens `path` as UTF-8, or as UTF-16 after that byte-order mark. Every line ends in a line feed.
/// An empty file is an error.
pub fn open(path: &Path) -> Result<Stream> {
    let mut stream = open_or_empty(path)?;
    if stream.fill_buf().map_err(|cause| Error::reading(path, &cause))?.is_empty() {
        return Err(Error::input(path, "the file is empty", "get a complete copy"));
    }
    Ok(stream)
}

/// Opens `path` like [`open`], for the kinds of file that may be empty.
pub fn open_or_empty(path: &Path) -> Result<Stream> {
    let failed = |cause: io::Error| Error::reading(path, &cause);
    let bytes = match path.ancestors().find(|outer| outer.is_file()).map(Archive::open).transpose().map_err(failed)? {
        Some(Some(archive)) => archive.read(path)?,
        _ => Box::new(File::open(path).map_err(failed)?),
    };
    let text =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpack(bytes).map_err(failed)?);
    Ok(BufReader::with_capacity(BUFFER_BYTES, Box::new(LineEnds::new(text))))
}

/// The ending of `path` that says what it holds, before any that says how it is packed.
pub fn kind(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.rsplit('.').find(|ending| !["gz", "zst", "bz2", "zip"].contains(ending)).unwrap_or_default().to_owned()
}

/// The first byte of `path` that is not white space, by which formats can be told apart.
pub fn first_byte(path: &Path) -> Result<u8> {
    let found = open(path)?.bytes().find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
    found.unwrap_or(Ok(b' ')).map_err(|cause| Error::reading(path, &cause))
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

/// The files that `path` stands for: itself, or those in a folder or a zip archive whose names
/// start with `prefix`, in order of name. The name of an only file does not matter.
pub fn members(path: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let archive =
        path.is_file().then(|| Archive::open(path)).transpose().map_err(|cause| Error::reading(path, &cause))?;
    let mut found = archive.flatten().map_or_else(|| files(path), |archive| Ok(archive.paths()))?;
    if found.len() > 1 {
        found
            .retain(|file| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())));
    }
    if found.is_empty() {
        let problem = format!("it holds no file whose name starts with `{prefix}`");
        return Err(Error::input(path, problem, "name the file that you mean"));
    }
    found.sort();
    Ok(found)
}

fn unpack(bytes: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, bytes);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        _ => Box::new(file),
    })
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use zip::CompressionMethod;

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
    fn members_are_chosen_by_the_start_of_their_names() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let names = ["all/captions_val.json", "all/instances.json", "all/captions_train.json"];
        std::fs::write(&file, zipped(&names, CompressionMethod::DEFLATE)).unwrap();
        let chosen = members(file.path(), "captions").unwrap();
        assert_eq!(chosen, [names[2], names[0]].map(|name| file.path().join(name)));
        assert_eq!(read_text(&chosen[1]).unwrap(), TEXT);
        assert!(members(file.path(), "regions").unwrap_err().to_string().contains("`regions`"));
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
