//! nocaps' HDF5: one entry an image in each root dataset, as a flat list of any length or as a dense slab.

use std::fmt::Display;
use std::path::Path;

use hdf5_reader::{ByteOrder, Dataset, Datatype, Hdf5File, SliceInfo, SliceInfoElem};
use mcnoc_schemas::table::ImageFeatures;
use mcnoc_schemas::{Error, ImageId, Result};

use super::{Accept, Parsed, regions};

/// A dataset whose first axis is the image.
struct Column {
    dataset: Dataset,
    /// For lists of any length: where each lies in the file's heap.
    references: Vec<u8>,
}

/// `bytes` as numbers of the little-endian type `kind`.
fn numbers(bytes: &[u8], kind: &Datatype) -> Result<Vec<f64>, String> {
    fn all<const N: usize>(bytes: &[u8], convert: fn([u8; N]) -> f64) -> Result<Vec<f64>, String> {
        Ok(bytes.as_chunks().0.iter().copied().map(convert).collect())
    }
    match kind {
        Datatype::FloatingPoint { size: 4, byte_order: ByteOrder::LittleEndian } => {
            all(bytes, |x| f32::from_le_bytes(x).into())
        }
        Datatype::FloatingPoint { size: 8, byte_order: ByteOrder::LittleEndian } => all(bytes, f64::from_le_bytes),
        Datatype::FixedPoint { size: 4, byte_order: ByteOrder::LittleEndian, .. } => {
            all(bytes, |n| i32::from_le_bytes(n).into())
        }
        Datatype::FixedPoint { size: 8, byte_order: ByteOrder::LittleEndian, .. } => {
            all(bytes, |n| i64::from_le_bytes(n) as f64)
        }
        _ => Err("it holds no little-endian numbers of 32 or 64 bits".to_owned()),
    }
}

impl Column {
    fn new(dataset: Dataset) -> Result<Self, String> {
        let is_ragged = matches!(dataset.dtype(), Datatype::VarLen { .. });
        let references =
            if is_ragged { dataset.read_raw_bytes().map_err(|cause| cause.to_string())? } else { Vec::new() };
        Ok(Self { dataset, references })
    }

    /// The values of image `row`. Of a dense slab, only those of its first `regions`.
    fn read(&self, row: usize, regions: Option<usize>) -> Result<Vec<f32>, String> {
        let dataset = &self.dataset;
        let size = self.dataset.vlen_reference_size();
        if let Datatype::VarLen { base, .. } = dataset.dtype() {
            let reference =
                self.references.get(row * size..(row + 1) * size).ok_or("a dataset is shorter than `image_id`")?;
            let width = if matches!(**base, Datatype::FloatingPoint { size: 8, .. }) { 8 } else { 4 };
            let bytes = dataset.resolve_vlen_reference_bytes(reference, width).map_err(|cause| cause.to_string())?;
            return Ok(numbers(&bytes, base)?.into_iter().map(|x| x as f32).collect());
        }
        let axis = |(axis, &length): (usize, &u64)| match axis {
            0 => SliceInfoElem::Index(row as u64),
            1 => SliceInfoElem::Slice {
                start: 0,
                end: regions.map_or(length, |regions| length.min(regions as u64)),
                step: 1,
            },
            _ => SliceInfoElem::Slice { start: 0, end: length, step: 1 },
        };
        let slab = dataset
            .read_slice::<f32>(&SliceInfo { selections: dataset.shape().iter().enumerate().map(axis).collect() });
        Ok(slab.map_err(|cause| cause.to_string())?.into_iter().collect())
    }
}

pub(super) fn read(path: &Path, accept: Accept) -> Result<()> {
    let refuse =
        |cause: &dyn Display| Error::input(path, cause, "check that this is a whole HDF5 file of nocaps features");
    let file = Hdf5File::open(path).map_err(|cause| refuse(&cause))?;
    let dataset = |name: &str| file.dataset(name).map_err(|cause| refuse(&cause).at(format!("`{name}`")));
    let has = |name: &&str| file.dataset(name).is_ok();
    let scalars = |name: &str| {
        let dataset = dataset(name)?;
        let bytes = dataset.read_raw_bytes().map_err(|cause| cause.to_string());
        bytes
            .and_then(|bytes| numbers(&bytes, dataset.dtype()))
            .map_err(|problem| refuse(&problem).at(format!("`{name}`")))
    };
    let column = |name: &str| Column::new(dataset(name)?).map_err(|problem| refuse(&problem).at(format!("`{name}`")));
    let [widths, heights, counts] =
        ["width", "height", "num_boxes"].map(|name| Some(name).filter(has).map(scalars).transpose());
    let widths = widths?.unwrap_or_default();
    let heights = heights?.unwrap_or_default();
    let counts = counts?.unwrap_or_default();
    let boxes = column("boxes")?;
    let features = column("features")?;
    let scores = Some("scores").filter(has).map(column).transpose()?;

    for (row, id) in scalars("image_id")?.into_iter().map(|id| ImageId(id as i64)).enumerate() {
        let parse = || -> Parsed {
            let count = counts.get(row).map(|&count| count as usize);
            let values = |column: &Column| column.read(row, count).map_err(|problem| format!("image {id}: {problem}"));
            let image = regions(id, &values(&boxes)?, &values(&features)?)?;
            if let Some(count) = count.filter(|&count| count != image.boxes.len()) {
                return Err(format!("image {id}: it has {} boxes, and says that it has {count}", image.boxes.len()));
            }
            let [width, height] = [&widths, &heights].map(|sizes| sizes.get(row).map_or(0, |&size| size as i32));
            Ok(ImageFeatures {
                width,
                height,
                scores: scores.as_ref().map(values).transpose()?.unwrap_or_default(),
                ..image
            })
        };
        accept(path, format!("row {row}"), parse())?;
    }
    Ok(())
}
