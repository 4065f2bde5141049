//! Opens any input as a stream, unpacking gzip, zstd, bzip2 and zip by content.

mod archive;
mod bundle;
mod limits;
mod line_ends;
pub(super) mod photo_files;
mod sheet;
mod walk;
mod wrapping;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use bundle::{Bundle, Member, read_bounded, read_photo_file};
pub use photo_files::PHOTO_ENDINGS;
pub use sheet::{Row, Sheet};
pub use walk::{Walked, files, walk};
pub use wrapping::{Wrapping, unwrapped};

use super::note_read;
use crate::{Error, Result};
use archive::Archive;
use limits::{Limited, NotBlank};
use line_ends::LineEnds;

const BUFFER_BYTES: usize = 1 << 16;
/// The encoding is told from this much of a file.
const SAMPLED_BYTES: u64 = 1 << 20;
/// The problem with a line or a cell in an older encoding.
pub const NOT_UTF8: &str = "it is not UTF-8 text, so the file may need saving as UTF-8";

/// A file's unpacked bytes.
pub type Stream = BufReader<Box<dyn Read + Send>>;

/// Opens `path` as UTF-8 text, from the encoding that its byte-order mark or else chardetng names. Every line
/// ends in a line feed. An empty file is an error.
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
    note_read(path);
    let file = path.ancestors().find(|outer| outer.is_file());
    let open_packed = || match file.map(Archive::open).transpose().map_err(failed)? {
        Some(Some(archive)) => archive.read(path),
        _ => Ok(Box::new(File::open(path).map_err(failed)?) as Box<dyn Read + Send>),
    };
    // A pipe has no size to go by.
    let packed = file.and_then(|file| file.metadata().ok()).map_or(u64::MAX, |metadata| metadata.len());
    let most = packed.saturating_mul(limits::UNPACKED_RATIO).saturating_add(limits::UNPACKED_BYTES);
    let unpacked = || Ok(Limited::new(unpack(open_packed()?).map_err(failed)?, most, "it unpacks to"));
    // Unpacking is far quicker than parsing, so a small file that swells past the limit is found out beforehand.
    if packed < limits::TRIED_BYTES {
        limits::try_unpacking(unpacked()?).map_err(failed)?;
    }
    as_text(unpacked()?).map_err(failed)
}

fn as_text(mut bytes: impl Read + Send + 'static) -> io::Result<Stream> {
    let mut start = Vec::new();
    bytes.by_ref().take(SAMPLED_BYTES).read_to_end(&mut start)?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&start, (start.len() as u64) < SAMPLED_BYTES);
    // UTF-8 passes through undecoded, so that a damaged line further on is reported and not patched.
    let encoding = Some(detector.guess(None, Utf8Detection::Allow)).filter(|&guess| guess != encoding_rs::UTF_8);
    let text = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(start).chain(bytes));
    Ok(BufReader::with_capacity(BUFFER_BYTES, Box::new(NotBlank::new(LineEnds::new(text)))))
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
    let text = Limited::new(open_or_empty(path)?, limits::SMALL_FILE_BYTES, "the file has");
    io::read_to_string(text).map_err(|cause| Error::reading(path, &cause))
}

/// The lines of `stream` with their numbers, counted from 1. `path` names it in errors.
pub fn lines(path: &Path, stream: impl BufRead) -> impl Iterator<Item = Result<(usize, String)>> {
    raw_lines(path, stream).map(move |line| {
        let (number, bytes) = line?;
        let refuse = |_| Error::input(path, NOT_UTF8, "save it as UTF-8").at(format!("line {number}"));
        Ok((number, String::from_utf8(bytes).map_err(refuse)?))
    })
}

/// The lines of `stream` as bytes, for a reader that passes over damaged lines.
pub fn raw_lines(path: &Path, mut stream: impl BufRead) -> impl Iterator<Item = Result<(usize, Vec<u8>)>> {
    (1..).map_while(move |number| match limits::next_line(&mut stream) {
        Ok(line) if line.is_empty() => None,
        Ok(mut line) => {
            line.pop_if(|last| *last == b'\n');
            Some(Ok((number, line)))
        }
        Err(cause) => Some(Err(Error::reading(path, &cause).at(format!("line {number}")))),
    })
}

/// The files that `path` stands for: itself, or those in a folder or a zip archive whose names
/// start with `prefix`, in order of name. The name of an only file does not matter.
pub fn members(path: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let archive =
        path.is_file().then(|| Archive::open(path)).transpose().map_err(|cause| Error::reading(path, &cause))?;
    let mut found = archive.flatten().map_or_else(|| files_among_photos(path), |archive| Ok(archive.paths()))?;
    if found.len() > 1 {
        found
            .retain(|file| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes())));
    }
    if found.is_empty() {
        let problem = format!(
            "it holds no file{}",
            if prefix.is_empty() { String::new() } else { format!(" whose name starts with `{prefix}`") }
        );
        return Err(Error::input(path, problem, "name the file that you mean"));
    }
    found.sort();
    Ok(found)
}

/// The files below `path`. A bad entry is an error if it may have been text, and not if it is named as a photo or a folder is.
fn files_among_photos(path: &Path) -> Result<Vec<PathBuf>> {
    let Walked { files, bad_entries } = walk(path)?;
    for (entry, problem) in bad_entries {
        if entry.extension().is_some() && !PHOTO_ENDINGS.contains(&&*kind(&entry)) {
            return Err(Error::input(&entry, format!("cannot read: {problem}"), "mend it, or remove it"));
        }
        tracing::warn!("passed over {}: {problem}", entry.display());
    }
    Ok(files)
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
    use std::io::Write;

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
    fn older_encodings_are_read_and_damage_beyond_the_sample_is_refused() {
        assert_eq!(read(b"a caf\xe9 \x93sign\x94").unwrap(), "a café “sign”");
        assert_eq!(read(b"a pi\xf1ata and a jalape\xf1o").unwrap(), "a piñata and a jalapeño");
        assert_eq!(read(b"\xff\xfea\0\xe9\0").unwrap(), "aé");
        let russian = "зебра пасётся в поле возле дерева";
        assert_eq!(read(&encoding_rs::WINDOWS_1251.encode(russian).0).unwrap(), russian);
        let damaged = ["café\n".repeat(1 << 18).as_bytes(), b"caf\xe9"].concat();
        assert!(read(&damaged).unwrap_err().to_string().contains("UTF-8"));
    }

    #[test]
    fn endless_lines_and_files_that_unpack_without_end_are_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, zstd::encode_all(io::repeat(b'a').take(1 << 20), 1).unwrap().repeat(1000)).unwrap();
        let path = file.path();
        assert!(open(path).err().unwrap().to_string().contains("unpacks to more"));
        std::fs::write(&file, zstd::encode_all(io::repeat(b'a').take(1 << 20), 1).unwrap().repeat(100)).unwrap();
        let line = lines(path, open(path).unwrap()).next().unwrap().unwrap_err().to_string();
        assert!(line.contains("line 1: cannot read: a line has more than 64 MiB"), "{line}");
        assert!(read_text(path).unwrap_err().to_string().contains("the file has more than 64 MiB"));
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
