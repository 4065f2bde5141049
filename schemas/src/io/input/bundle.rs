//! Many small files, in folders and zip archives, to be read in any order and from any thread.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use zip::ZipArchive;

use super::photo_files;
use crate::io::note_read;
use crate::{Error, Result};

/// No photo or array of one image is larger, unpacked.
const MOST_BYTES: u64 = 1 << 29;

/// One file of a [`Bundle`].
#[derive(Clone)]
pub struct Member {
    /// For a file in an archive, as if that were a folder.
    pub path: PathBuf,
    /// Its path from the folder or the archive that it was found in, with forward slashes.
    pub relative_name: String,
    /// Its size, and its checksum if an archive states one.
    pub stamp: (u64, u32),
    /// The archive and the index in it.
    place: Option<(usize, usize)>,
}

/// The files of some folders and archives.
#[derive(Default)]
pub struct Bundle {
    archives: Vec<Mutex<ZipArchive<BufReader<File>>>>,
    /// In order of path.
    pub members: Vec<Member>,
}

impl Member {
    /// Whether it is a file of its own, and not in an archive.
    pub fn is_loose(&self) -> bool {
        self.place.is_none()
    }

    /// Without its folder.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

impl Bundle {
    /// The files under `roots` that have one of `endings`. A root that is itself a file counts whatever its name.
    pub fn open(roots: &[PathBuf], endings: &[&str]) -> Result<Self> {
        let is_wanted = |path: &Path| {
            path.extension().is_some_and(|ending| endings.iter().any(|wanted| ending.eq_ignore_ascii_case(wanted)))
        };
        let base = photo_files::common_folder(roots);
        let mut bundle = Self::default();
        for root in roots {
            let failed = |cause: io::Error| Error::reading(root, &cause);
            if root.is_file() && root.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip")) {
                bundle.add_archive(root, is_wanted).map_err(failed)?;
                continue;
            }
            let found = photo_files::usable_files(root)?;
            for path in found.files.into_iter().filter(|path| path == root || is_wanted(path)) {
                let stamp = (path.metadata().map_err(failed)?.len(), 0);
                let relative_name = photo_files::name_within(&path, &base);
                bundle.members.push(Member { path, relative_name, stamp, place: None });
            }
        }
        bundle.members.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(bundle)
    }

    fn add_archive(&mut self, path: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        let archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
        for index in 0..archive.len() {
            // From the directory alone. Each file's own header would cost a seek.
            let file = archive.by_index_data(index)?;
            let relative_name = String::from_utf8_lossy(file.name_raw()).trim_start_matches('/').to_owned();
            let path = path.join(&relative_name);
            let is_hidden =
                Path::new(&relative_name).iter().filter(|&part| part != ".").any(super::walk::is_passed_over);
            if !file.is_dir() && is_wanted(&path) && !is_hidden && !photo_files::is_a_thumbnail(relative_name.as_ref())
            {
                self.members.push(Member {
                    path,
                    relative_name,
                    stamp: (file.size(), file.crc32()),
                    place: Some((self.archives.len(), index)),
                });
            }
        }
        self.archives.push(Mutex::new(archive));
        Ok(())
    }

    /// The text of a member, in whichever encoding it was saved.
    pub fn read_text(&self, member: &Member) -> Result<String> {
        let text = self.read(member).and_then(|bytes| io::read_to_string(super::as_text(io::Cursor::new(bytes))?));
        text.map_err(|cause| Error::reading(&member.path, &cause))
    }

    /// The whole of a member.
    pub fn read(&self, member: &Member) -> io::Result<Vec<u8>> {
        note_read(&member.path);
        match member.place {
            None => read_photo_file(&member.path),
            Some((archive, index)) => {
                read_bounded(self.archives[archive].lock().unwrap_or_else(PoisonError::into_inner).by_index(index)?)
            }
        }
    }
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MiB", MOST_BYTES >> 20))
}

/// The whole of the photo or array at `path`. It refuses a file that is too large before it reads any of it, and a
/// named pipe or a device, which might never end. Standard input and a shell's `<(…)` are read.
pub fn read_photo_file(path: &Path) -> io::Result<Vec<u8>> {
    note_read(path);
    let metadata = path.metadata()?;
    let is_handed_over = path == "/dev/stdin" || path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd");
    if !metadata.is_file() && !metadata.is_dir() && !is_handed_over {
        return Err(io::Error::new(io::ErrorKind::Unsupported, "it is a pipe or a device, and no file"));
    }
    if metadata.len() > MOST_BYTES { Err(too_large()) } else { read_bounded(File::open(path)?) }
}

/// The whole of a photo or an array, if it is not impossibly large.
pub fn read_bounded(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}
