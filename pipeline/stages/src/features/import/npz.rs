//! ImageCaptioning.pytorch's folders: `NAME_att/ID.npz` has the features, and `NAME_box/ID.npy` the boxes.

use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use half::f16;
use mcnoc_schemas::io::input::{Bundle, Member, read_bounded};
use mcnoc_schemas::{Error, ImageId, Result};
use npyz::{NpyFile, Order};

use super::{Accept, Parsed, regions};

pub(super) fn box_folder(features: &Path) -> Result<PathBuf> {
    let name = features.file_name().unwrap_or_default().to_string_lossy();
    let boxes = name.rsplit_once("_att").map(|(before, after)| features.with_file_name(format!("{before}_box{after}")));
    boxes.filter(|boxes| boxes.exists()).ok_or_else(|| {
        Error::input(
            features,
            "there is no folder of boxes beside it",
            "name the folder that ends in _att, beside one that ends in _box",
        )
    })
}

/// The values of an array, row by row.
fn floats(bytes: &[u8]) -> io::Result<Vec<f32>> {
    let array = NpyFile::new(bytes)?;
    if array.order() == Order::Fortran || array.len() > bytes.len() as u64 {
        return Err(io::Error::other("the array is cut short, or in Fortran order"));
    }
    match array.try_data::<f32>() {
        Ok(values) => values.collect(),
        Err(array) => match array.try_data::<f64>() {
            Ok(values) => values.map(|value| Ok(value? as f32)).collect(),
            Err(array) => Ok(array.into_vec::<f16>()?.into_iter().map(f16::to_f32).collect()),
        },
    }
}

fn without_ending(member: &Member) -> &str {
    ImageId::stem(&member.relative_name)
}

pub(super) fn read(folder: &Path, accept: Accept) -> Result<()> {
    let features = Bundle::open(&[folder.to_owned()], &["npz"])?;
    let boxes = Bundle::open(&[box_folder(folder)?], &["npy"])?;
    let boxes_of = std::collections::HashMap::<&str, &Member>::from_iter(
        boxes.members.iter().map(|member| (without_ending(member), member)),
    );
    let parse = |member: &Member| -> Parsed {
        let id = ImageId::of_name(&member.name());
        let arrays = || {
            let mut archive = zip::ZipArchive::new(Cursor::new(features.read(member)?))?;
            let corners =
                boxes_of.get(without_ending(member)).ok_or_else(|| io::Error::other("it has no file of boxes"))?;
            Ok((floats(&boxes.read(corners)?)?, floats(&read_bounded(archive.by_name("feat.npy")?)?)?))
        };
        let (corners, values) = arrays().map_err(|cause: io::Error| format!("image {id}: {cause}"))?;
        regions(id, &corners, &values)
    };
    features.members.iter().try_for_each(|member| accept(&member.path, "`feat`".to_owned(), parse(member)))
}
