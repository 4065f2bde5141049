//! Writes the vectors of ordinary photos that teaching calibrates against: `ordinary_photos OUTPUT PHOTO...`.

use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let (output, photos) = paths.split_first().ok_or("usage: ordinary_photos OUTPUT PHOTO...")?;
    Ok(mcnoc_captioner::write_ordinary_photos(&mcnoc_schemas::io::photo_files(photos)?, output)?)
}
