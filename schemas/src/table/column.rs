//! How each Rust type is stored in Arrow.
//!
//! Writing gives one exact type. Reading takes any width of number, because other programs
//! write feature tables too.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type, Int32Type, Int64Type, UInt32Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, Float16Array, Float32Array, Float64Array, Int32Array,
    Int64Array, ListArray, RecordBatch, StringArray, UInt64Array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, FieldRef};
use half::f16;

use crate::{Corners, ImageId};

/// One float16 vector. All of a table's have one width.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Embedding(pub Vec<f16>);

/// One float16 vector a region. All of a table's have one width.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeatureMatrix {
    /// The length of a row. A matrix without rows may give 0.
    pub width: usize,
    /// The rows, one after another.
    pub values: Vec<f16>,
}

impl FeatureMatrix {
    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Each region's feature.
    pub fn rows(&self) -> impl Iterator<Item = &[f16]> {
        self.values.chunks_exact(self.width.max(1))
    }
}

pub(super) trait Column: Sized {
    const NULLABLE: bool = false;
    fn encode(values: &[&Self]) -> ArrayRef;
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String>;
}

/// The column `name`, or nothing if it is absent and need not be there.
pub(super) fn decode_column<T: Column>(batch: &RecordBatch, name: &str, required: bool) -> Result<Vec<T>, String> {
    match batch.column_by_name(name) {
        Some(array) => decode_checked(array).map_err(|problem| format!("the column `{name}` {problem}")),
        None if required => Err(format!("the column `{name}` is missing")),
        None => Ok(Vec::new()),
    }
}

fn decode_checked<T: Column>(array: &dyn Array) -> Result<Vec<T>, String> {
    if !T::NULLABLE && array.null_count() > 0 {
        return Err("holds a null".to_owned());
    }
    T::decode(array)
}

fn mismatch(array: &dyn Array, expected: &str) -> String {
    format!("holds {}, where {expected} should be", array.data_type())
}

fn item(values: &dyn Array) -> FieldRef {
    Arc::new(Field::new_list_field(values.data_type().clone(), true))
}

fn list(lengths: impl IntoIterator<Item = usize>, values: ArrayRef) -> ArrayRef {
    Arc::new(ListArray::new(item(&values), OffsetBuffer::from_lengths(lengths), values, None))
}

fn fixed_list(width: usize, values: impl Array + 'static) -> ArrayRef {
    Arc::new(FixedSizeListArray::new(item(&values), width as i32, Arc::new(values), None))
}

fn integers<T: TryFrom<i128>>(array: &dyn Array) -> Result<Vec<T>, String> {
    let wide: Vec<i128> = match array.data_type() {
        DataType::Int32 => array.as_primitive::<Int32Type>().values().iter().map(|&n| n.into()).collect(),
        DataType::Int64 => array.as_primitive::<Int64Type>().values().iter().map(|&n| n.into()).collect(),
        DataType::UInt32 => array.as_primitive::<UInt32Type>().values().iter().map(|&n| n.into()).collect(),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().values().iter().map(|&n| n.into()).collect(),
        _ => return Err(mismatch(array, "whole numbers")),
    };
    wide.into_iter().map(|n| T::try_from(n).map_err(|_| format!("holds {n}, which is out of range"))).collect()
}

impl Column for i32 {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(Int32Array::from_iter_values(values.iter().map(|&&n| n)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        integers(array)
    }
}

impl Column for u64 {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(UInt64Array::from_iter_values(values.iter().map(|&&n| n)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        integers(array)
    }
}

impl Column for ImageId {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(values.iter().map(|id| id.0)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(integers(array)?.into_iter().map(ImageId).collect())
    }
}

impl Column for Option<ImageId> {
    const NULLABLE: bool = true;
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(values.iter().map(|id| id.map(|id| id.0)).collect::<Int64Array>())
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        let ids = ImageId::decode(array)?.into_iter().enumerate();
        Ok(ids.map(|(row, id)| array.is_valid(row).then_some(id)).collect())
    }
}

impl Column for bool {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(values.iter().map(|&&flag| Some(flag)).collect::<BooleanArray>())
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(array.as_boolean_opt().ok_or_else(|| mismatch(array, "booleans"))?.values().iter().collect())
    }
}

impl Column for f32 {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(Float32Array::from_iter_values(values.iter().map(|&&x| x)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(match array.data_type() {
            DataType::Float16 => array.as_primitive::<Float16Type>().values().iter().map(|x| x.to_f32()).collect(),
            DataType::Float32 => array.as_primitive::<Float32Type>().values().to_vec(),
            DataType::Float64 => array.as_primitive::<Float64Type>().values().iter().map(|&x| x as f32).collect(),
            _ => integers::<i32>(array).map_err(|_| mismatch(array, "numbers"))?.iter().map(|&n| n as f32).collect(),
        })
    }
}

impl Column for f64 {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(Float64Array::from_iter_values(values.iter().map(|&&x| x)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(array.as_primitive_opt::<Float64Type>().ok_or_else(|| mismatch(array, "float64"))?.values().to_vec())
    }
}

impl Column for Option<f64> {
    const NULLABLE: bool = true;
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(values.iter().copied().collect::<Float64Array>())
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(f64::decode(array)?.into_iter().enumerate().map(|(row, x)| array.is_valid(row).then_some(x)).collect())
    }
}

impl Column for f16 {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(Float16Array::from_iter_values(values.iter().map(|&&x| x)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        match array.as_primitive_opt::<Float16Type>() {
            Some(halves) => Ok(halves.values().to_vec()),
            None => Ok(f32::decode(array)?.into_iter().map(f16::from_f32).collect()),
        }
    }
}

impl Column for String {
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(StringArray::from_iter_values(values))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(Option::<String>::decode(array)?.into_iter().map(Option::unwrap_or_default).collect())
    }
}

impl Column for Option<String> {
    const NULLABLE: bool = true;
    fn encode(values: &[&Self]) -> ArrayRef {
        Arc::new(values.iter().map(|text| text.as_deref()).collect::<StringArray>())
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        let texts = array.as_string_opt::<i32>().ok_or_else(|| mismatch(array, "text"))?;
        Ok(texts.iter().map(|text| text.map(str::to_owned)).collect())
    }
}

impl<T: Column> Column for Vec<T> {
    fn encode(values: &[&Self]) -> ArrayRef {
        let items: Vec<&T> = values.iter().copied().flatten().collect();
        list(values.iter().map(|items| items.len()), T::encode(&items))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        // The reader ignores the stored Arrow schema, so every kind of list arrives as this one.
        let lists = array.as_list_opt::<i32>().ok_or_else(|| mismatch(array, "lists"))?;
        (0..lists.len()).map(|row| decode_checked(&lists.value(row))).collect()
    }
}

impl Column for Corners {
    fn encode(values: &[&Self]) -> ArrayRef {
        fixed_list(4, Float32Array::from_iter_values(values.iter().flat_map(|corners| corners.0)))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        let corners = |numbers: Vec<f32>| match numbers[..] {
            [x1, y1, x2, y2] => Ok(Self([x1, y1, x2, y2])),
            _ => Err(format!("holds a box of {} numbers", numbers.len())),
        };
        Vec::<f32>::decode(array)?.into_iter().map(corners).collect()
    }
}

impl Column for Embedding {
    fn encode(values: &[&Self]) -> ArrayRef {
        let width = values.first().map_or(0, |first| first.0.len());
        let halves = Float16Array::from_iter_values(values.iter().flat_map(|vector| vector.0.iter().copied()));
        if width > 0 && values.iter().all(|vector| vector.0.len() == width) {
            fixed_list(width, halves)
        } else {
            list(values.iter().map(|vector| vector.0.len()), Arc::new(halves))
        }
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        Ok(Vec::<f16>::decode(array)?.into_iter().map(Self).collect())
    }
}

impl Column for FeatureMatrix {
    fn encode(values: &[&Self]) -> ArrayRef {
        let width = values.iter().map(|matrix| matrix.width).max().unwrap_or(0).max(1);
        let halves = Float16Array::from_iter_values(values.iter().flat_map(|matrix| matrix.values.iter().copied()));
        list(values.iter().map(|matrix| matrix.values.len() / width), fixed_list(width, halves))
    }
    fn decode(array: &dyn Array) -> Result<Vec<Self>, String> {
        let matrix = |rows: Vec<Vec<f16>>| {
            let width = rows.first().map_or(0, Vec::len);
            if rows.iter().any(|row| row.len() != width) {
                return Err("holds features of different widths in one image".to_owned());
            }
            Ok(Self { width, values: rows.concat() })
        };
        Vec::<Vec<f16>>::decode(array)?.into_iter().map(matrix).collect()
    }
}
