//! Files inside zip archives. One is named as if the archive were a folder: `coco.zip/captions.json`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::CrcReader;
use zip::{CompressionMethod, ZipArchive};

use super::BUFFER_BYTES;
use crate::{Error, Result};

const MAGIC: [u8; 4] = [b'P', b'K', 3, 4];

pub(super) struct Archive<'a> {
    path: &'a Path,
    zip: ZipArchive<BufReader<File>>,
    /// Each file's index and name.
    files: Vec<(usize, PathBuf)>,
}

impl<'a> Archive<'a> {
    /// Nothing if `path` is another kind of file.
    pub(super) fn open(path: &'a Path) -> io::Result<Option<Self>> {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
        let mut start = Vec::new();
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        if start != MAGIC {
            return Ok(None);
        }
        let mut zip = ZipArchive::new(file)?;
        let mut files = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index)?;
            let name = PathBuf::from(String::from_utf8_lossy(member.name_raw()).trim_start_matches('/'));
            if !member.is_dir() && !name.iter().filter(|&part| part != ".").any(super::walk::is_passed_over) {
                files.push((index, name));
            }
        }
        Ok(Some(Self { path, zip, files }))
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|(_, name)| self.path.join(name)).collect()
    }

    /// The file at `path`, or the only one if that is the archive itself. The zip crate's readers
    /// borrow their archive, so the file is decoded from its offset.
    pub(super) fn read(mut self, path: &Path) -> Result<Box<dyn Read + Send>> {
        let refuse = |problem: String| Error::input(self.path, problem, "unpack it and name the file that you mean");
        let failed = |cause: io::Error| Error::reading(self.path, &cause);
        let index = match self.files[..] {
            [(only, _)] if path == self.path => only,
            _ => match self.files.iter().find(|(_, name)| self.path.join(name) == path) {
                Some((index, _)) => *index,
                None => return Err(refuse(format!("the zip archive holds {} files, not one", self.files.len()))),
            },
        };
        let member = self.zip.by_index_raw(index).map_err(|cause| failed(cause.into()))?;
        let start = member.data_start();
        let length = member.compressed_size();
        let method = member.compression();
        let crc = member.crc32();
        drop(member);
        let mut file = self.zip.into_inner();
        file.seek(SeekFrom::Start(start.unwrap_or_default())).map_err(failed)?;
        let packed = file.take(length);
        let bytes: Box<dyn Read + Send> = match method {
            CompressionMethod::STORE => Box::new(packed),
            CompressionMethod::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            other => return Err(refuse(format!("the zip archive uses the compression {other}"))),
        };
        Ok(Box::new(Checked { bytes: CrcReader::new(bytes), crc }))
    }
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
