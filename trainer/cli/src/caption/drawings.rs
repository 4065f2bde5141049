//! The folder that `--draw` writes into.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use mcnoc_schemas::io::{Reads, output};

use super::drawing::Drawing;

pub(super) struct Drawings<'a> {
    folder: &'a Path,
    /// The names that have been given so far.
    names: HashSet<String>,
    reads: Reads,
}

impl<'a> Drawings<'a> {
    /// No file that is read from now on will be drawn over.
    pub(super) fn new(folder: &'a Path) -> Self {
        Self { folder, names: HashSet::new(), reads: Reads::watch() }
    }

    /// Fails before any work if the drawing of one of `photos` would replace an input.
    pub(super) fn refuse_to_replace_inputs(&self, photos: &[PathBuf]) -> Result<()> {
        let mut rehearsal = Self::new(self.folder);
        photos.iter().try_for_each(|photo| rehearsal.next_files(photo).map(drop))
    }

    pub(super) fn write(&mut self, photo: &Path, drawing: &Drawing) -> Result<()> {
        let [svg, png] = self.next_files(photo)?;
        output::write(&svg, drawing.svg()?)?;
        Ok(output::write(&png, drawing.png()?)?)
    }

    /// The SVG and the PNG file of `photo`. Photos of one name from two folders each get their own.
    fn next_files(&mut self, photo: &Path) -> Result<[PathBuf; 2]> {
        let name = photo.file_name().unwrap_or_default().to_string_lossy();
        let mut names = (1..).map(|copy| if copy == 1 { name.to_string() } else { format!("{name}.{copy}") });
        let name = names.find(|name| self.names.insert(name.clone())).unwrap_or_default();
        let files = ["svg", "png"].map(|ending| self.folder.join(format!("{name}.{ending}")));
        files.iter().try_for_each(|file| self.reads.refuse_to_replace(file))?;
        Ok(files)
    }
}
